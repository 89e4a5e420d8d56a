//! One call of a string function: its arguments, its results and the steps it owes.

use std::fmt;

use mlua::{BorrowedBytes, Integer, IntoLua, IntoLuaMulti, Lua, LuaString, MultiValue, Value};

use super::Body;
use crate::sandbox::pattern::{Failure, Meter, PatternError};

/// Steps are paid for in batches of this many, and the rest when the call ends.
const BATCH: usize = 1024;

/// Why a call failed.
pub(super) enum Fault {
    /// The script's mistake, to be raised as a string at the script's line.
    Mistake(String),
    /// A limit, or anything else from the host, to be raised as it is.
    Host(mlua::Error),
}

impl From<mlua::Error> for Fault {
    fn from(error: mlua::Error) -> Self {
        Self::Host(error)
    }
}

impl From<PatternError> for Fault {
    fn from(error: PatternError) -> Self {
        Self::Mistake(error.to_string())
    }
}

impl From<Failure<mlua::Error>> for Fault {
    fn from(failure: Failure<mlua::Error>) -> Self {
        match failure {
            Failure::Pattern(error) => error.into(),
            Failure::Stopped(error) => error.into(),
        }
    }
}

/// Arguments are numbered from 1, and are converted as Lua's own library converts them.
pub(super) struct Call<'a> {
    pub(super) lua: &'a Lua,
    name: &'static str,
    arguments: MultiValue,
    results: MultiValue,
    charge: &'a dyn Fn(u64) -> mlua::Result<()>,
    owed: usize,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        lua: &'a Lua,
        name: &'static str,
        arguments: MultiValue,
        charge: &'a dyn Fn(u64) -> mlua::Result<()>,
    ) -> Self {
        Self { lua, name, arguments, results: MultiValue::new(), charge, owed: 0 }
    }

    /// Gives `true` and the results, or `false` and a message.
    pub(super) fn run(mut self, body: Body) -> mlua::Result<MultiValue> {
        self.results.push_back(Value::Boolean(true));
        let results = match body(&mut self) {
            Ok(()) => std::mem::take(&mut self.results),
            Err(Fault::Mistake(message)) => (false, message).into_lua_multi(self.lua)?,
            Err(Fault::Host(error)) => return Err(error),
        };
        self.settle()?;
        Ok(results)
    }

    /// Adds a result.
    pub(super) fn give(&mut self, value: impl IntoLua) -> Result<(), Fault> {
        self.results.push_back(value.into_lua(self.lua)?);
        Ok(())
    }

    pub(super) fn flag(&self, number: usize) -> bool {
        !matches!(self.argument(number), None | Some(Value::Nil | Value::Boolean(false)))
    }

    pub(super) fn bytes(&self, number: usize) -> Result<BorrowedBytes, Fault> {
        Ok(self.string(number)?.as_bytes())
    }

    pub(super) fn string(&self, number: usize) -> Result<LuaString, Fault> {
        self.string_or(number, "string")
    }

    pub(super) fn string_or(&self, number: usize, expected: &str) -> Result<LuaString, Fault> {
        let value = self.argument(number).cloned().unwrap_or_default();
        self.lua.coerce_string(value)?.ok_or_else(|| self.wrong_type(number, expected))
    }

    /// An optional integer, where less than none is none.
    pub(super) fn count(&self, number: usize) -> Result<Option<usize>, Fault> {
        Ok(self.integer(number)?.map(|count| saturate(count.max(0))))
    }

    /// An optional position, from 1 or back from the end, as an offset. It may be past the end.
    pub(super) fn offset(&self, number: usize, length: usize) -> Result<usize, Fault> {
        Ok(match self.integer(number)? {
            None | Some(0) => 0,
            Some(position @ 1..) => saturate(position - 1).min(length + 1),
            Some(back) => length.saturating_sub(saturate(back.saturating_neg())),
        })
    }

    fn integer(&self, number: usize) -> Result<Option<Integer>, Fault> {
        let Some(value) = self.argument(number).filter(|value| !value.is_nil()) else {
            return Ok(None);
        };
        match self.lua.coerce_integer(value.clone())? {
            Some(integer) => Ok(Some(integer)),
            None if self.lua.coerce_number(value.clone())?.is_some() => {
                Err(self.bad_argument(number, "number has no integer representation"))
            }
            None => Err(self.wrong_type(number, "number")),
        }
    }

    fn argument(&self, number: usize) -> Option<&Value> {
        self.arguments.get(number - 1)
    }

    fn wrong_type(&self, number: usize, expected: &str) -> Fault {
        let got = match self.argument(number) {
            None => "no value",
            Some(Value::Error(_) | Value::LightUserData(_)) => "userdata",
            Some(value) => value.type_name(),
        };
        self.bad_argument(number, format_args!("{expected} expected, got {got}"))
    }

    fn bad_argument(&self, number: usize, cause: impl fmt::Display) -> Fault {
        Fault::Mistake(format!("bad argument #{number} to '{}' ({cause})", self.name))
    }

    fn settle(&mut self) -> mlua::Result<()> {
        (self.charge)(std::mem::take(&mut self.owed) as u64)
    }
}

impl Meter for Call<'_> {
    type Stop = mlua::Error;

    #[inline]
    fn spend(&mut self, steps: usize) -> Result<(), Failure<mlua::Error>> {
        self.owed += steps;
        if self.owed < BATCH { Ok(()) } else { self.settle().map_err(Failure::Stopped) }
    }
}

fn saturate(natural: Integer) -> usize {
    usize::try_from(natural).unwrap_or(usize::MAX)
}
