//! Naming the layer and the mod that a failed call is the fault of.

use std::cell::OnceCell;
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{Cause, ErrorExt};
use overlua_reflect::{Error, ErrorKind, World};

use super::account::LIBRARY_CHUNK;
use super::{Account, Scopes};
use crate::vm::{Raised, Trace, is_own_chunk, out_of_memory};

/// Acts on failures, with the sandbox and the mods in reach.
pub(crate) trait Supervisor {
    /// An allocation has failed in the code of `suspect`, or of whoever ran last. Gives the error
    /// that blames confined code for it, if there is such code.
    fn out_of_memory(&self, suspect: Option<&Rc<Account>>) -> Option<Error>;

    /// An error has reached the host's own call, so layers and mods can be changed safely.
    fn failure_reached_host(&self, world: &mut World, error: &Error);
}

/// Turns the failures of calls into Lua into errors that name their cause.
#[derive(Default)]
pub(crate) struct Blame {
    supervisor: OnceCell<Weak<dyn Supervisor>>,
}

/// Puts a mod's name in front of an error that does not show it yet.
pub(crate) fn name_mod(error: Error, name: &str) -> Error {
    if error.shows_mod(name) {
        return error;
    }
    error.context(format_args!("mod `{name}`")).showing_mod(name)
}

impl Blame {
    pub(crate) fn set_supervisor(&self, supervisor: Weak<dyn Supervisor>) {
        _ = self.supervisor.set(supervisor);
    }

    fn supervisor(&self) -> Option<Rc<dyn Supervisor>> {
        self.supervisor.get()?.upgrade()
    }

    /// The error for what Lua has raised, with its layer, mod and place.
    #[cold]
    pub(crate) fn explain(&self, scopes: &Scopes, raised: Raised) -> Error {
        match raised {
            Raised::Stop(error) | Raised::Error(error, None) => error,
            Raised::Error(error, Some(trace)) => annotate(scopes, error, *trace),
            Raised::OutOfMemory => {
                let blamed =
                    self.supervisor().and_then(|supervisor| supervisor.out_of_memory(None));
                blamed.unwrap_or_else(out_of_memory)
            }
        }
    }

    /// Passes on the error of a call into Lua, and counts it if the caller is the host.
    #[cold]
    #[inline(never)]
    pub(crate) fn call_failed(&self, scopes: &Scopes, world: &mut World, error: Error) -> Error {
        if scopes.vm.is_outermost() && scopes.vm.check(world).is_ok() {
            scopes.timing.stop(scopes);
            if let Some(account) = error.layer().and_then(|layer| scopes.accounts.owner_of(layer)) {
                account.record(|usage| usage.failures += 1);
            }
            self.supervisor().inspect(|supervisor| supervisor.failure_reached_host(world, &error));
        }
        error
    }

    /// The same for a call to a function of `layer`, which is to blame unless one below it is.
    #[cold]
    #[inline(never)]
    pub(crate) fn layer_failed(
        &self,
        scopes: &Scopes,
        world: &mut World,
        mut error: Error,
        layer: &str,
    ) -> Error {
        if error.layer().is_some() {
            return error;
        }
        if let Some(account) = scopes.accounts.owner_of(layer) {
            if error.is_caused_by(Cause::OutOfMemory)
                && let Some(supervisor) = self.supervisor()
            {
                error = supervisor.out_of_memory(Some(&account)).unwrap_or(error);
            }
            error = name_mod(error, account.name().map_or("", |name| name));
        }
        self.call_failed(scopes, world, error.in_layer(layer))
    }
}

fn annotate(scopes: &Scopes, error: Error, trace: Trace) -> Error {
    let mut error = relocate(error, trace.place.as_deref());
    let author = trace.chunks.iter().find_map(|chunk| scopes.accounts.author(chunk)).flatten();
    if let Some(name) = author.as_ref().and_then(|account| account.name())
        && error.layer().is_none()
        && !error.shows_mod(name)
    {
        error = name_mod(error, name);
        if let Some(place) = &trace.place {
            error = error.note(format_args!(" ({place})"));
        }
    }
    if trace.has_stray_self && is_fresh_from_lua(&error) {
        error = error.note("; `self` is no object here, so the call probably needs a colon");
    }
    let chunks = trace.chunks.iter().filter(|chunk| !is_own_chunk(chunk));
    let mut scripts = chunks.filter_map(|chunk| scopes.scripts.by_chunk(chunk));
    if let Some(layer) = scripts.find(|script| script.is_layer()) {
        error = error.in_layer(layer.name());
    }
    error.with_traceback(trace.traceback)
}

/// Whether Lua itself has raised an error, which has not passed through Rust since.
fn is_fresh_from_lua(error: &Error) -> bool {
    error.kind() == ErrorKind::Script && error.traceback().is_none()
}

/// Lua places a library's error at its caller, which in the sandbox is a wrapper. This moves it
/// to the script's line.
fn relocate(error: Error, script_place: Option<&str>) -> Error {
    let wrapper = error.place().filter(|place| place.starts_with(&LIBRARY_CHUNK[1..]));
    let cause = wrapper.and_then(|wrapper| error.message().strip_prefix(wrapper));
    match (cause, script_place) {
        (Some(cause), Some(place)) if is_fresh_from_lua(&error) => {
            Error::new(ErrorKind::Script, format!("{place}{cause}")).showing_place(place)
        }
        _ => error,
    }
}
