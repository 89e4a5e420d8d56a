//! What the binder adds to a module's table.

use std::rc::{Rc, Weak};

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::Module;
use super::links::Links;
use crate::runtime::{Call, OrError, Runtime};

impl Module {
    /// Gives its table `Super`, `Overridden`, `Data`, `State` and its parent's members. A plain
    /// table keeps a metatable of its own, and then has only the `self.` forms.
    pub(super) fn equip(self: &Rc<Self>, runtime: &Runtime) -> Result<()> {
        let table = self.table()?;
        if self.links.get().is_none() {
            let links = Links::new(runtime, self)?;
            let (provided, id) = (runtime.table()?, self.id);
            provided.raw_set("Super", runtime.fetch::<Value>(&links.to_super)?).or_error()?;
            provided.raw_set("Overridden", runtime.fetch::<Value>(&links.to_native)?).or_error()?;
            provided.raw_set("State", runtime.table()?).or_error()?;
            runtime.define(&provided, "Data", move |call, world| data(call, world, id))?;
            let provided = runtime.anchor(provided)?;
            self.provided.get_or_init(|| provided);
            self.links.get_or_init(|| links);
        }
        if let (None, Some(provided)) = (runtime.metatable(&table)?, self.provided.get()) {
            self.inherit(runtime)?;
            let (metatable, weak) = (runtime.table()?, Rc::downgrade(self));
            metatable.raw_set("__index", runtime.fetch::<Table>(provided)?).or_error()?;
            runtime.define(&metatable, "__newindex", move |call, world| {
                add_member(call, world, &weak)
            })?;
            metatable.raw_set("__metatable", false).or_error()?;
            table.set_metatable(Some(metatable)).or_error()?;
        }
        Ok(())
    }

    /// Lets `M.name` find the members of the parent that it has now.
    pub(super) fn inherit(&self, runtime: &Runtime) -> Result<()> {
        let Some(provided) = self.provided.get() else { return Ok(()) };
        let metatable = runtime.table()?;
        if let Some((parent, scope)) = self.parent.borrow().as_ref().zip(self.scope.upgrade()) {
            let members = runtime.import(&parent.scope, &scope, parent.value()?)?;
            metatable.raw_set("__index", members).or_error()?;
        }
        runtime.fetch::<Table>(provided)?.set_metatable(Some(metatable)).or_error()
    }
}

/// `M.Data(self)`.
fn data(call: &Call<'_>, world: &mut World, module: u64) -> Result<()> {
    let object: Handle = call.argument(0, "Data: the argument of `M.Data(self)`", world)?;
    world.object(object)?;
    if call.stack.push_kept(object, module)? {
        return Ok(());
    }
    let kept = call.runtime.keep_for(object)?;
    let data = call.runtime.table()?;
    kept.raw_set(module, &data).or_error()?;
    call.give_value(data)
}

fn add_member(call: &Call<'_>, world: &mut World, module: &Weak<Module>) -> Result<()> {
    if let Data::Bytes(name @ (b"Super" | b"Overridden" | b"Data")) = call.get(1, world)? {
        let message =
            format!("`{}` is the binder's; choose another name", String::from_utf8_lossy(name));
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    if let (Data::Bytes(b"State"), Some(module)) = (call.get(1, world)?, module.upgrade()) {
        // What a file assigns is the first state only, and a reload keeps the one in use.
        let runs_again = module.has_run.get()
            && call.runtime.modules.loading.borrow().iter().any(|m| m.id == module.id);
        return match module.provided.get().filter(|_| !runs_again) {
            Some(provided) => {
                call.runtime.fetch::<Table>(provided)?.raw_set("State", call.value(2)?).or_error()
            }
            None => Ok(()),
        };
    }
    if let Value::Table(table) = call.value(0)? {
        table.raw_set(call.value(1)?, call.value(2)?).or_error()?;
    }
    if module.upgrade().is_some_and(|module| module.is_layer()) {
        call.runtime.mark_all_stale();
    }
    Ok(())
}
