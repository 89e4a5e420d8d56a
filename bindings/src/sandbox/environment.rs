//! The globals of a mod, or of confined host scripts.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{FromLuaMulti, Function, Lua, Table, Value};
use overlua_reflect::Result;

use super::meter::{Account, LIBRARY_CHUNK};
use super::strings::{check_open, metered_strings};
use super::tail_calls::compile_traceable;
use crate::modules::Scope;
use crate::runtime::backend::{IS_JIT, new_proxy};
use crate::runtime::{OUT_OF_MEMORY, OrError, Printed, Runtime};

/// Pattern matching is charged in batches of this many steps.
const BATCH: u64 = 1024;

impl Runtime {
    /// Fills the empty globals of a mod, or of the host if its scripts are confined.
    pub(crate) fn furnish(&self, scope: &Rc<Scope>) -> Result<()> {
        self.meter.admit(scope);
        let prefix = scope.qualify("");
        self.meter.strikes.borrow_mut().retain(|layer, _| !layer.starts_with(&prefix));
        let sink = self.meter.policy.sink.clone();
        let sink = sink.unwrap_or_else(|| Rc::new(|line: Printed<'_>| line.to_stdout()));
        self.guard_libraries(&scope.globals, Some(sink), scope.name.clone())?;
        let account = self.meter.account_for(scope);
        if account.confined {
            self.arm()?;
            return self.meter.unmetered(|| self.confine(scope, &account));
        }
        let (inherit, host) = (self.table()?, &self.modules.host.globals);
        let fill = || {
            inherit.raw_set("__index", host)?;
            scope.globals.raw_set("_G", &scope.globals)?;
            scope.globals.raw_set("require", host.raw_get::<Value>("require")?)?;
            scope.globals.set_metatable(Some(inherit))
        };
        fill().or_error()
    }

    fn confine(&self, scope: &Scope, account: &Rc<Account>) -> Result<()> {
        let lua = self.lua();
        // Under this name the library's frames count as the scope's, even after a tail call.
        let chunk = format!("{LIBRARY_CHUNK}{}]", scope.name.as_deref().unwrap_or("host"));
        let (charge, is_object) = (self.charge_function()?, self.is_object_function()?);
        let originals = self.originals()?;
        let build = || {
            let tools = lua.create_table()?;
            tools.raw_set("env", &scope.globals)?;
            tools.raw_set("host", &self.modules.host.globals)?;
            tools.raw_set("chunk_name", format!("@{}", scope.qualify("(load)")))?;
            tools.raw_set("originals", originals)?;
            tools.raw_set("jit_load", IS_JIT.then(|| jit_load(&lua)).transpose()?)?;
            tools.raw_set("newproxy", new_proxy(&lua)?)?;
            tools.raw_set("charge", charge)?;
            tools.raw_set("is_object", is_object)?;
            tools.raw_set("must_stop", self.must_stop_function(&lua, account)?)?;
            tools.raw_set("patterns", self.patterns(&lua, &chunk)?)?;
            let name = scope.name.as_deref().unwrap_or_default();
            tools.raw_set("draw", generator(&lua, self.meter.policy.sandbox.seed, name)?)?;
            let (libraries, methods): (Table, Table) =
                run(&lua, &chunk, include_str!("metered.lua"), &tools)?;
            tools.raw_set("libraries", &libraries)?;
            tools
                .raw_set("views", run::<Table>(&lua, &chunk, include_str!("views.lua"), &tools)?)?;
            let view: Function = run(&lua, &chunk, include_str!("environment.lua"), &tools)?;
            Ok((view, libraries.raw_get::<Table>("string")?, methods))
        };
        let (view, strings, methods) = mlua::Result::or_error(build())?;
        _ = scope.view.set(view);
        _ = scope.strings.set(self.anchor(strings)?);
        _ = account.strings.set(self.anchor(methods)?);
        Ok(())
    }

    /// `must_stop(error)` says whether an error that the account's code has caught must go on.
    fn must_stop_function(&self, lua: &Lua, account: &Rc<Account>) -> mlua::Result<Function> {
        let (runtime, account) = (self.weak(), Rc::downgrade(account));
        lua.create_function(move |lua, error: Value| {
            check_open(lua)?;
            let Some((runtime, account)) = runtime.upgrade().zip(account.upgrade()) else {
                return Ok(true);
            };
            if error.as_string().is_some_and(|text| *text == OUT_OF_MEMORY)
                && !runtime.is_unwinding()
            {
                runtime.meter.stop_for_memory(&account, None);
            }
            Ok(runtime.meter.insist(&account) || runtime.is_unwinding())
        })
    }

    fn patterns(&self, lua: &Lua, chunk: &str) -> mlua::Result<Table> {
        let (runtime, owed) = (self.weak(), Cell::new(0));
        let charge = move |steps| {
            owed.set(owed.get() + steps);
            let is_due = owed.get() >= BATCH;
            match runtime
                .upgrade()
                .filter(|_| is_due)
                .is_some_and(|r| r.charge_callback(owed.take()))
            {
                true => Err(mlua::Error::runtime("the script has passed a limit")),
                false => Ok(()),
            }
        };
        metered_strings(lua, chunk, Rc::new(charge))
    }
}

fn run<R: FromLuaMulti>(lua: &Lua, chunk: &str, text: &str, tools: &Table) -> mlua::Result<R> {
    lua.load(text).set_name(chunk).call(tools)
}

/// What stands for `load` on LuaJIT, whose own takes any environment but a table for the real one.
fn jit_load(lua: &Lua) -> mlua::Result<Function> {
    lua.create_function(|lua, (text, name, _, env): (mlua::LuaString, String, Value, Value)| {
        check_open(lua)?;
        let env = env.as_table().cloned().map_or_else(|| lua.create_table(), Ok)?;
        match compile_traceable(lua, &name, &text.as_bytes(), env) {
            Err(mlua::Error::SyntaxError { message, .. }) => Ok((None, Some(message))),
            other => Ok((Some(other?), None)),
        }
    })
}

/// `draw(seed)` gives 64 random bits as an integer and as a fraction, after seeding if asked to.
///
/// This is SplitMix64. Replays depend on its numbers, so they must be the same in every version.
fn generator(lua: &Lua, seed: u64, name: &str) -> mlua::Result<Function> {
    fn mix(state: u64) -> u64 {
        let bits = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }
    let state = Cell::new(name.bytes().fold(mix(seed), |state, byte| mix(state ^ u64::from(byte))));
    lua.create_function(move |_, seed: Option<f64>| {
        let start = seed.map_or(state.get(), |seed| mix(seed.to_bits()));
        state.set(start.wrapping_add(0x9e37_79b9_7f4a_7c15));
        let bits = mix(state.get());
        Ok((bits as i64, (bits >> 11) as f64 / (1_u64 << 53) as f64))
    })
}
