//! Unloading a mod that keeps too much memory, since it would keep all others from running.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::Mods;
use crate::binding::remove_fields;
use crate::scope::{Account, Author};
use crate::vm::Part;

impl Mods {
    /// Looks at both heaps between calls, and unloads a mod that has filled one unseen.
    pub(crate) fn review_memory(&self, world: &mut World) -> Result<()> {
        self.binder.vm().check(world)?;
        let meter = self.environments.meter();
        if let Some(account) = meter.find_copy_hoarder(world)? {
            self.evict(
                world,
                &account,
                "its copies of Rust values passed the limit on native memory",
            );
        }
        self.binder.vm().check(world)?;
        if let Some(account) = meter.find_default_hoarder(world) {
            self.evict(
                world,
                &account,
                "its properties and defaults passed the limit on native memory",
            );
            self.binder.vm().check(world)?;
        }
        meter.review_heap();
        self.unload_hoarder(world);
        Ok(())
    }

    /// Unloads the mod that has been found to fill Lua's heap. No script may be running.
    pub(super) fn unload_hoarder(&self, world: &mut World) {
        if !self.changing.get()
            && let Some(account) = self.environments.meter().take_hoarder()
        {
            self.evict(world, &account, "it left Lua's heap nearly full");
        }
    }

    /// Unloads a mod with its script fields, and reports that.
    fn evict(&self, world: &mut World, account: &Account, reason: &str) {
        let vm = self.binder.vm();
        let Some(name) = account.name().filter(|name| self.find(name).is_ok()) else { return };
        let unloaded = self.unload(world, name);
        let emptied = vm.check(world).and_then(|()| remove_fields(&self.binder, world, account));
        vm.raw_stack().collect_garbage();
        if let Err(error) = unloaded.and(emptied) {
            vm.warn(format!("while unloading the mod `{name}`: {}", error.message()));
        }
        if self.find(name).is_err() {
            let message = format!("mod `{name}` is unloaded, as {reason}");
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
