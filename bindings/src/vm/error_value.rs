//! Errors between their forms: Overlua's, `mlua`'s, Lua's text, and the value that scripts catch.

use mlua::{Lua, MetaMethod, UserData, UserDataFields, UserDataMethods, Value};
use overlua_reflect::__private::{Cause, ErrorExt};
use overlua_reflect::{Error, ErrorKind, Result};

/// What Lua raises when an allocation fails.
pub(super) const OUT_OF_MEMORY: &str = "not enough memory";

/// What Lua raises when C calls nest too deep.
pub(super) const TOO_DEEP: &str = "C stack overflow";

#[cold]
#[inline(never)]
pub(crate) fn out_of_memory() -> Error {
    Error::new(ErrorKind::Limit, OUT_OF_MEMORY).because(Cause::OutOfMemory)
}

/// Whether a value that a script has caught is what Lua raises when an allocation fails.
pub(crate) fn is_out_of_memory(caught: &Value) -> bool {
    caught.as_string().is_some_and(|text| *text == OUT_OF_MEMORY)
}

/// An [`Error`] as scripts catch it.
struct ErrorValue {
    error: Error,
    traceback: String,
}

impl UserData for ErrorValue {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("kind", |_, this| Ok(this.error.kind().as_str()));
        fields.add_field_method_get("message", |_, this| Ok(this.error.message().to_owned()));
        fields.add_field_method_get("traceback", |_, this| Ok(this.traceback.clone()));
        fields.add_meta_field_with(MetaMethod::Index, |lua| {
            lua.load(include_str!("error_value.lua")).set_name("=[overlua]").call::<Value>(())
        });
        fields.add_field_method_get("id", |_, this| Ok(this.error.id()));
        fields.add_field_method_get("class", |_, this| Ok(this.error.class().map(str::to_owned)));
        fields.add_field_method_get("tag", |_, this| Ok(this.error.tag().map(str::to_owned)));
        fields.add_field_method_get("layer", |_, this| Ok(this.error.layer().map(str::to_owned)));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, this, ()| {
            Ok(this.error.message().to_owned())
        });
        methods.add_meta_method(MetaMethod::Len, |_, this, ()| Ok(this.error.message().len()));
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
    Some(value.as_userdata()?.borrow::<ErrorValue>().ok()?.error.clone())
}

/// The value that scripts catch for an error.
pub(super) fn to_value(lua: &Lua, error: Error, traceback: String) -> Result<Value> {
    let value = ErrorValue { error: error.abridged(), traceback };
    lua.create_userdata(value).map(Value::UserData).or_error()
}

/// The error that a raised value stands for.
pub(super) fn from_value(value: Value) -> Error {
    carried(&value).unwrap_or_else(|| match value {
        Value::Error(error) => convert(*error),
        Value::String(text) => from_text(&text.to_string_lossy()),
        other => Error::new(ErrorKind::Script, format!("a script raised a {}", other.type_name())),
    })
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
        mlua::Error::SyntaxError { message, .. } => {
            // Lua's parser ends its message with the token that it has stopped at.
            let is_cut_short = message.trim_end_matches('\'').ends_with("<eof>")
                && !message.contains("unfinished string");
            let error = with_place(ErrorKind::Syntax, &message);
            if is_cut_short { error.because(Cause::IncompleteInput) } else { error }
        }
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

/// Lua reports its own errors only as text. This is the one place that reads such text, and it
/// turns what it finds into the error's fields.
pub(super) fn from_text(text: &str) -> Error {
    // Each `coroutine.wrap` that an error passes puts one more place in front.
    let causes = std::iter::successors(Some(text), |rest| Some(split_place(rest)?.1));
    match causes.last().unwrap_or(text) {
        _ if text == OUT_OF_MEMORY => out_of_memory(),
        // Lua's words for an overflow after a check for room has failed, as its collector's can.
        "error in error handling" => {
            Error::new(ErrorKind::Recursion, format!("stack overflow: {text}"))
        }
        cause if cause.trim_start_matches("C ").starts_with("stack overflow") => {
            with_place(ErrorKind::Recursion, text).because(Cause::StackOverflow)
        }
        _ => with_place(ErrorKind::Script, text),
    }
}

fn with_place(kind: ErrorKind, text: &str) -> Error {
    let error = Error::new(kind, text);
    match split_place(text) {
        Some((place, _)) => error.showing_place(place),
        None => error,
    }
}

/// Splits `file:line: cause`.
fn split_place(text: &str) -> Option<(&str, &str)> {
    let (place, cause) = text.split_once(": ")?;
    place.rsplit_once(':')?.1.parse::<u32>().is_ok().then_some((place, cause))
}
