//! The command line's grammar. The doc comments are its help.

use std::path::PathBuf;
use std::time::Duration;

/// Tools for this program's Lua scripts and mods
#[derive(clap::Parser)]
#[command(subcommand_required = true, arg_required_else_help = true)]
pub(super) struct Options {
    /// Look for modules in DIR before the program's own folders
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub(super) scripts: Option<PathBuf>,
    /// Take the mods from DIR
    #[arg(long, global = true, value_name = "DIR", display_order = 101)]
    pub(super) mods: Option<PathBuf>,
    /// Leave the mods out
    #[arg(long, global = true, conflicts_with = "mods", display_order = 102)]
    pub(super) no_mods: bool,
    /// Wait for a debugger on PORT before any script runs. It needs the token in
    /// OVERLUA_DEBUG_TOKEN, if that is set
    #[cfg(feature = "debug")]
    #[arg(long, global = true, value_name = "PORT", display_order = 103)]
    pub(super) debug: Option<u16>,
    /// Start at once, and let the debugger attach later
    #[cfg(feature = "debug")]
    #[arg(long, global = true, requires = "debug", display_order = 104)]
    pub(super) no_wait: bool,
}

#[derive(clap::Parser)]
pub(super) enum Command {
    /// Print everything that scripts can reach, as JSON
    Schema {
        /// List what would break scripts that were written for this earlier schema
        #[arg(long, value_name = "OLD.json")]
        diff: Option<PathBuf>,
    },
    /// Write definitions and a .luarc.json for the Lua Language Server
    Stubs {
        /// Where to write them, such as the scripts' folder
        dir: PathBuf,
    },
    /// Write what VS Code needs to attach to --debug. It never overwrites a file
    #[cfg(feature = "debug")]
    Vscode {
        /// The folder that VS Code opens
        dir: PathBuf,
        /// The port that is given to --debug
        #[arg(long, default_value = "8172", value_parser = clap::value_parser!(u16).range(1..))]
        port: u16,
    },
    /// Find mistakes in scripts and mods, without running them
    Check(CheckOptions),
    /// Run the *_test.lua files of the scripts and mods, each case in a fresh world
    Test(TestOptions),
    /// Show a class's members, and the layers on each function
    Inspect {
        /// The name of a class
        class: String,
    },
    /// Write a typed starter module. It never overwrites a file
    New {
        /// The class that the module is for
        class: String,
        /// The module's name, such as ai.coward
        module: String,
    },
    /// Run a Lua file against a live world
    Run {
        /// The file to run
        file: PathBuf,
        /// Then let this much game time pass, for timers and tasks
        #[arg(long, default_value = "0", value_parser = seconds)]
        seconds: Duration,
    },
    /// Show which mods, functions and lines take the time
    Profile(ProfileOptions),
    /// Enter Lua against a live world
    Repl {
        /// Keep the history in FILE between sessions
        #[arg(long, value_name = "FILE")]
        history: Option<PathBuf>,
    },
    /// Show a saved game, or test that the scripts survive a save
    #[cfg(feature = "save")]
    #[command(subcommand)]
    Save(SaveCommand),
}

#[cfg(feature = "save")]
#[derive(clap::Subcommand)]
pub(super) enum SaveCommand {
    /// Print a save as JSON
    Dump {
        /// The save
        file: PathBuf,
    },
    /// Save a game, load it into a second world, and find where the two differ as time passes
    Verify {
        /// A Lua file to run before the save, which sets the game going
        file: Option<PathBuf>,
        /// The game time to let pass before the save, and again after it
        #[arg(long, default_value = "5", value_parser = seconds)]
        seconds: Duration,
    },
}

#[derive(clap::Args)]
pub(super) struct CheckOptions {
    /// Report only on these files and folders
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Exit with 0 if all findings are warnings
    #[arg(long)]
    pub(super) allow_warnings: bool,
}

#[derive(clap::Args)]
pub(super) struct TestOptions {
    /// Run only the tests in these files and folders
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// Run only the cases with TEXT in their names
    #[arg(long, value_name = "TEXT")]
    pub(super) filter: Option<String>,
    /// Load every mod, and not only the test's own with its dependencies
    #[arg(long)]
    pub(super) all_mods: bool,
    /// Print the results as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Fail a case that still waits after this much game time
    #[arg(long, default_value = "600", value_name = "SECONDS", value_parser = seconds)]
    pub(super) game_timeout: Duration,
    /// Fail a case that takes more real time than this
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = seconds)]
    pub(super) timeout: Duration,
}

#[derive(clap::Args)]
pub(super) struct ProfileOptions {
    /// A Lua file to run first, which sets the game going
    pub(super) file: Option<PathBuf>,
    /// Then let this much game time pass, for timers and tasks
    #[arg(long, default_value = "10", value_parser = seconds)]
    pub(super) seconds: Duration,
    /// Also count calls and memory, which is many times slower
    #[arg(long)]
    pub(super) detailed: bool,
    /// Show up to this many rows in each table
    #[arg(long, default_value = "15")]
    pub(super) rows: u16,
    /// Write folded stacks to FILE, for a flame graph
    #[arg(long, value_name = "FILE")]
    pub(super) folded: Option<PathBuf>,
    /// Write a Chrome trace to FILE
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "it must be a number, zero or more".into())
}
