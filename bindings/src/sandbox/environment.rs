//! The globals of a mod, or of confined host scripts.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{FromLuaMulti, Function, Lua, Table, Value};
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use super::random::add_random;
use super::strings::metered_strings;
use super::{Meter, Printed, Sandbox, Sink, Standard, guard_libraries};
use crate::binding::Binder;
use crate::convert::ValueStack;
use crate::loader::{CONFINED_PATH, Loader};
use crate::scope::{Account, Confinement, Scope, library_chunk};
use crate::vm::{self, Anchor, OrError, Part, Sampler, backend, is_out_of_memory};

/// Pattern matching is charged in batches of this many steps.
const BATCH: u64 = 1024;

/// Makes the globals of scopes, and puts the limits in force for the first that is confined.
pub(crate) struct Environments {
    binder: Rc<Binder>,
    meter: Rc<Meter>,
    standard: Standard,
    sink: Sink,
    /// By the index of an account, the metatable of strings for code that has outlasted its scope.
    string_methods: Rc<RefCell<FxHashMap<usize, Anchor>>>,
    has_limits: Cell<bool>,
}

impl Environments {
    pub(crate) fn new(
        binder: &Rc<Binder>,
        loader: &Rc<Loader>,
        standard: Standard,
        options: Sandbox,
        sink: Option<Sink>,
    ) -> Self {
        Self {
            binder: binder.clone(),
            meter: Meter::new(binder, loader, options),
            standard,
            sink: sink.unwrap_or_else(|| Rc::new(|line: Printed<'_>| line.to_stdout())),
            string_methods: Rc::default(),
            has_limits: Cell::new(false),
        }
    }

    /// The result of `stand_ins.lua`.
    #[cfg(feature = "save")]
    pub(crate) fn stand_in_tools(&self) -> &Table {
        &self.standard.stand_ins
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Fills the empty globals of a mod, or of the host if its scripts are confined.
    pub(crate) fn init_globals(&self, scope: &Scope) -> Result<()> {
        let vm = self.binder.vm();
        let account = self.binder.scopes().accounts().of(scope);
        let globals = scope.globals();
        guard_libraries(vm, globals, Some(self.sink.clone()), scope.name().cloned())?;
        if self.meter.is_confined(&account) {
            self.start_limits()?;
            return vm.hook().unsampled(|| self.confine(scope, &account));
        }
        let lua = vm.lua();
        let fill = || {
            let tools = lua.create_table()?;
            tools.raw_set("env", globals)?;
            tools.raw_set("host", self.binder.scopes().host().globals())?;
            self.standard.lend(&tools)?;
            run::<()>(&lua, "=[overlua]", include_str!("trusted.lua"), &tools)?;
            run(&lua, "=[overlua]", include_str!("globals.lua"), &tools)
        };
        vm.hook().unsampled(fill).or_error()
    }

    /// Puts the limits in force, unless they are. Until then scripts pay nothing for them.
    fn start_limits(&self) -> Result<()> {
        if self.has_limits.get() {
            return Ok(());
        }
        let vm = self.binder.vm();
        let lua = vm.lua();
        self.binder.use_ffi(false)?;
        self.meter.limit_memory(&lua)?;
        vm.hook().start_sampling(vm, Rc::downgrade(&self.meter) as Weak<dyn Sampler>)?;
        let binder = Rc::downgrade(&self.binder);
        let fallbacks = self.string_methods.clone();
        vm::redirect_string_methods(vm, move |stack| {
            let account = binder.upgrade()?.scopes().accounts().calling(stack)?;
            let own = account.scope().and_then(|scope| Some(scope.confinement()?.strings.index()));
            own.or_else(|| Some(fallbacks.borrow().get(&account.index())?.index()))
        })?;
        self.has_limits.set(true);
        Ok(())
    }

    fn confine(&self, scope: &Scope, account: &Rc<Account>) -> Result<()> {
        let vm = self.binder.vm();
        let lua = vm.lua();
        let chunk = library_chunk(scope);
        let charge = vm.hook().charge_function(vm)?;
        let is_object = vm::function(self.binder.converter(), |stack| {
            stack.push_bool(ValueStack::from(stack).object_at(1).is_some())
        })?;
        let originals = self.binder.scopes().stand_ins().originals(vm)?;
        let build = || {
            let tools = lua.create_table()?;
            tools.raw_set("env", scope.globals())?;
            tools.raw_set("host", self.binder.scopes().host().globals())?;
            tools.raw_set("chunk_name", format!("@{}", scope.qualify("(load)")))?;
            tools.raw_set("path", CONFINED_PATH)?;
            tools.raw_set("originals", originals)?;
            tools.raw_set("jit_load", backend::traceable_load(&lua)?)?;
            tools.raw_set("newproxy", backend::new_proxy(&lua)?)?;
            tools.raw_set("charge", charge)?;
            tools.raw_set("is_object", is_object)?;
            tools.raw_set("must_stop", self.must_stop_function(&lua, account)?)?;
            tools.raw_set("patterns", self.patterns(&lua, &chunk)?)?;
            tools.raw_set("memory", self.meter.options().memory as f64)?;
            self.standard.lend(&tools)?;
            let (libraries, methods): (Table, Table) =
                run(&lua, &chunk, include_str!("metered.lua"), &tools)?;
            let maths = libraries.raw_get("math")?;
            let fail = tools.raw_get::<Table>("standard")?.raw_get("fail")?;
            add_random(&lua, &chunk, &maths, fail, scope, self.meter.options().seed)?;
            tools.raw_set("libraries", &libraries)?;
            let shared: Table = tools.raw_get("stand_ins")?;
            let bind: Function = run(&lua, &chunk, include_str!("methods.lua"), &shared)?;
            tools.raw_set("bind", bind)?;
            let (stand_in, reader): (Function, Table) =
                run(&lua, &chunk, include_str!("environment.lua"), &tools)?;
            run::<()>(&lua, &chunk, include_str!("globals.lua"), &tools)?;
            let fallback = lua.create_table_from([("__index", methods)])?;
            Ok((stand_in, reader.raw_get::<Table>("strings")?, reader, fallback))
        };
        let (stand_in, strings, reader, methods) = mlua::Result::or_error(build())?;
        scope.confine(Confinement {
            stand_in,
            strings: vm.anchor(strings)?,
            reader: vm.anchor(reader)?,
        });
        let methods = vm.anchor(methods)?;
        self.string_methods.borrow_mut().entry(account.index()).or_insert(methods);
        Ok(())
    }

    /// `must_stop(error)` says whether an error that the account's code has caught must go on.
    fn must_stop_function(&self, lua: &Lua, account: &Rc<Account>) -> mlua::Result<Function> {
        let binder = self.binder.clone();
        let meter = self.meter.clone();
        let account = account.clone();
        lua.create_function(move |_, error: Value| {
            let failures = binder.vm().failures();
            if is_out_of_memory(&error) && !failures.is_unwinding() {
                meter.stop_for_memory(&account, None);
            }
            Ok(meter.rethrow_stop(&account) || failures.is_unwinding())
        })
    }

    fn patterns(&self, lua: &Lua, chunk: &str) -> mlua::Result<Table> {
        let binder = self.binder.clone();
        let owed = Cell::new(0);
        let charge = move |steps| {
            owed.set(owed.get() + steps);
            if owed.get() >= BATCH && binder.vm().hook().charge_callback(binder.vm(), owed.take()) {
                return Err(mlua::Error::runtime("the script has passed a limit"));
            }
            Ok(())
        };
        metered_strings(lua, chunk, Rc::new(charge))
    }
}

fn run<R: FromLuaMulti>(lua: &Lua, chunk: &str, text: &str, tools: &Table) -> mlua::Result<R> {
    lua.load(text).set_name(chunk).call(tools)
}
