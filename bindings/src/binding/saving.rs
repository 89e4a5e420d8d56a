//! What saving and loading need of modules and their layers.

use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_override::Layer;
use overlua_reflect::{Handle, Result, World};

use super::table::install_members;
use super::{Binder, Module};
use crate::scope::{Callback, Method};
use crate::vm::{OrError, Part};

/// What the `Restore` of an `AddLayer` result takes off. `None` stands for a layer that is gone.
struct Restores(Option<Layer>);

impl Binder {
    /// The table from each `Restore` function to what it takes off, with weak keys.
    fn restore_functions(&self) -> Result<Table> {
        self.vm().weak_table(&self.restore_functions, "k")
    }

    /// Notes which layer a `Restore` function takes off.
    pub(crate) fn note_restore(&self, function: &Function, layer: Option<Layer>) -> Result<()> {
        let restores = self.vm().lua().create_any_userdata(Restores(layer)).or_error()?;
        self.restore_functions()?.raw_set(function, restores).or_error()
    }

    /// If a function is the `Restore` of an `AddLayer` result, its layer.
    pub(crate) fn restored_by(&self, function: &Function) -> Result<Option<Option<Layer>>> {
        let found: Value = self.restore_functions()?.raw_get(function).or_error()?;
        Ok(found.as_userdata().and_then(|it| Some(it.borrow::<Restores>().ok()?.0.clone())))
    }

    /// What a listener or a timer of `owner` keeps for the method `name` of its layer `layer`. If
    /// that has no such method, the topmost layer that has one stands in.
    pub(crate) fn method_callback(
        &self,
        world: &World,
        owner: Handle,
        name: &str,
        is_reflected: bool,
        [layer, adder]: [Option<u64>; 2],
    ) -> Result<Option<Callback>> {
        let modules = super::methods::modules_on(world, owner);
        let defining = || modules.iter().filter(|module| module.has_function(name));
        let found = defining().find(|module| Some(module.id()) == layer).or(defining().next());
        let reflected = world.class_of(owner)?.find_function(name).filter(|it| it.has_receiver());
        let (function, names) = match (reflected, found) {
            (Some(method), _) if is_reflected || method.is_overridable() => {
                (self.methods.caller(self.vm(), method)?, vec![name.into()])
            }
            (None, Some(module)) => {
                let Some(anchor) = module.anchored_function(name) else { return Ok(None) };
                let function = self.vm().fetch(&anchor)?;
                let named = self.names_among(std::slice::from_ref(module), &function)?;
                let Some((names, _)) = named else { return Ok(None) };
                (function, names)
            }
            _ => return Ok(None),
        };
        let layer = found.map(|module| module.id()).filter(|_| layer.is_some() || !is_reflected);
        let method =
            Method { names: names.into(), is_reflected: reflected.is_some(), layer, adder };
        Ok(Some(Callback { function, method: Some(method), is_topmost: true }))
    }
}

impl Module {
    /// Gives it a `State` in place of the one it has, if its value is a table.
    pub(crate) fn set_state(self: &Rc<Self>, state: Value) -> Result<()> {
        let binder = self.binder()?;
        let table = self.table()?;
        if !table.raw_get::<Value>("State").or_error()?.is_nil() {
            return table.raw_set("State", state).or_error();
        }
        install_members(&binder, self)?;
        let Some(provided) = self.provided.get() else { return Ok(()) };
        binder.vm().fetch::<Table>(provided)?.raw_set("State", state).or_error()
    }
}
