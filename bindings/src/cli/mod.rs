//! Commands for script authors, for any host: `schema`, `stubs`, `check`, `test`, `inspect`, `new`,
//! `run`, `profile` and `repl`, and with the feature `save` also `save`.
//!
//! ```no_run
//! use overlua::{cli::Cli, prelude::*};
//!
//! fn main() -> std::process::ExitCode {
//!     let registry = Registry::new(); // with the host's classes
//!     Cli::new(registry, Scripts::builder().root("scripts")).mods("mods").run()
//! }
//! ```

mod arguments;
mod check;
#[cfg(feature = "debug")]
mod debug;
mod files;
mod inspect;
mod live;
mod profile;
#[cfg(feature = "save")]
mod saves;
mod schema;
mod starter;
mod stubs;
mod test;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::{error, fmt};

use clap::{CommandFactory, FromArgMatches};
use overlua_reflect::{Registry, Result, World};

pub use schema::Schema;

use crate::source::Folder;
use crate::{Scripts, ScriptsBuilder};
use arguments::{Command, Options};

type Failure = Box<dyn error::Error>;
type Setup = Box<dyn FnOnce(&mut World, ScriptsBuilder) -> Result<Scripts>>;
type HostCommand = Box<dyn FnOnce(ScriptsBuilder, Option<&Path>) -> Result<(), Failure>>;

/// A host's command line.
///
/// It exits with 0 on success, with 1 if the command fails or has findings, and with 2 if the
/// arguments are wrong.
#[must_use]
pub struct Cli {
    host: Host,
    commands: Vec<(String, String, HostCommand)>,
}

/// What the commands know about the program.
struct Host {
    registry: Registry,
    scripts: ScriptsBuilder,
    mods: Option<PathBuf>,
    setup: Setup,
    #[cfg(feature = "save")]
    load_setup: Option<saves::LoadSetup>,
}

impl Cli {
    /// The commands for a host with these classes, and with scripts that are not attached yet.
    pub fn new(registry: Registry, scripts: ScriptsBuilder) -> Self {
        let setup: Setup = Box::new(|world, scripts| scripts.attach(world));
        let host = Host {
            registry,
            scripts,
            mods: None,
            setup,
            #[cfg(feature = "save")]
            load_setup: None,
        };
        Self { host, commands: Vec::new() }
    }

    /// Names the folder that holds the mods. They load after the set-up.
    pub fn mods(mut self, folder: impl Into<PathBuf>) -> Self {
        self.host.mods = Some(folder.into());
        self
    }

    /// Readies an empty world for the commands that run scripts: `setup` attaches the scripts, and
    /// adds resources, objects and globals. `test` calls it in a new process for each case.
    pub fn setup(
        mut self,
        setup: impl FnOnce(&mut World, ScriptsBuilder) -> Result<Scripts> + 'static,
    ) -> Self {
        self.host.setup = Box::new(setup);
        self
    }

    /// Readies the world that `save verify` loads into. It does what [`setup`](Self::setup) does, but
    /// spawns no objects. Its third argument is the world that was saved, from which it copies the
    /// host's own state. The default only attaches the scripts.
    #[cfg(feature = "save")]
    pub fn load_setup(
        mut self,
        setup: impl FnOnce(&mut World, ScriptsBuilder, &World) -> Result<Scripts> + 'static,
    ) -> Self {
        self.host.load_setup = Some(Box::new(setup));
        self
    }

    /// Adds a command of the host's own, in place of any with that name. `body` gets the scripts
    /// and the mods' folder, as the `--scripts`, `--mods` and `--no-mods` options leave them.
    pub fn command(
        mut self,
        name: impl Into<String>,
        about: impl Into<String>,
        body: impl FnOnce(ScriptsBuilder, Option<&Path>) -> Result<(), Box<dyn error::Error>> + 'static,
    ) -> Self {
        let name = name.into();
        self.commands.retain(|(other, ..)| *other != name);
        self.commands.push((name, about.into(), Box::new(body)));
        self
    }

    /// Runs the command that the program's arguments name.
    pub fn run(self) -> ExitCode {
        self.run_with(std::env::args_os())
    }

    /// Like [`run`](Self::run), with these arguments. The first is the program's name.
    pub fn run_with(self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        let error = match self.dispatch(arguments.into_iter().map(Into::into).collect()) {
            Ok(code) => return code,
            Err(error) => error,
        };
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
        // A reader such as `head` has seen enough, and needs no message.
        if error.downcast_ref::<io::Error>().is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe) {
            report(&error);
        }
        ExitCode::FAILURE
    }

    fn dispatch(self, arguments: Vec<OsString>) -> Result<ExitCode, Failure> {
        let Self { mut host, commands } = self;
        let own = commands
            .iter()
            .map(|(name, about, _)| clap::Command::new(name).about(about).display_order(99));
        let built_in = Command::command();
        let built_in = built_in
            .get_subcommands()
            .filter(|built_in| commands.iter().all(|(name, ..)| name != built_in.get_name()));
        let parser = Options::command().subcommands(own).subcommands(built_in.cloned());
        let matches = parser.try_get_matches_from(arguments)?;
        host.apply(Options::from_arg_matches(&matches)?)?;
        let chosen = matches.subcommand_name();
        if let Some((.., body)) = commands.into_iter().find(|(name, ..)| Some(&**name) == chosen) {
            return body(host.scripts, host.mods.as_deref()).map(|()| ExitCode::SUCCESS);
        }
        let _warnings = live::show_warnings();
        let passed = host.run(Command::from_arg_matches(&matches)?, &mut anstream::stdout())?;
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Host {
    fn apply(&mut self, options: Options) -> Result<(), Failure> {
        #[cfg(feature = "debug")]
        if let Some(port) = options.debug {
            self.scripts.debugger = Some(debug::options(port, !options.no_wait)?);
        }
        let Options { scripts, mods, no_mods, .. } = options;
        if let Some(folder) = scripts.iter().chain(&mods).find(|folder| !folder.is_dir()) {
            return Err(format!("there is no folder {}", folder.display()).into());
        }
        if let Some(folder) = scripts {
            self.scripts.roots.insert(0, Rc::new(Folder::new(folder)));
        }
        // A host may name a folder that exists only once the first mod is installed.
        self.mods = mods.or(self.mods.take()).filter(|folder| !no_mods && folder.exists());
        Ok(())
    }

    /// Gives false if the command has findings.
    fn run(self, command: Command, out: &mut dyn Write) -> Result<bool, Failure> {
        match command {
            Command::Schema { diff: Some(old) } => return schema::diff(&self.registry, &old, out),
            Command::Schema { diff: None } => {
                writeln!(out, "{}", serde_json::to_string_pretty(&Schema::of(&self.registry))?)?;
            }
            Command::Stubs { dir } => stubs::write(&self, &dir, out)?,
            #[cfg(feature = "debug")]
            Command::Vscode { dir, port } => debug::write_vscode(&dir, port, out)?,
            Command::Check(options) => return check::run(&self, &options, out),
            Command::Test(options) => return test::run(self, &options, out),
            Command::Profile(options) => profile::run(self, &options, out)?,
            Command::Inspect { class } => {
                let (world, scripts) = live::start(self)?;
                inspect::write(&world, &scripts, &class, out)?;
            }
            Command::New { class, module } => starter::write(&self, &class, &module, out)?,
            Command::Run { file, seconds } => live::run_file(self, &file, seconds)?,
            #[cfg(feature = "save")]
            Command::Save(command) => return saves::run(self, command, out),
            Command::Repl { history } => return live::repl(self, history.as_deref(), out),
        }
        Ok(true)
    }
}

fn report(error: &dyn fmt::Display) {
    let style = clap::builder::styling::AnsiColor::Red.on_default().bold();
    _ = writeln!(anstream::stderr(), "{style}error{style:#}: {error}");
}

impl fmt::Debug for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cli").field("registry", &self.host.registry).finish_non_exhaustive()
    }
}
