//! The standard functions of the deterministic mode.
//!
//! They replace Lua's in the real globals before any script runs. The sandbox and the views build on
//! whatever they find there, so mods and stand-ins follow without knowing of the mode.

use std::rc::Rc;

use mlua::{Function, Table};
use overlua_reflect::Result;

use super::Sandbox;
use super::random::add_random;
use super::standard::CHUNK;
use crate::convert::{Converter, ValueStack};
use crate::time::Time;
use crate::vm::{self, OrError, Part, Vm};

/// What the Lua files of the mode share, between the two steps that install them.
pub(crate) struct Determinism {
    tools: Table,
}

impl Determinism {
    /// Replaces `tostring`, `string.format` and `table.sort`. This comes before `print` and the
    /// views take them.
    pub(crate) fn begin(vm: &Vm, globals: &Table) -> Result<Self> {
        let tools = vm.standard_tools()?;
        let call_number = vm::function(vm, |stack| stack.push_value(stack.vm().failures().call()))?;
        tools.raw_set("call_number", call_number).or_error()?;
        tools.raw_set("charge", vm.hook().charge_function(vm)?).or_error()?;
        tools.raw_set("globals", globals).or_error()?;
        let this = Self { tools };
        this.run(vm, include_str!("text.lua"))?;
        this.run(vm, include_str!("sort.lua"))?;
        Ok(this)
    }

    /// Gives the number of the host's call that is running. No save falls within one.
    pub(crate) fn call_number(&self) -> Result<Function> {
        self.tools.raw_get("call_number").or_error()
    }

    /// Replaces `next`, `pairs`, the clocks and the generator. This comes after Overlua's own Lua has
    /// taken the `next` with which it lists coroutines, which have no order.
    pub(crate) fn finish(
        self,
        converter: &Converter,
        time: &Rc<Time>,
        options: &Sandbox,
    ) -> Result<()> {
        let vm = converter.vm();
        let id_of = vm::function(converter, |stack| {
            let object = ValueStack::from(stack).object_at(1);
            stack.push_value(object.map(|object| object.id()))
        })?;
        let time = Rc::downgrade(time);
        let seconds = vm::function(vm, move |stack| {
            stack.push_value(time.upgrade().map_or(0.0, |time| time.game_seconds()))
        })?;
        self.tools.raw_set("id_of", id_of).or_error()?;
        self.tools.raw_set("seconds", seconds).or_error()?;
        self.run(vm, include_str!("order.lua"))?;
        self.run(vm, include_str!("clock.lua"))?;
        let lua = vm.lua();
        let Some(maths) = lua.globals().raw_get::<Option<Table>>("math").or_error()? else {
            return Ok(());
        };
        let fail = self.tools.raw_get("fail").or_error()?;
        add_random(&lua, CHUNK, &maths, fail, converter.scopes().host(), options.seed).or_error()
    }

    fn run(&self, vm: &Vm, text: &str) -> Result<()> {
        vm.lua().load(text).set_name(CHUNK).call(&self.tools).or_error()
    }
}
