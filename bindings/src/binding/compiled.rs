//! The metamethods of objects as LuaJIT can compile them. Other backends use the C functions alone.

use std::cell::OnceCell;

use mlua::{Function, Table, Value};
use overlua_reflect::Result;

use crate::vm::backend::IS_JIT;
use crate::vm::{OrError, Vm};

/// The two functions of `compiled.lua`.
#[derive(Default)]
pub(super) struct Compiled(OnceCell<(Function, Function)>);

impl Compiled {
    /// Comes before any script, which might replace the standard functions.
    pub(super) fn install(&self, vm: &Vm) -> Result<()> {
        if IS_JIT {
            _ = self.0.set(vm.run_own(include_str!("compiled.lua"), ())?);
        }
        Ok(())
    }

    /// The `__index` for a C function that has `members` as its table.
    pub(super) fn reader(&self, members: Table, index: Function) -> Result<Function> {
        let Some((reader, _)) = self.0.get() else { return Ok(index) };
        reader.call((members, index)).or_error()
    }

    /// The `__newindex` for a C function that has `known` as its table.
    pub(super) fn writer(&self, known: Table, field: Value, assign: Function) -> Result<Function> {
        let Some((_, writer)) = self.0.get() else { return Ok(assign) };
        writer.call((known, field, assign)).or_error()
    }
}
