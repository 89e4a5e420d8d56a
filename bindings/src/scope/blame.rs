//! Naming the layer and the mod that a failed call is the fault of, and acting on that.
//!
//! A failure is counted once: when it reaches the host's own call, or when it goes to the handler
//! of a scope that carries on. One that a script catches is not counted.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{Cause, ErrorExt, ErrorFault, Fault};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::account::LIBRARY_CHUNK;
use super::recursion::recursing_module;
use super::{Account, Scopes, Script};
use crate::vm::{Part, Raised, Trace, is_own_chunk, out_of_memory};

/// Acts on failures, with the sandbox and the mods in reach.
pub(crate) trait Supervisor {
    /// An allocation has failed in the code of `suspect`, or of whoever ran last. Gives the error
    /// that blames confined code for it, if there is such code.
    fn out_of_memory(&self, suspect: Option<&Rc<Account>>) -> Option<Error>;

    /// A failure has been counted against a module or a layer. Scripts may be running.
    fn module_failed(&self, world: &mut World, name: &str);

    /// No script is running after a failure, so mods can be changed safely.
    fn failure_reached_host(&self, world: &mut World);
}

pub(crate) type ErrorHandler = Rc<dyn Fn(Error)>;

/// Whose override, hook, listener, timer or task is being run.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a> {
    pub(crate) module: Option<&'a str>,
    /// The mod, or `None` for the host.
    pub(crate) owner: Option<&'a str>,
}

impl<'a> From<&'a Rc<Script>> for Author<'a> {
    fn from(script: &'a Rc<Script>) -> Self {
        Self { module: Some(script.name()), owner: script.owner() }
    }
}

impl Author<'_> {
    fn fault(self) -> Fault {
        Fault::Script { module: self.module.map(Into::into), owner: self.owner.map(Into::into) }
    }
}

/// A result that does not fit, which a mod's layer has given to the one above.
struct Misfit {
    /// The host's call in which it did.
    call: u64,
    culprit: Rc<Script>,
    /// The layers that the result can reach.
    above: Vec<String>,
    cause: Error,
}

/// Turns the failures of calls into Lua into errors that name their cause.
#[derive(Default)]
pub(crate) struct Blame {
    supervisor: OnceCell<Weak<dyn Supervisor>>,
    handler: OnceCell<ErrorHandler>,
    witness: OnceCell<ErrorHandler>,
    misfit: RefCell<Option<Misfit>>,
    /// See [`collect_after_stop`](Self::collect_after_stop).
    must_collect: Cell<bool>,
    /// One of the host's calls, and a stop for each scope that has carried on after one in it.
    stops: RefCell<(u64, Vec<Error>)>,
}

/// Puts a mod's name in front of an error that does not show it yet, and makes the error that
/// mod's fault unless it is another's.
pub(crate) fn name_mod(error: Error, name: &str) -> Error {
    let error = show_mod(error, name);
    if matches!(error.fault(), Fault::Script { .. }) {
        return error;
    }
    let mut error = error.with_fault(Author { module: None, owner: Some(name) }.fault());
    // The error of a load goes to whoever asked for it, and is no failure of a running mod.
    error.take_uncounted();
    error
}

/// Whether memory has run out, and that is nobody's fault yet.
fn is_unclaimed_exhaustion(error: &Error) -> bool {
    error.is_caused_by(Cause::OutOfMemory) && *error.fault() == Fault::Unknown
}

fn show_mod(error: Error, name: &str) -> Error {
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

    /// Has the mods carry on after their failures. It must come before any script.
    pub(crate) fn set_handler(&self, handler: ErrorHandler) {
        _ = self.handler.set(handler);
    }

    /// Shows `witness` each failure after which a call carries on.
    #[cfg(feature = "cli")]
    pub(crate) fn set_witness(&self, witness: ErrorHandler) {
        _ = self.witness.set(witness);
    }

    /// Whether a mod, or with `None` the host's scope, carries on after its failures.
    pub(crate) fn carries_on(&self, owner: Option<&str>) -> bool {
        owner.is_some() && self.handler.get().is_some()
    }

    /// Has Lua's garbage collected once the stop that is unwinding has come out. The stopped code's
    /// values would otherwise stay in the free registers of the next function, which would then
    /// run out of memory in its place.
    pub(crate) fn collect_after_stop(&self) {
        self.must_collect.set(true);
    }

    /// The error for what Lua has raised, with its layer, mod and place.
    #[cold]
    #[inline(never)]
    pub(crate) fn explain(&self, scopes: &Scopes, raised: Raised) -> Error {
        if self.must_collect.take() {
            scopes.vm.raw_stack().collect_garbage();
        }
        // An allocation that fails in a Rust function is raised like any other error.
        if let Raised::Error(error, Some(trace)) = &raised
            && is_unclaimed_exhaustion(error)
            && let Some(Some(author)) =
                trace.chunks.iter().find_map(|at| scopes.accounts.author(at))
            && let Some(stop) = self.supervisor().and_then(|it| it.out_of_memory(Some(&author)))
        {
            return stop.with_traceback(trace.traceback.clone()).into_stop();
        }
        match raised {
            Raised::Stop(error) if error.is_stop() => error,
            Raised::Stop(error) => error.into_stop(),
            Raised::Error(error, None) => error,
            Raised::Error(error, Some(trace)) => annotate(scopes, error, *trace),
            // The code that was last seen may be an earlier listener, so a nested call makes no guess.
            Raised::OutOfMemory if !scopes.vm.is_outermost() => out_of_memory(),
            Raised::OutOfMemory => self.blame_for_memory(None, out_of_memory()),
        }
    }

    /// The same for what the guard of an override in `script` has caught.
    pub(crate) fn explain_caught(&self, scopes: &Scopes, raised: Raised, script: &Script) -> Error {
        let account = script.owner().and_then(|name| scopes.accounts.named(name.as_bytes()));
        let error = match raised {
            Raised::OutOfMemory => self.blame_for_memory(account.as_ref(), out_of_memory()),
            raised => self.explain(scopes, raised),
        };
        // After a tail call, the innermost layer on the stack is one of the guard's callers.
        if error.mod_name().is_none() { error.replace_layer(script.name()) } else { error }
    }

    fn blame_for_memory(&self, suspect: Option<&Rc<Account>>, error: Error) -> Error {
        let blamed = self.supervisor().and_then(|supervisor| supervisor.out_of_memory(suspect));
        blamed.map_or(error, Error::into_stop)
    }

    /// Whether the layer with this name belongs to a mod, or with `None` to the host.
    pub(crate) fn is_layer_of(&self, scopes: &Scopes, layer: &str, owner: Option<&str>) -> bool {
        let account = scopes.accounts.owner_of(layer);
        account.as_ref().and_then(|account| account.name()).map(|name| &**name) == owner
    }

    /// Notes that a mod's override has given the layers `above` it a result that does not fit. If
    /// one of them fails later in the host's call, that is the fault of `culprit`.
    pub(crate) fn note_misfit(
        &self,
        scopes: &Scopes,
        culprit: &Rc<Script>,
        above: Vec<String>,
        cause: Error,
    ) {
        let call = scopes.vm.failures().call();
        let mut misfit = self.misfit.borrow_mut();
        let is_passed_on = |lower: &Misfit| {
            lower.call == call && lower.above.iter().any(|name| name == culprit.name())
        };
        if !misfit.as_ref().is_some_and(is_passed_on) {
            *misfit = Some(Misfit { call, culprit: culprit.clone(), above, cause });
        }
    }

    /// Makes an error the fault of the layer that it names, unless its fault is decided.
    pub(crate) fn assign(&self, scopes: &Scopes, error: Error) -> Error {
        let is_open = matches!(error.fault(), Fault::Unknown | Fault::Body);
        let Some(layer) = error.layer().filter(|_| is_open).map(str::to_owned) else {
            return error;
        };
        if error.kind() == ErrorKind::Recursion
            && let Some(culprit) = recursing_module(scopes, &layer)
        {
            return error.replace_layer(culprit.name()).with_fault(Author::from(&culprit).fault());
        }
        let call = scopes.vm.failures().call();
        let explains = |misfit: &mut Misfit| misfit.call == call && misfit.above.contains(&layer);
        if let Some(Misfit { culprit, cause, .. }) = self.misfit.borrow_mut().take_if(explains) {
            let error = error.note(format_args!("; before that, {}", cause.message()));
            return error.replace_layer(culprit.name()).with_fault(Author::from(&culprit).fault());
        }
        let account = scopes.accounts.owner_of(&layer);
        let owner = account.as_ref().and_then(|account| account.name()).map(|name| &**name);
        error.with_fault(Author { module: Some(&layer), owner }.fault())
    }

    /// Decides the fault of an error that has ended a function of `author`. A mod answers for all
    /// that it leaves unhandled, except the failures of other mods.
    pub(crate) fn charge(&self, scopes: &Scopes, mut error: Error, author: Author<'_>) -> Error {
        if is_unclaimed_exhaustion(&error)
            && let Some(account) = scopes.accounts.find(author.owner)
        {
            let layer = error.layer().map(str::to_owned);
            error = self.blame_for_memory(Some(&account), error);
            error = layer.iter().fold(error, |error, layer| error.in_layer(layer));
        }
        let error = self.assign(scopes, error);
        let is_authors = match error.fault() {
            Fault::Script { module: None, owner } => {
                author.module.is_some() && owner.as_deref() == author.owner
            }
            Fault::Script { owner, .. } => owner.is_none() && author.owner.is_some(),
            Fault::Nobody => author.owner.is_some(),
            Fault::Unknown | Fault::Body => true,
        };
        if !is_authors {
            return error;
        }
        author.owner.into_iter().fold(error, show_mod).with_fault(author.fault())
    }

    /// Passes on the error of a call into Lua, and counts it if the caller is the host.
    #[cold]
    #[inline(never)]
    pub(crate) fn call_failed(&self, scopes: &Scopes, world: &mut World, error: Error) -> Error {
        let mut error = self.assign(scopes, error);
        if scopes.vm.is_outermost() {
            self.count(scopes, world, &mut error);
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
        if error.layer().is_some() || error.mod_name().is_some() && !error.is_stop() {
            return error;
        }
        if let Some(account) = scopes.accounts.owner_of(layer) {
            if error.is_caused_by(Cause::OutOfMemory) {
                error = self.blame_for_memory(Some(&account), error);
            }
            if error.mod_name().is_none() && *error.fault() != Fault::Nobody {
                error = show_mod(error, account.name().map_or("", |name| name));
            }
        }
        if error.mod_name().is_none() || self.is_layer_of(scopes, layer, error.mod_name()) {
            error = error.replace_layer(layer);
        }
        self.call_failed(scopes, world, error)
    }

    /// Takes the error of a hook, listener, timer or task. It gives `Ok` if that has been reported,
    /// and the caller is to carry on.
    #[cold]
    #[inline(never)]
    pub(crate) fn callback_failed(
        &self,
        scopes: &Scopes,
        world: &mut World,
        error: Error,
        author: Author<'_>,
    ) -> Result<()> {
        let error = self.charge(scopes, error, author);
        let is_covered = self.carries_on(author.owner)
            || error.mod_name().is_some_and(|name| self.carries_on(Some(name)));
        if !is_covered || scopes.vm.check(world).is_err() || self.must_pass_on(scopes, &error) {
            return Err(self.call_failed(scopes, world, error));
        }
        self.report(scopes, world, error);
        Ok(())
    }

    /// Whether an error ends a loop or a recursion of a mod that is still on the stack. To carry on
    /// here would return to that mod.
    pub(crate) fn must_pass_on(&self, scopes: &Scopes, error: &Error) -> bool {
        let is_runaway = error.is_stop() || error.kind() == ErrorKind::Recursion;
        let Some(name) = error.mod_name().filter(|_| is_runaway) else { return false };
        let is_its = |chunk: &[u8]| {
            let author = scopes.accounts.author(chunk).flatten();
            author.is_some_and(|account| account.name().is_some_and(|own| **own == *name))
        };
        scopes.vm.raw_stack().find_any_frame(0, |frame| is_its(frame.chunk).then_some(())).is_some()
    }

    /// Counts a failure after which the call carries on, and gives it to the handler.
    pub(crate) fn report(&self, scopes: &Scopes, world: &mut World, mut error: Error) {
        if error.is_stop() && self.earlier_stop(scopes, error.mod_name()).is_none() {
            self.stops.borrow_mut().1.push(error.clone());
        }
        self.count(scopes, world, &mut error);
        self.witness.get().inspect(|witness| witness(error.clone()));
        match self.handler.get() {
            Some(handler) => handler(error),
            None => scopes.vm.warn(error.message().to_owned()),
        }
    }

    /// The stop that has been reported for a scope in the host's running call, if one has.
    pub(crate) fn earlier_stop(&self, scopes: &Scopes, owner: Option<&str>) -> Option<Error> {
        let (call, stops) = &mut *self.stops.borrow_mut();
        let running = scopes.vm.failures().call();
        if std::mem::replace(call, running) != running {
            stops.clear();
        }
        stops.iter().find(|stop| stop.mod_name() == owner).cloned()
    }

    fn count(&self, scopes: &Scopes, world: &mut World, error: &mut Error) {
        let Some(supervisor) = self.supervisor().filter(|_| scopes.vm.check(world).is_ok()) else {
            return;
        };
        for fault in error.take_uncounted() {
            let Fault::Script { module, owner } = fault else { continue };
            if let Some(account) = owner.and_then(|name| scopes.accounts.named(name.as_bytes())) {
                account.record(|usage| usage.failures += 1);
            }
            module.inspect(|name| supervisor.module_failed(world, name));
        }
        if scopes.vm.is_outermost() {
            scopes.timing.stop(scopes);
            supervisor.failure_reached_host(world);
        }
    }
}

fn annotate(scopes: &Scopes, error: Error, trace: Trace) -> Error {
    let is_overflow = error.traceback().is_none() && error.is_caused_by(Cause::StackOverflow);
    let mut error = relocate(error, trace.place.as_deref());
    let author = trace.chunks.iter().find_map(|chunk| scopes.accounts.author(chunk)).flatten();
    if let Some(name) = author.as_ref().and_then(|account| account.name())
        && error.layer().is_none()
        && error.mod_name().is_none()
        && !error.shows_mod(name)
    {
        error = show_mod(error, name);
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
        if is_overflow {
            error = explain_overflow(trace.place.as_deref().unwrap_or(layer.path()));
        }
        error = error.in_layer(layer.name());
    }
    error.with_traceback(trace.traceback)
}

/// The error for an overflow of Lua's stack within a layer. Lua's own may have no place, or that of
/// one of Overlua's wrappers.
fn explain_overflow(place: &str) -> Error {
    let message = format!(
        "{place}: stack overflow; an override that calls its own function, as in `self:f()`, \
         probably means `M.Super.f(self)`"
    );
    Error::new(ErrorKind::Recursion, message).showing_place(place)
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
