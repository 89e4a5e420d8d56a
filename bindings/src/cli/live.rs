//! `run` and `repl`: Lua against a live world.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use overlua_reflect::World;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use tracing::subscriber::{DefaultGuard, NoSubscriber};

use super::{Failure, Host, files, report};
use crate::{Console, Scripts, source};

/// The game time that one tick of `run --seconds` takes.
pub(super) const FRAME: Duration = Duration::from_millis(20);

/// Sends the library's warnings to standard error, unless the host takes them.
pub(super) fn show_warnings() -> Option<DefaultGuard> {
    tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>()).then(|| {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
        let subscriber = subscriber.without_time().with_target(false).with_writer(io::stderr);
        tracing::subscriber::set_default(subscriber.finish())
    })
}

/// Runs the host's set-up, and loads the mods. One that fails is reported and left out.
pub(super) fn start(host: Host) -> Result<(World, Scripts), Failure> {
    let mut world = World::new(host.registry);
    let scripts = (host.setup)(&mut world, host.scripts)?;
    if let Some(folder) = host.mods {
        scripts.load_mods(&mut world, folder)?.failed().iter().for_each(|failure| report(failure));
    }
    Ok((world, scripts))
}

pub(super) fn run_file(host: Host, path: &Path, mut left: Duration) -> Result<(), Failure> {
    let name = files::shown(path);
    let text = source::decode(&files::read(path)?, &name)?;
    let (mut world, scripts) = start(host)?;
    let file = scripts.compile(&format!("@{name}"), &text)?;
    scripts.converter().call(&mut world, &file, ())?;
    while !left.is_zero() {
        scripts.tick(&mut world, left.min(FRAME))?;
        left = left.saturating_sub(FRAME);
    }
    Ok(())
}

/// Gives false if an entry failed and the input is not a terminal, where nobody saw it happen.
pub(super) fn repl(
    host: Host,
    history: Option<&Path>,
    out: &mut dyn Write,
) -> Result<bool, Failure> {
    let (world, scripts) = start(host)?;
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true);
    let mut editor = Editor::<Session, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(Session { console: Console::new(&scripts), world: world.into() }));
    if let Some(path) = history.filter(|path| path.exists()) {
        editor.load_history(path).map_err(|e| format!("cannot read {}: {e}", path.display()))?;
    }
    let is_terminal = io::stdin().is_terminal();
    if is_terminal {
        writeln!(
            out,
            "Lua against a live world. Tab completes, Ctrl-C drops an entry, Ctrl-D leaves."
        )?;
    }
    let (mut passed, mut is_pending, mut last_tick) = (true, false, Instant::now());
    loop {
        let prompt = if is_pending { ">> " } else { "> " };
        let line = editor.readline(if is_terminal { prompt } else { "" });
        let Some(Session { console, world }) = editor.helper_mut() else { break };
        let world = world.get_mut();
        let mut fail = |error: &dyn std::fmt::Display| {
            report(error);
            passed = is_terminal;
        };
        let elapsed = std::mem::replace(&mut last_tick, Instant::now()).elapsed();
        scripts.tick(world, elapsed).unwrap_or_else(|error| fail(&error));
        match line.map(|line| console.enter(world, &line)) {
            Ok(Ok(Some(values))) if !values.is_empty() => writeln!(out, "{values}")?,
            Ok(Ok(_)) => {}
            Ok(Err(error)) => fail(&error),
            Err(ReadlineError::Interrupted) => console.cancel(),
            Err(ReadlineError::Eof) => {
                if is_pending {
                    fail(&"the input ends in the middle of an entry");
                }
                break;
            }
            Err(error) => return Err(error.into()),
        }
        is_pending = console.is_pending();
    }
    if let Some(path) = history {
        editor.save_history(path).map_err(|e| format!("cannot write {}: {e}", path.display()))?;
    }
    Ok(passed)
}

struct Session {
    console: Console,
    /// The editor completes through a shared reference.
    world: RefCell<World>,
}

impl rustyline::completion::Completer for Session {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let found = self.console.complete(&mut self.world.borrow_mut(), &line[..cursor]);
        Ok((found.start(), found.names().to_vec()))
    }
}

impl rustyline::hint::Hinter for Session {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Session {}
impl rustyline::validate::Validator for Session {}
impl rustyline::Helper for Session {}
