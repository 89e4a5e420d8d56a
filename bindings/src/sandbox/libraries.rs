//! Lua's standard library, as scripts get it.

use std::fmt;
use std::io::Write;
use std::rc::Rc;

use mlua::{Lua, Table, Value};
use overlua_reflect::Result;

use crate::vm::{self, OrError, Vm};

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

/// Guards the standard functions in `globals`, and sends its `print` to `sink`.
pub(crate) fn guard_libraries(
    vm: &Vm,
    globals: &Table,
    sink: Option<Sink>,
    mod_name: Option<Rc<str>>,
) -> Result<()> {
    // If the error is a panic from one of `mlua`'s callbacks, taking it as a value resumes it.
    let resume_panic = vm.lua().create_function(|_: &Lua, _: Value| Ok(())).or_error()?;
    // The next two also serve a finalizer that runs while Lua closes, as `mlua`'s callbacks do not.
    let state = vm::function(vm, |stack| {
        stack.push_bool(stack.vm().failures().is_unwinding())?;
        stack.push_bool(stack.vm().try_lua().is_some())
    })?;
    let write = sink.map(|sink| {
        vm::function(vm, move |stack| {
            let text = stack.text(1).unwrap_or_default();
            sink(Printed { text: &text, mod_name: mod_name.as_deref() });
            Ok(())
        })
    });
    let fail: Value = vm.standard_tools()?.raw_get("fail").or_error()?;
    vm.run_own(
        include_str!("libraries.lua"),
        (globals, resume_panic, state, write.transpose()?, fail),
    )
}
