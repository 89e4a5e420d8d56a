//! Running one case, in the process that has been started for it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Declared, Fault, Job};
use crate::calls::{builtin, define};
use crate::cli::Host;
use crate::cli::arguments::TestOptions;
use crate::cli::live::FRAME;
use crate::convert::show;
use crate::scope::Scope;
use crate::vm::OrError;
use crate::{ModSet, Scripts, source};

/// How wide a value in a failure's message may be before it takes several lines.
const WIDTH: usize = 80;

/// Lua keeps at least this many bytes of the end of a file's name in its messages.
const SHOWN_NAME: usize = 50;

/// How messages name `test.lua`.
const OWN_CHUNK: &str = "[overlua]";

/// The cases that a file has declared, or `None` once it has run.
type Cases = Rc<RefCell<Option<Vec<(Declared, Function)>>>>;

/// `announce` gets the file's cases that pass the filter, before one runs.
pub(super) fn run(
    host: Host,
    options: &TestOptions,
    job: &Job,
    announce: impl FnOnce(Vec<Declared>),
) -> Result<(), Fault> {
    try_run(host, options, job, announce).map_err(|error| {
        let file = job.owner.iter().fold(job.path.clone(), |path, owner| format!("{owner}:{path}"));
        let texts = [Some(error.message()), error.traceback()];
        let line = texts.into_iter().flatten().find_map(|text| line_in(text, &file));
        let place = format!("{file}:{}: ", line.unwrap_or(0));
        let message = error.message().replacen(&place, "", 1);
        // An assertion in a tail call has taken its case off the stack, and names `test.lua`.
        let rest = message.strip_prefix(OWN_CHUNK).and_then(|rest| rest.split_once(": "));
        Fault { message: rest.map_or(&*message, |(_, rest)| rest).into(), line }
    })
}

/// The first line of `file` that a message or a traceback names.
fn line_in(text: &str, file: &str) -> Option<usize> {
    let start = file.ceil_char_boundary(file.len().saturating_sub(SHOWN_NAME));
    let mut rests = text.split(&file[start..]).skip(1);
    rests.find_map(|rest| {
        rest.strip_prefix(':')?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message.into())
}

fn try_run(
    host: Host,
    options: &TestOptions,
    job: &Job,
    announce: impl FnOnce(Vec<Declared>),
) -> Result<()> {
    let module = source::module_name_of(&job.path)
        .ok_or_else(|| invalid("no module can have this file's name; leave out its other dots"))?;
    #[cfg(feature = "debug")]
    let host = match job.index {
        Some(_) => host,
        None => Host { scripts: host.scripts.without_debugger(), ..host },
    };
    let mut world = World::new(host.registry);
    let world = &mut world;
    let scripts = (host.setup)(world, host.scripts).map_err(|e| e.context("the host's set-up"))?;
    let scopes = scripts.binder().scopes();
    // What waits in C's buffer would come after the case's end, or never. A host may have no `io`.
    let unbuffer = scripts
        .compile(&format!("={OWN_CHUNK}"), b"pcall(function() io.stdout:setvbuf('no') end)")?;
    scripts.converter().call(world, &unbuffer, ())?;
    // With `on_mod_error`, a failure would otherwise reach only the host's handler.
    let reported = Rc::new(Cell::new(None));
    let first = reported.clone();
    scopes.blame().set_witness(Rc::new(move |error| first.set(first.take().or(Some(error)))));
    let check = || reported.take().map_or(Ok(()), Err);

    if let Some(folder) = &host.mods {
        let mut set = ModSet::new();
        set.add_directory(folder)?;
        if !options.all_mods {
            keep_with_dependencies(&mut set, job.owner.as_deref());
        }
        let report = scripts.load_mod_set(world, &set)?;
        // The command itself reports the mods that cannot be read.
        if let Some(failure) = report.failed().iter().find(|failure| failure.name().is_some()) {
            return Err(failure.error().clone());
        }
    }
    let scope = job.owner.as_ref().map_or(Ok(scopes.host().clone()), |m| scopes.find_mod(m))?;
    let cases = Cases::new(RefCell::new(Some(Vec::new())));
    let start = install(&scripts, world, &scope, &cases)?;
    scripts.loader().require(world, &scope, &module)?;
    check()?;

    let mut cases = cases.take().unwrap_or_default();
    if cases.is_empty() {
        return Err(invalid("the file declares no test; call `Test.Case(name, body)` in it"));
    }
    cases.retain(|(case, _)| options.filter.iter().all(|text| case.name.contains(text)));
    announce(cases.iter().map(|(case, _)| case.clone()).collect());
    let Some((_, body)) = job.index.and_then(|index| cases.get(index)) else { return Ok(()) };
    let converter = scripts.converter();
    let Some(Value::Function(status)) = converter.call(world, &start, body)?.pop_front() else {
        return check().and(Err(invalid("the test has not started")));
    };
    let mut passed = Duration::ZERO;
    loop {
        check()?;
        match converter.call(world, &status, ())?.pop_front() {
            Some(Value::Boolean(true)) => return Ok(()),
            Some(Value::Boolean(false)) => return Err(invalid("the test's task was cancelled")),
            _ if passed > options.game_timeout => {
                return Err(invalid(format!(
                    "the test still waits after {:?} of game time; `--game-timeout` sets that limit",
                    options.game_timeout
                )));
            }
            _ => scripts.tick(world, FRAME)?,
        }
        passed += FRAME;
    }
}

/// Leaves the mod `name` and those that it uses, so that no other can change what its tests see.
fn keep_with_dependencies(set: &mut ModSet, name: Option<&str>) {
    let all = set.mods();
    let mut kept = HashSet::new();
    let mut pending = Vec::from_iter(name);
    while let Some(name) = pending.pop() {
        if kept.insert(name) {
            let named = all.iter().filter(|other| other.name() == name);
            pending.extend(named.flat_map(|m| m.depends().chain(m.optional())).map(|used| used.0));
        }
    }
    set.retain(|other| kept.contains(other.name()));
}

/// Gives the scope `overlua.Test`. Returns the function that starts a case.
fn install(
    scripts: &Scripts,
    world: &mut World,
    scope: &Rc<Scope>,
    cases: &Cases,
) -> Result<Function> {
    let converter = scripts.converter();
    let test: Table = scripts.vm().table()?;
    let cases = Rc::downgrade(cases);
    let names = RefCell::new(HashSet::new());
    define(converter, &test, "Case", move |call, world| {
        let name: String = call.argument(0, "Test.Case: the name", world)?;
        let Value::Function(body) = call.value(1)? else {
            return Err(invalid("Test.Case: argument 2 must be a function"));
        };
        if !names.borrow_mut().insert(name.clone()) {
            return Err(invalid(format!("Test.Case: there is a case named `{name}` already")));
        }
        let line = body.info().line_defined.unwrap_or(0);
        let add = |cases: Cases| {
            cases.borrow_mut().as_mut().map(|cases| cases.push((Declared { name, line }, body)))
        };
        let added = cases.upgrade().and_then(add);
        added.ok_or_else(|| invalid("Test.Case belongs at the top of a file, not in another case"))
    })?;
    let show = builtin(converter, |call, world| {
        let text = show::show(call.converter(), world, &call.value(0)?, WIDTH)?;
        call.give(world, text)
    })?;
    let is_object = builtin(converter, |call, world| {
        call.give(world, matches!(call.get(0, world)?, Data::Object(_)))
    })?;
    scripts.loader().library().of(converter, scope)?.raw_set("Test", &test).or_error()?;
    let file = scope.compile(scripts.vm(), &format!("={OWN_CHUNK}"), include_bytes!("test.lua"))?;
    match converter.call(world, &file, (test, show, is_object))?.pop_front() {
        Some(Value::Function(start)) => Ok(start),
        _ => unreachable!("`test.lua` returns a function"),
    }
}
