//! What follows when a script's error reaches the host.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, World};

use super::meter::LIBRARY_CHUNK;
use crate::runtime::{OUT_OF_MEMORY, Runtime};

/// Puts a mod's name in front of an error that does not have it yet.
pub(crate) fn name_mod(error: Error, name: &str) -> Error {
    let message = error.message();
    let is_named = message.starts_with(&format!("{name}:"))
        || message.contains(&format!("({name}:"))
        || message.contains(&format!("mod `{name}`"));
    if is_named { error } else { error.context(format_args!("mod `{name}`")) }
}

/// Lua places a library's error at its caller, which in the sandbox is a wrapper. This moves it
/// to the script's line.
pub(crate) fn relocate(error: Error, place: Option<&str>) -> Error {
    let is_plain = error.kind() == ErrorKind::Script && error.traceback().is_none();
    let inner = error.message().strip_prefix(&LIBRARY_CHUNK[1..]).filter(|_| is_plain);
    match (inner.and_then(|rest| rest.split_once(": ")), place) {
        (Some((_, cause)), Some(place)) => {
            Error::new(ErrorKind::Script, format!("{place}: {cause}"))
        }
        _ => error,
    }
}

impl Runtime {
    /// The error for an allocation that has failed in this call, if confined code was seen in it.
    pub(crate) fn blame_for_memory(&self) -> Option<Error> {
        let seen = self.meter.last_seen.take().filter(|(call, _)| *call == self.meter.call.get());
        self.meter.stop_for_memory(&seen?.1, None);
        self.meter.take_stop()
    }

    /// An error of a call into Lua, on its way to Rust.
    #[cold]
    #[inline(never)]
    pub(crate) fn call_failed(&self, world: &mut World, error: Error) -> Error {
        if self.is_outermost() && self.check(world).is_ok() {
            self.meter.switch_clock(None);
            error.layer().inspect(|layer| self.count_failure(world, layer));
            self.evict_hoarder(world);
        }
        error
    }

    /// An error of a call to a module's function, which is to blame unless a layer below it is.
    #[cold]
    #[inline(never)]
    pub(crate) fn layer_failed(&self, world: &mut World, mut error: Error, layer: &str) -> Error {
        if error.layer().is_some() {
            return error;
        }
        if let Some(account) = self.meter.owner_of(layer) {
            if account.confined
                && error.kind() == ErrorKind::Limit
                && error.message() == OUT_OF_MEMORY
            {
                self.meter.stop_for_memory(&account, None);
                error = self.meter.take_stop().unwrap_or(error);
            }
            error = name_mod(error, account.name.as_deref().unwrap_or_default());
        }
        self.call_failed(world, error.in_layer(layer))
    }

    fn count_failure(&self, world: &mut World, layer: &str) {
        if let Some(account) = self.meter.owner_of(layer) {
            account.record(|usage| usage.failures += 1);
        }
        let Some(most) = self.meter.policy.suspend_after else { return };
        let mut strikes = self.meter.strikes.borrow_mut();
        let count = strikes.entry(layer.into()).or_default();
        *count += 1;
        if *count >= most {
            strikes.remove(layer);
            drop(strikes);
            self.suspend_module(world, layer);
            self.warn(format!("the layer `{layer}` is suspended after {most} failures"));
        }
    }

    /// Unloads a mod that was stopped for memory if it still holds that, so that others can run.
    fn evict_hoarder(&self, world: &mut World) {
        let Some(name) = self.meter.hoarder.take().and_then(|account| account.name.clone()) else {
            return;
        };
        self.stack().collect_garbage();
        let is_full = self.stack().heap_size() > self.meter.policy.sandbox.memory / 4 * 3;
        if is_full && self.mods.find(&name).is_ok() {
            _ = self.unload_mod(world, &name);
            if self.mods.find(&name).is_err() {
                self.warn(format!("mod `{name}` is unloaded, as it left Lua's heap nearly full"));
            }
        }
    }
}
