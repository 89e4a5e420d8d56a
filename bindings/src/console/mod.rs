//! Lua entered line by line, for a terminal or an in-game console.
#![forbid(unsafe_code)]

mod complete;

use mlua::Function;
use overlua_reflect::__private::{Cause, ErrorExt};
use overlua_reflect::{Result, World};

pub use complete::Completions;

use crate::Scripts;
use crate::convert::show::show;

/// Evaluates lines of Lua against a live world, with the globals of the host's scripts.
///
/// It is not sandboxed. A `local` lasts for one entry, so keep values in globals.
///
/// ```
/// use overlua::{Console, prelude::*};
///
/// let mut world = World::new(Registry::new());
/// let mut console = Console::new(&Scripts::builder().attach(&mut world)?);
/// assert_eq!(console.enter(&mut world, "{ 1 + 1,")?, None);
/// assert_eq!(console.enter(&mut world, "ok = true }")?.unwrap(), "{ 2, ok = true }");
/// assert_eq!(console.complete(&mut world, "Spa").names(), ["Spawn"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Console {
    scripts: Scripts,
    /// The lines of an entry that is not complete yet.
    pending: String,
    width: usize,
}

impl Console {
    /// A console for the world that `scripts` is attached to.
    pub fn new(scripts: &Scripts) -> Self {
        Self { scripts: scripts.clone(), pending: String::new(), width: 80 }
    }

    /// Sets the width past which a value is spread over several lines. The default is 80.
    #[must_use]
    pub fn width(mut self, columns: usize) -> Self {
        self.width = columns;
        self
    }

    /// Takes one line, and gives `None` if the entry needs more. Otherwise it runs the entry, as
    /// an expression if it is one, and gives its values as text, which is empty if it has none.
    ///
    /// # Errors
    /// The entry has a syntax error, or fails. The next line starts a new one.
    pub fn enter(&mut self, world: &mut World, line: &str) -> Result<Option<String>> {
        self.scripts.vm().check(world)?;
        let entry = std::mem::take(&mut self.pending) + line;
        let Some(function) = self.compile(&entry)? else {
            self.pending = entry + "\n";
            return Ok(None);
        };
        let values = self.scripts.converter().call(world, &function, ())?;
        let shown =
            values.iter().map(|value| show(self.scripts.converter(), world, value, self.width));
        Ok(Some(shown.collect::<Result<Vec<_>>>()?.join(", ")))
    }

    /// Whether an entry waits for more lines.
    pub fn is_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Drops the lines of a pending entry.
    pub fn cancel(&mut self) {
        self.pending.clear();
    }

    /// The names that can finish the text before the cursor, such as `boss.target:ta`. The names
    /// on the way are read, but no function in the text is called.
    pub fn complete(&self, world: &mut World, before_cursor: &str) -> Completions {
        complete::complete(&self.scripts, world, before_cursor)
    }

    /// `None` if the text stops in the middle of an expression or a statement.
    fn compile(&self, entry: &str) -> Result<Option<Function>> {
        let compile = |text: &str| self.scripts.compile("=console", text.as_bytes());
        let (as_expression, as_statement) = match compile(&format!("return {entry}")) {
            Ok(function) => {
                // On LuaJIT an error in a tail call has no line, so the values pass through a call.
                let passed = compile(&format!("return (function(...) return ... end)({entry}\n)"));
                return Ok(Some(passed.unwrap_or(function)));
            }
            Err(as_expression) => match compile(entry) {
                Ok(function) => return Ok(Some(function)),
                Err(as_statement) => (as_expression, as_statement),
            },
        };
        let is_cut_short = [&as_expression, &as_statement]
            .iter()
            .any(|error| error.is_caused_by(Cause::IncompleteInput));
        if is_cut_short { Ok(None) } else { Err(as_statement) }
    }
}
