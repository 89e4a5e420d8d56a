//! Errors and panics on their way through Lua.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use mlua::{MetaMethod, UserData, UserDataFields, UserDataMethods, Value, ffi};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::{Runtime, Stack};
use crate::sandbox::{name_mod, relocate};

pub(crate) const OUT_OF_MEMORY: &str = "not enough memory";

#[cold]
#[inline(never)]
pub(crate) fn out_of_memory() -> Error {
    Error::new(ErrorKind::Limit, OUT_OF_MEMORY)
}

type Panic = Box<dyn Any + Send>;

#[derive(Default)]
pub(super) struct Failures {
    /// A panic that is passing through Lua. No `pcall` can stop it.
    panic: RefCell<Option<Panic>>,
    /// What the message handler saw for the error that is on its way out.
    pub(super) trace: Cell<Option<Trace>>,
    /// The last error raised, for when `mlua` has turned its value into text.
    last: Cell<Option<Error>>,
}

impl Failures {
    /// Keeps a panic for the Rust caller, unless an earlier one is on its way there.
    fn keep(&self, panic: Panic) {
        match self.panic.take() {
            Some(first) => {
                contain(|| drop(panic));
                self.panic.replace(Some(first))
            }
            None => self.panic.replace(Some(panic)),
        };
    }
}

/// Runs work that has no caller for a panic to resume in, such as a finalizer's.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    // Dropping a panic's payload may panic in turn.
    let discard = |panic| catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(std::mem::forget);
    catch_unwind(AssertUnwindSafe(work)).map_err(discard).ok()
}

/// The stack at the place where an error was raised.
pub(super) struct Trace {
    traceback: String,
    layer: Option<String>,
    stray_self: bool,
    /// The mod whose code was running, and the line that it was at.
    mod_name: Option<Rc<str>>,
    place: Option<String>,
}

impl Trace {
    pub(super) fn new(stack: Stack<'_>, traceback: &str) -> Self {
        let layer = stack.find_frame(|frame| frame.module().filter(|module| module.is_layer()));
        let lines = traceback.lines().filter(|line| !line.starts_with("\t[overlua"));
        Self {
            traceback: lines.collect::<Vec<_>>().join("\n"),
            layer: layer.map(|module| module.name.clone()),
            stray_self: stack.find_frame(|frame| Some(frame.has_stray_self())).unwrap_or(false),
            mod_name: stack.calling_mod_name(),
            place: stack.calling_place(),
        }
    }

    fn annotate(self, error: Error) -> Error {
        let mut error = relocate(error, self.place.as_deref());
        if let (Some(name), None) = (&self.mod_name, error.layer()) {
            let length = error.message().len();
            error = name_mod(error, name);
            if let Some(place) = self.place.as_ref().filter(|_| error.message().len() > length) {
                error = error.note(format_args!(" ({place})"));
            }
        }
        if self.stray_self && error.kind() == ErrorKind::Script && error.traceback().is_none() {
            error = error.note("; `self` is no object here, so the call probably needs a colon");
        }
        if let Some(layer) = &self.layer {
            error = error.in_layer(layer);
        }
        error.with_traceback(self.traceback)
    }
}

/// An [`Error`] as scripts catch it.
struct Failure(Error);

impl UserData for Failure {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("kind", |_, this| Ok(this.0.kind().as_str()));
        fields.add_field_method_get("message", |_, this| Ok(this.0.message().to_owned()));
        fields.add_field_method_get("id", |_, this| Ok(this.0.id()));
        fields.add_field_method_get("class", |_, this| Ok(this.0.class().map(str::to_owned)));
        fields.add_field_method_get("tag", |_, this| Ok(this.0.tag().map(str::to_owned)));
        fields.add_field_method_get("layer", |_, this| Ok(this.0.layer().map(str::to_owned)));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods
            .add_meta_method(MetaMethod::ToString, |_, this, ()| Ok(this.0.message().to_owned()));
        methods.add_meta_function(MetaMethod::Concat, |lua, sides: (Value, Value)| {
            let mut text = Vec::new();
            for side in [sides.0, sides.1] {
                match carried(&side) {
                    Some(error) => text.extend(error.message().bytes()),
                    None => text.extend(lua.unpack::<mlua::BString>(side)?.iter()),
                }
            }
            lua.create_string(text)
        });
    }
}

fn carried(value: &Value) -> Option<Error> {
    Some(value.as_userdata()?.borrow::<Failure>().ok()?.0.clone())
}

/// Turns `mlua`'s errors into Overlua's.
pub(crate) trait OrError<T> {
    fn or_error(self) -> Result<T>;
}

impl<T> OrError<T> for mlua::Result<T> {
    #[inline]
    fn or_error(self) -> Result<T> {
        self.map_err(convert)
    }
}

#[cold]
fn convert(error: mlua::Error) -> Error {
    if let Some(own) = error.chain().find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    match error {
        mlua::Error::MemoryError(_) | mlua::Error::StackError => out_of_memory(),
        mlua::Error::SyntaxError { message, .. } => Error::new(ErrorKind::Syntax, message),
        mlua::Error::RuntimeError(text) => match text.split_once("\nstack traceback:") {
            Some((message, rest)) => {
                from_text(message).with_traceback(format!("stack traceback:{rest}"))
            }
            None => from_text(&text),
        },
        mlua::Error::CallbackError { traceback, cause } => {
            convert((*cause).clone()).with_traceback(traceback)
        }
        external @ mlua::Error::ExternalError(_) => Error::custom(external),
        other => Error::new(ErrorKind::Script, other.to_string()),
    }
}

fn from_text(text: &str) -> Error {
    let kind = match text {
        OUT_OF_MEMORY => ErrorKind::Limit,
        // Lua's words for an overflow after a check for room has failed, as its collector's can.
        "error in error handling" => {
            return Error::new(ErrorKind::Recursion, format!("stack overflow: {text}"));
        }
        _ if text.contains("stack overflow") => ErrorKind::Recursion,
        _ => ErrorKind::Script,
    };
    Error::new(kind, text)
}

impl Runtime {
    /// Whether Lua is being unwound by something that no script may catch.
    #[inline]
    pub(crate) fn is_unwinding(&self) -> bool {
        self.failures.panic.borrow().is_some() || self.meter.is_stopping()
    }

    /// Resumes a panic that has come out of Lua.
    pub(crate) fn resume_panic(&self) {
        if let Some(panic) = self.failures.panic.take() {
            resume_unwind(panic);
        }
    }

    /// An error as scripts catch it.
    pub(crate) fn error_value(&self, error: Error) -> Result<Value> {
        let lua = self.lua.try_upgrade().ok_or_else(out_of_memory)?;
        lua.create_userdata(Failure(error.abridged())).map(Value::UserData).or_error()
    }

    /// The error that a raised value stands for.
    pub(crate) fn error_from(&self, value: Value) -> Error {
        carried(&value).unwrap_or_else(|| match value {
            Value::Error(error) => convert(*error),
            Value::String(text) => from_text(&text.to_string_lossy()),
            other => from_text(&format!("a script raised a {}", other.type_name())),
        })
    }

    /// The error that an `xpcall` with [`message_handler`](Self::message_handler) has caught.
    pub(crate) fn caught(&self, value: Value) -> Error {
        let error = self.error_from(value);
        match self.failures.trace.take() {
            Some(trace) => trace.annotate(error),
            None => error,
        }
    }

    /// The outcome of a host's own `mlua` calls, with an error of Overlua's made whole again.
    pub(crate) fn recover<T>(&self, outcome: mlua::Result<T>) -> Result<T> {
        self.resume_panic();
        let last = self.failures.last.take();
        self.meter.take_stop().map_or(Ok(()), Err)?;
        outcome.or_error().map_err(|error| match (last, error.traceback()) {
            (Some(last), Some(trace)) if last.message() == error.message() => {
                last.with_traceback(trace)
            }
            _ => error,
        })
    }
}

impl Stack<'_> {
    /// Empties the stack of a C function, and pushes the value to raise. It never panics.
    #[cold]
    #[inline(never)]
    pub(super) fn replace_with_failure(self, failure: Result<Error, Panic>) {
        let runtime = self.runtime;
        // SAFETY: a C function may empty its own stack, and then has room.
        unsafe { ffi::lua_settop(self.state(), 0) };
        // This drops errors, and with them values of the host's.
        let pushed = catch_unwind(AssertUnwindSafe(|| self.push_failure(failure)));
        if pushed.map_err(|panic| runtime.failures.keep(panic)) != Ok(true) {
            let index = runtime.fixed.out_of_memory.id();
            // SAFETY: there is room, and a raw read cannot raise.
            unsafe { ffi::lua_rawgeti(self.state(), ffi::LUA_REGISTRYINDEX, index.into()) };
        }
    }

    /// Returns false if memory has run out.
    fn push_failure(self, failure: Result<Error, Panic>) -> bool {
        let runtime = self.runtime;
        let error = match (failure, self.calling_place()) {
            (Ok(error), Some(place)) => error.located(place),
            (Ok(error), None) => error,
            (Err(panic), _) => {
                runtime.failures.keep(panic);
                Error::new(ErrorKind::Script, "a Rust function has panicked")
            }
        };
        runtime.failures.last.set(Some(error.clone()));
        runtime.error_value(error).and_then(|value| self.push_value(value)).is_ok()
    }

    /// The error of a protected call that ended with `status`. Its value is on top.
    #[cold]
    #[inline(never)]
    pub(super) fn take_failure(self, status: c_int) -> Error {
        let trace = self.runtime.failures.trace.take();
        self.runtime.failures.last.take();
        self.runtime.resume_panic();
        if let Some(stop) = self.runtime.meter.take_stop() {
            return trace
                .into_iter()
                .fold(stop, |stop, trace| stop.with_traceback(trace.traceback));
        }
        let error = match status {
            ffi::LUA_ERRMEM => {
                return self.runtime.blame_for_memory().unwrap_or_else(out_of_memory);
            }
            _ => self.value(self.top()).map_or_else(|error| error, |v| self.runtime.error_from(v)),
        };
        match trace {
            Some(trace) if status == ffi::LUA_ERRRUN => trace.annotate(error),
            _ => error,
        }
    }
}
