//! The methods that a module inherits through an `__index` function.
//!
//! A function cannot be listed, and a layer's members must be known when it is attached. So the
//! module is asked for the name of each function in the tables near that `__index`, which is where
//! class libraries keep their base classes.

use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Result, World};
use rustc_hash::FxHashSet;

use super::inherited::Chain;
use super::{Binder, Module};
use crate::vm::{OrError, Part};

/// How many steps from the `__index` and from the module a function's name is still looked for.
const DEEPEST: usize = 6;

/// Finds the methods that a module and its parents inherit through functions, unless that is done.
/// It runs those functions, so it is for modules that are to be layers.
pub(crate) fn find_dynamic_members(world: &mut World, module: &Rc<Module>) -> Result<()> {
    for link in module.lineage().filter(|link| link.has_unknown_members()) {
        ask(world, &link).map_err(|error| error.in_layer(link.name()))?;
        link.note_functions()?;
    }
    Ok(())
}

/// Asks a module's `__index` function again, if it has one.
pub(super) fn ask(world: &mut World, module: &Module) -> Result<()> {
    let binder = module.binder()?;
    let Some(index) = Chain::of(&binder, module)?.function else { return Ok(()) };
    let names = likely_names(&binder, module, index)?;
    let ask: Function = binder.vm().run_own(include_str!("dynamic.lua"), ())?;
    let answers = binder.converter().call(world, &ask, (module.table()?, names))?.pop_front();
    module.answers.replace(Some(Rc::new(binder.vm().anchor(answers)?)));
    Ok(())
}

fn likely_names(binder: &Binder, module: &Module, index: Function) -> Result<Vec<String>> {
    let vm = binder.vm();
    let scopes = module.script().scope().into_iter().chain([binder.scopes().host().clone()]);
    let mut seen: FxHashSet<_> = scopes.map(|scope| scope.globals().to_pointer()).collect();
    let originals = binder.scopes().stand_ins().originals(vm)?;
    let functions = binder.registry().classes().flat_map(|class| class.functions());
    let overridable = functions.filter(|function| function.is_overridable());
    let mut names: Vec<String> = overridable.map(|function| function.name().into()).collect();
    names.extend(super::HOOKS.iter().map(|hook| hook.to_string()));
    let upvalues = vm.upvalues(&index)?.into_iter().map(|(_, value)| vm.anchor(value));
    let mut level = upvalues.chain([vm.anchor(module.table()?)]).collect::<Result<Vec<_>>>()?;
    for _ in 0..DEEPEST {
        for value in std::mem::take(&mut level) {
            let Value::Table(table) = vm.fetch(&value)? else { continue };
            let table = originals.raw_get::<Option<Table>>(&table).or_error()?.unwrap_or(table);
            if !seen.insert(table.to_pointer()) || binder.converter().objects().is_live(&table) {
                continue;
            }
            level.extend(vm.metatable(&table)?.map(|metatable| vm.anchor(metatable)).transpose()?);
            for pair in table.pairs::<Value, Value>() {
                match pair.or_error()? {
                    (Value::String(name), Value::Function(_)) => names.push(name.to_string_lossy()),
                    (_, held @ Value::Table(_)) => level.push(vm.anchor(held)?),
                    _ => {}
                }
            }
        }
    }
    names.retain(|name| !name.starts_with("__"));
    names.sort();
    names.dedup();
    Ok(names)
}
