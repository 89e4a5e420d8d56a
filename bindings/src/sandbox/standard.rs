//! What all scopes share of the sandbox: stand-ins, and the standard functions that know of them.
//!
//! This is installed before any script runs, and not with the first mod, since a library keeps the
//! standard functions in locals.

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Result, World};

use crate::calls::{Call, builtin};
use crate::convert::{Converter, ValueStack};
use crate::loader::Library;
use crate::scope::Scope;
use crate::vm::{self, OrError, Part};

/// The chunk name of the Lua that reads a stand-in on its caller's behalf.
pub(super) const CHUNK: &str = "=[overlua stand-ins]";

/// The results of the Lua files, for each scope's own Lua.
pub(crate) struct Standard {
    functions: Table,
    pub(super) stand_ins: Table,
    debug: Table,
    new_string_metatable: Function,
}

impl Standard {
    /// Replaces `next`, `error` and their kin in the real globals, and adds `debug`.
    pub(crate) fn install(converter: &Converter, globals: &Table) -> Result<Self> {
        let vm = converter.vm();
        let lua = vm.lua();
        let natives = vm.standard_tools()?;
        let views: Table = vm.fetch(converter.views().metatable())?;
        let is_object = vm::function(converter, |stack| {
            stack.push_bool(ValueStack::from(stack).object_at(1).is_some())
        })?;
        let find_reader = vm::function(converter, |stack| {
            let accounts = stack.part().scopes().accounts();
            let account = stack.find_any_frame(1, |frame| {
                let is_reading = frame.chunk == CHUNK.as_bytes() || frame.chunk == b"=[C]";
                (!is_reading).then(|| accounts.author(frame.chunk).flatten())
            });
            let scope = account.flatten().and_then(|account| account.scope());
            let confinement = scope.as_deref().and_then(Scope::confinement);
            confinement.map_or(Ok(()), |confined| stack.push_anchor(&confined.reader))
        })?;
        let registry = converter.scopes().stand_ins();
        let (originals, shared) = (registry.originals(vm)?, registry.shared(vm)?);
        let charge = vm.hook().charge_function(vm)?;
        let file = |text: &'static str| lua.load(text).set_name(CHUNK);
        let build = || {
            let functions: Table =
                file(include_str!("standard.lua")).call((globals, &natives, views))?;
            functions.raw_set("is_deterministic", converter.scopes().is_deterministic())?;
            let tools = lua.create_table()?;
            tools.raw_set("standard", &functions)?;
            tools.raw_set("is_object", is_object)?;
            tools.raw_set("find_reader", find_reader)?;
            tools.raw_set("originals", originals)?;
            tools.raw_set("shared", shared)?;
            let stand_ins: Table = file(include_str!("stand_ins.lua")).call(tools)?;
            let bind: Function = file(include_str!("methods.lua")).call(&stand_ins)?;
            stand_ins.raw_set("bind_for_host", bind)?;
            Ok(Self {
                debug: file(include_str!("debug.lua")).call((globals, &natives, charge))?,
                new_string_metatable: file(include_str!("string_operators.lua"))
                    .call((&functions, &stand_ins))?,
                functions,
                stand_ins,
            })
        };
        let standard: Self = mlua::Result::or_error(build())?;
        registry.set_hidden_metatable(standard.functions.raw_get("hidden").or_error()?);
        Ok(standard)
    }

    /// Hands the shared parts to one scope's Lua files.
    pub(super) fn lend(&self, tools: &Table) -> mlua::Result<()> {
        tools.raw_set("standard", &self.functions)?;
        tools.raw_set("stand_ins", &self.stand_ins)?;
        tools.raw_set("debug", &self.debug)?;
        tools.raw_set("new_string_metatable", &self.new_string_metatable)
    }

    /// Adds `overlua.Share`.
    pub(crate) fn add_share(library: &Library) {
        library.add("Share", |converter, _| builtin(converter, share).map(Value::Function));
    }
}

fn share(call: &Call<'_>, world: &mut World) -> Result<()> {
    let value = match call.get(0, world)? {
        Data::Table(_) => call.value(0)?,
        Data::Object(_) => return call.give_value(call.value(0)?),
        other => return Err(other.mismatch("a table", world).within("Share: the argument")),
    };
    let stand_ins = call.scopes().stand_ins();
    if stand_ins.originals(call.vm())?.raw_get::<bool>(&value).or_error()? {
        let message = "Share: this table is another scope's, and only that one can share it";
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    stand_ins.shared(call.vm())?.raw_set(&value, true).or_error()?;
    call.give_value(value)
}
