//! Unloading a mod that keeps Lua's heap full, since it would keep all others from running.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, World};

use super::Mods;
use crate::binding::remove_fields;
use crate::scope::Author;
use crate::vm::Part;

impl Mods {
    /// Looks at the heap's size between calls, and unloads the mod that has filled it.
    pub(crate) fn review_heap(&self, world: &mut World) {
        self.environments.meter().review_heap();
        self.unload_hoarder(world);
    }

    /// Unloads the mod that has been found to fill the heap, with its script fields. No script may
    /// be running.
    pub(super) fn unload_hoarder(&self, world: &mut World) {
        if self.changing.get() {
            return;
        }
        let vm = self.binder.vm();
        let Some(account) = self.environments.meter().take_hoarder() else { return };
        let Some(name) = account.name().filter(|name| self.find(name).is_ok()) else { return };
        let unloaded = self.unload(world, name);
        let emptied = vm.check(world).and_then(|()| remove_fields(&self.binder, world, &account));
        vm.raw_stack().collect_garbage();
        if let Err(error) = unloaded.and(emptied) {
            vm.warn(format!("while unloading the mod `{name}`: {}", error.message()));
        }
        if self.find(name).is_err() {
            let message = format!("mod `{name}` is unloaded, as it left Lua's heap nearly full");
            vm.warn(message.clone());
            let scopes = self.binder.scopes();
            let blame = scopes.blame();
            if blame.carries_on(Some(name)) {
                let error = Error::new(ErrorKind::Limit, message).showing_mod(name);
                let author = Author { module: None, owner: Some(name) };
                blame.report(scopes, world, blame.charge(scopes, error, author));
            }
        }
    }
}
