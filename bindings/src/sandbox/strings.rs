//! `string.find`, `match`, `gmatch` and `gsub`, under a budget.
//!
//! The Rust half keeps nothing between calls and calls no Lua code. `strings.lua` holds the state
//! of iterators, calls replacement functions and raises errors. So errors are plain Lua values,
//! and all that a script can pile up counts against Lua's memory limit.

mod call;
mod substitute;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use mlua::{Function, Lua, MultiValue, Table, Value};

use self::call::{Call, Fault};
use super::pattern::{Capture, Matcher, Meter, find_plain, is_plain};

/// Pays for a number of steps, each about as dear as a Lua instruction. An error stops the call
/// and is raised as it is.
pub(crate) type Charge = Rc<dyn Fn(u64) -> mlua::Result<()>>;

type Body = fn(&mut Call<'_>) -> Result<(), Fault>;

/// A table of `find`, `match`, `gmatch` and `gsub` that behave like Lua 5.4's.
///
/// It takes `error`, `type`, `string.sub` and `table.concat` from the state's own globals. Its Lua
/// half gets the name `chunk`.
pub(crate) fn metered_strings(lua: &Lua, chunk: &str, charge: Charge) -> mlua::Result<Table> {
    let bodies: [(&str, &'static str, Body); 7] = [
        ("find", "find", find),
        ("match", "match", first_match),
        ("start_gmatch", "gmatch", start_gmatch),
        ("next_gmatch", "gmatch", next_gmatch),
        ("start_gsub", "gsub", start_gsub),
        ("next_gsub", "gsub", next_gsub),
        ("gsub_text", "gsub", gsub_text),
    ];
    let native = lua.create_table()?;
    for (key, name, body) in bodies {
        native.raw_set(key, function(lua, name, body, charge.clone())?)?;
    }
    lua.load(include_str!("strings.lua")).set_name(chunk).call(native)
}

fn function(lua: &Lua, name: &'static str, body: Body, charge: Charge) -> mlua::Result<Function> {
    lua.create_function(move |lua, arguments: MultiValue| {
        Call::new(lua, name, arguments, &*charge).run(body)
    })
}

/// `(s, pattern, init, plain)`
fn find(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let from = call.offset(3, subject.len())?;
    let mut matcher = Matcher::new(&subject, &pattern);
    let found = if call.flag(4) || is_plain(&pattern, call)? {
        find_plain(&subject, &pattern, from, call)?
    } else {
        matcher.search(from, None, call)?
    };
    let Some(found) = found else { return call.give(Value::Nil) };
    call.give(found.start + 1)?;
    call.give(found.end)?;
    give_captures(call, &matcher, matcher.capture_count())
}

/// `(s, pattern, init)`
fn first_match(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let from = call.offset(3, subject.len())?;
    let mut matcher = Matcher::new(&subject, &pattern);
    match matcher.search(from, None, call)? {
        Some(_) => give_captures(call, &matcher, matcher.capture_count().max(1)),
        None => call.give(Value::Nil),
    }
}

/// `(s, pattern, init)` gives both strings and the offset to start at.
fn start_gmatch(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern) = (call.string(1)?, call.string(2)?);
    let from = call.offset(3, subject.as_bytes().len())?;
    call.give(subject)?;
    call.give(pattern)?;
    call.give(from)
}

/// `(s, pattern, offset, previous_end)` gives the end of the next match and its captures.
fn next_gmatch(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let (from, previous_end) = (call.count(3)?.unwrap_or(0), call.count(4)?);
    let mut matcher = Matcher::unanchored(&subject, &pattern);
    let Some(found) = matcher.search(from, previous_end, call)? else { return Ok(()) };
    call.give(found.end)?;
    give_captures(call, &matcher, matcher.capture_count().max(1))
}

/// `(s, pattern, function or table, n)` gives both strings and the most matches to replace.
fn start_gsub(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern) = (call.string(1)?, call.string(2)?);
    let most = most_matches(call, &subject.as_bytes(), &pattern.as_bytes())?;
    call.give(subject)?;
    call.give(pattern)?;
    call.give(most)
}

/// `(s, pattern, previous_end, first_capture_only)` gives the start and the end of the next match
/// and its captures.
fn next_gsub(call: &mut Call<'_>) -> Result<(), Fault> {
    let (subject, pattern, previous_end) = (call.bytes(1)?, call.bytes(2)?, call.count(3)?);
    let mut matcher = Matcher::new(&subject, &pattern);
    let from = previous_end.unwrap_or(0);
    let Some(found) = matcher.search(from, previous_end, call)? else { return Ok(()) };
    call.give(found.start)?;
    call.give(found.end)?;
    let count = if call.flag(4) { 1 } else { matcher.capture_count().max(1) };
    give_captures(call, &matcher, count)
}

/// `(s, pattern, text, n)`
fn gsub_text(call: &mut Call<'_>) -> Result<(), Fault> {
    let (original, pattern) = (call.string(1)?, call.bytes(2)?);
    let subject = original.as_bytes();
    let most = most_matches(call, &subject, &pattern)?;
    let template = call.string_or(3, "string/function/table")?.as_bytes();
    let (changed, count) = substitute::substitute(call, &subject, &pattern, &template, most)?;
    call.give(changed.unwrap_or(original))?;
    call.give(count)
}

fn most_matches(call: &Call<'_>, subject: &[u8], pattern: &[u8]) -> Result<usize, Fault> {
    let possible = if pattern.starts_with(b"^") { 1 } else { subject.len() + 1 };
    Ok(call.count(4)?.map_or(possible, |asked| asked.min(possible)))
}

fn give_captures(call: &mut Call<'_>, matcher: &Matcher<'_>, count: usize) -> Result<(), Fault> {
    for index in 0..count {
        match matcher.capture(index)? {
            Capture::Position(at) => call.give(at + 1)?,
            Capture::Text(text) => {
                call.spend_bytes(text.len())?;
                call.give(call.lua.create_string(text)?)?;
            }
        }
    }
    Ok(())
}
