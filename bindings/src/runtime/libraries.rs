//! Lua's standard library, as scripts get it.

use std::fmt;
use std::io::Write;
use std::rc::Rc;

use mlua::{BString, FromLuaMulti, IntoLuaMulti, Lua, LuaOptions, StdLib, Table, Value};
use once_cell::unsync::OnceCell;
use overlua_reflect::Result;

use super::{Anchor, OrError, Runtime};

/// One line that a script has printed. It displays as the default sink shows it.
#[derive(Clone, Copy, Debug)]
pub struct Printed<'a> {
    text: &'a str,
    mod_name: Option<&'a str>,
}

impl<'a> Printed<'a> {
    /// The arguments of `print`, joined by tabs.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The mod that printed it, or `None` for the host's scripts.
    pub fn mod_name(&self) -> Option<&'a str> {
        self.mod_name
    }

    /// The default sink. A closed standard output is not the script's failure.
    pub(crate) fn to_stdout(self) {
        _ = writeln!(std::io::stdout(), "{self}");
    }
}

impl fmt::Display for Printed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mod_name {
            Some(name) => write!(f, "[{name}] {}", self.text),
            None => f.write_str(self.text),
        }
    }
}

/// Where `print` goes.
pub(crate) type Sink = Rc<dyn Fn(Printed<'_>)>;

/// A Lua state with the safe standard libraries, in which only the roots provide modules.
pub(crate) fn new_lua() -> Result<Lua> {
    // Without `catch_rust_panics`, `mlua` would put in a `pcall` that nothing can yield across.
    let lua = Lua::new_with(StdLib::ALL_SAFE, LuaOptions::new()).or_error()?;
    let package: Table = lua.globals().raw_get("package").or_error()?;
    for name in ["searchers", "loaders"] {
        if let Value::Table(searchers) = package.raw_get(name).or_error()? {
            // The first one looks in `package.preload`. The others read files, bytecode too.
            let files = 2..=searchers.raw_len();
            files.rev().try_for_each(|index| searchers.raw_set(index, Value::Nil)).or_error()?;
        }
    }
    super::backend::withhold_raw_memory(&lua, &package).or_error()?;
    Ok(lua)
}

impl Runtime {
    /// Runs one of Overlua's own Lua files, which calls no script.
    pub(crate) fn run_own<R: FromLuaMulti>(
        &self,
        text: &str,
        arguments: impl IntoLuaMulti,
    ) -> Result<R> {
        self.lua().load(text).set_name("=[overlua]").call(arguments).or_error()
    }

    /// The table in `cell`, which the first call makes with `mode` as its `__mode`.
    pub(crate) fn weak_table(&self, cell: &OnceCell<Anchor>, mode: &str) -> Result<Table> {
        self.fetch(cell.get_or_try_init(|| self.new_weak_table(mode))?)
    }

    /// An empty table whose `__mode` is `mode`.
    pub(crate) fn new_weak_table(&self, mode: &str) -> Result<Anchor> {
        let (table, weak) = (self.table()?, self.table()?);
        weak.raw_set("__mode", mode).or_error()?;
        table.set_metatable(Some(weak)).or_error()?;
        self.anchor(table)
    }

    /// Guards the standard functions in `globals`, and sends its `print` to `sink`.
    pub(crate) fn guard_libraries(
        &self,
        globals: &Table,
        sink: Option<Sink>,
        mod_name: Option<Rc<str>>,
    ) -> Result<()> {
        let (lua, runtime) = (self.lua(), self.weak());
        // If the error is a panic from one of `mlua`'s callbacks, taking it as a value resumes it.
        let unwinding =
            move |_: &Lua, _: Value| Ok(runtime.upgrade().is_some_and(|r| r.is_unwinding()));
        let write = sink.map(|sink| {
            // A finalizer may print while Lua closes, when reading a `LuaString` would panic.
            lua.create_function(move |_, text: BString| {
                let text = String::from_utf8_lossy(&text);
                sink(Printed { text: &text, mod_name: mod_name.as_deref() });
                Ok(())
            })
        });
        let (unwinding, write) =
            (lua.create_function(unwinding).or_error()?, write.transpose().or_error()?);
        self.run_own(include_str!("libraries.lua"), (globals, unwinding, write))
    }
}
