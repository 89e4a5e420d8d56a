//! What the binder adds to a module's table.

use std::rc::{Rc, Weak};

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::links::Links;
use super::{Binder, Module};
use crate::calls::Call;
use crate::vm::{OrError, Part, Vm, raw};

/// The names that the binder gives each module for itself, so that none inherits them.
pub(super) const PROVIDED: &[&str] = &["Super", "Overridden", "Data", "State"];

/// The key that tells the binder's metatable of a module from a script's. Its value is a light
/// userdata, which scripts cannot make.
pub(super) const MARK: &str = "__module";

/// Gives a module's table [`PROVIDED`], `HasSuper` and its parent's members. A plain
/// table keeps a metatable of its own, and then has only the `self.` forms.
pub(super) fn install_members(binder: &Binder, module: &Rc<Module>) -> Result<()> {
    let vm = binder.vm();
    let table = module.table()?;
    if module.links.get().is_none() {
        let links = Links::new(binder, module)?;
        let provided = vm.table()?;
        provided.raw_set("Super", vm.fetch::<Value>(&links.to_super)?).or_error()?;
        provided.raw_set("Overridden", vm.fetch::<Value>(&links.to_native)?).or_error()?;
        provided.raw_set("State", vm.table()?).or_error()?;
        let id = module.id();
        let data = binder.builtin(move |binder, call, world| data(binder, call, world, id))?;
        provided.raw_set("Data", data).or_error()?;
        _ = module.provided.set(vm.anchor(provided)?);
        _ = module.links.set(links);
    }
    let own = binder.scopes().stand_ins().visible_metatable(vm, &table)?;
    if let (None, Some(provided)) = (own, module.provided.get()) {
        inherit(vm, module)?;
        let weak = Rc::downgrade(module);
        let assign =
            binder.builtin(move |binder, call, world| add_member(binder, call, world, &weak));
        let metatable = vm.table()?;
        metatable.raw_set("__index", vm.fetch::<Table>(provided)?).or_error()?;
        metatable.raw_set("__newindex", assign?).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
        metatable.raw_set(MARK, raw::marker(0)).or_error()?;
        table.set_metatable(Some(metatable)).or_error()?;
    }
    Ok(())
}

/// Lets `M.name` find the members of the parent that the module has now.
pub(super) fn inherit(vm: &Vm, module: &Module) -> Result<()> {
    let Some(provided) = module.provided.get() else { return Ok(()) };
    let metatable = vm.table()?;
    if let Some((parent, scope)) = module.parent.borrow().as_ref().zip(module.script().scope()) {
        metatable.raw_set("__index", parent.value_for(&scope)?).or_error()?;
    }
    let provided: Table = vm.fetch(provided)?;
    // A parent's own member of this name wins.
    let mut is_taken = false;
    for parent in module.parent.borrow().iter().flat_map(Module::lineage) {
        is_taken |= parent
            .table()
            .is_ok_and(|table| table.raw_get("HasSuper").is_ok_and(|own: Value| !own.is_nil()));
    }
    let builtin = module.links.get().filter(|_| !is_taken);
    let builtin = builtin.map(|links| vm.fetch::<Value>(&links.has_super)).transpose()?;
    provided.raw_set("HasSuper", builtin).or_error()?;
    provided.set_metatable(Some(metatable)).or_error()
}

/// `M.Data(self)`.
fn data(binder: &Binder, call: &Call<'_>, world: &World, module: u64) -> Result<()> {
    let object: Handle = call.argument(0, "Data: the argument of `M.Data(self)`", world)?;
    world.object(object)?;
    binder.private_data.push(call.stack().of_vm(), object, module)
}

/// The `__newindex` of a module's table.
fn add_member(
    binder: &Binder,
    call: &Call<'_>,
    world: &World,
    module: &Weak<Module>,
) -> Result<()> {
    if let Data::Bytes(name @ (b"Super" | b"Overridden" | b"Data")) = call.get(1, world)? {
        let message =
            format!("`{}` is the binder's; choose another name", String::from_utf8_lossy(name));
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    if let (Data::Bytes(b"State"), Some(module)) = (call.get(1, world)?, module.upgrade()) {
        // What a file assigns is the first state only, and a reload keeps the one in use.
        let Some(provided) = module.provided.get().filter(|_| !module.is_running_again()) else {
            return Ok(());
        };
        return binder.vm().fetch::<Table>(provided)?.raw_set("State", call.value(2)?).or_error();
    }
    if let Value::Table(table) = call.value(0)? {
        table.raw_set(call.value(1)?, call.value(2)?).or_error()?;
    }
    if module.upgrade().is_some_and(|module| module.script().is_layer()) {
        binder.shapes.mark_all_stale(binder.vm());
    }
    Ok(())
}
