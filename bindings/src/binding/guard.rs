//! Carrying on after an override has failed.
//!
//! If a scope's failures go to a handler, each of its overrides is wrapped in a guard from
//! `guard.lua`, for Rust and Lua callers alike. Its `Super` and `Overridden` then record their
//! outcome. After a failure the guard gives the caller that outcome, or if there is none calls the
//! next layer. So no body runs twice. Other scopes get a guard only on plain functions, whose callers
//! cannot take a failure.

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{FromLuaMulti, Function, IntoLuaMulti, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, ErrorFault, Fault, Frame, Type, Values};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, Result, World};
use rustc_hash::FxHashMap;

use super::handler::{Changed, bad_result, place_of};
use super::{Binder, Module, links};
use crate::calls::{Call, changes_in_place, no_receiver, write_in_place};
use crate::convert::StackValues;
use crate::scope::unloaded;
use crate::vm::{
    Anchor, GUARD_CHUNK, OrError, Part, Raised, Vm, is_out_of_memory, message_handler,
};

/// The functions of `guard.lua`.
#[derive(Default)]
pub(super) struct Guards(OnceCell<Table>);

impl Guards {
    /// Comes before `xpcall` is wrapped.
    pub(super) fn install(&self, vm: &Vm) -> Result<()> {
        let lua = vm.lua();
        let chunk = lua.load(include_str!("guard.lua")).set_name(GUARD_CHUNK);
        _ = self.0.set(chunk.call((lua.globals(), message_handler(vm)?)).or_error()?);
        Ok(())
    }

    pub(super) fn make<R: FromLuaMulti>(
        &self,
        name: &str,
        arguments: impl IntoLuaMulti,
    ) -> Result<R> {
        let makers = self.0.get().expect("`install` runs before any script");
        makers.raw_get::<Function>(name).and_then(|make| make.call(arguments)).or_error()
    }

    /// A Lua function that passes most results that fit `function` without a call into Rust.
    /// `trusts_text` has it pass any string, though Rust takes only UTF-8.
    pub(super) fn quick_test(
        &self,
        function: &FunctionInfo,
        trusts_text: bool,
    ) -> Result<Function> {
        let test = match function.results() {
            _ if function.writes_back() => ("", 0.0, 0.0, false),
            [] => ("none", 0.0, 0.0, false),
            [Type::Bool] => ("boolean", 0.0, 0.0, false),
            [Type::String] if trusts_text => ("string", 0.0, 0.0, false),
            [Type::Float(_)] => ("number", f32::MIN.into(), f32::MAX.into(), false),
            [Type::Int("i32" | "i64" | "isize")] => {
                ("number", i32::MIN.into(), i32::MAX.into(), true)
            }
            [Type::Int("u32" | "u64" | "usize")] => ("number", 0.0, u32::MAX.into(), true),
            _ => ("", 0.0_f64, 0.0_f64, false),
        };
        self.make("quick_test", test)
    }
}

/// The wrappers of one module's overrides, by the declaring class and the function's index. Each is
/// made once for a body, so that scripts always see the same function.
#[derive(Default)]
pub(super) struct Wrappers(RefCell<FxHashMap<(usize, usize), Wrapper>>);

struct Wrapper {
    body: Weak<Anchor>,
    wrapped: Rc<Anchor>,
}

impl Wrappers {
    pub(super) fn get_or_make(
        &self,
        vm: &Vm,
        function: &FunctionInfo,
        body: &Rc<Anchor>,
        wrap: impl FnOnce(Function) -> Result<Function>,
    ) -> Result<Rc<Anchor>> {
        let key = (function.declaring_index(), function.index());
        let current = Rc::downgrade(body);
        if let Some(known) = self.0.borrow().get(&key).filter(|known| known.body.ptr_eq(&current)) {
            return Ok(known.wrapped.clone());
        }
        let wrapped = Rc::new(vm.anchor(wrap(vm.fetch(body)?)?)?);
        let _old =
            self.0.borrow_mut().insert(key, Wrapper { body: current, wrapped: wrapped.clone() });
        Ok(wrapped)
    }
}

/// What pairs a guard with the `Super` and `Overridden` that its body calls.
fn key(binder: &Binder, module: &Module, name: &str) -> String {
    if module.carries_on(binder) {
        return format!("{}:{name}", module.script().owner().unwrap_or_default());
    }
    // Of such a scope only overrides of plain functions have guards, which no other call must reach.
    format!("{}.{name}", module.id())
}

/// Whether the module's override of this name can have a guard. That of a plain function always has.
pub(super) fn may_guard(binder: &Binder, module: &Module, name: &str) -> bool {
    let mut groups = binder.registry().classes().filter(|class| class.is_group());
    module.carries_on(binder) || groups.any(|group| group.find_function(name).is_some())
}

/// Has a function of a module's `Super` or `Overridden` record its outcome for the running guard.
pub(super) fn recording(
    binder: &Binder,
    module: &Module,
    name: &str,
    target: Function,
) -> Result<Function> {
    binder.guards.make("recording", (target, key(binder, module, name)))
}

/// The guard around `body`, which is the module's override of `function`.
pub(super) fn guarded(
    binder: &Binder,
    module: &Rc<Module>,
    function: &FunctionInfo,
    body: Function,
) -> Result<Function> {
    type Method = fn(&Guard, &Binder, &Call<'_>, &mut World) -> Result<()>;
    let guard = Rc::new(Guard { module: Rc::downgrade(module), function: function.clone() });
    let mut methods: Vec<(&str, Method)> = vec![
        ("judge", Guard::judge),
        ("explain", Guard::explain),
        ("raise", Guard::raise),
        ("is_stopped", Guard::is_stopped),
    ];
    if function.params().iter().any(changes_in_place) {
        methods.extend([("save", Guard::save as Method), ("restore", Guard::restore)]);
    }
    let table = binder.vm().table()?;
    for (name, method) in methods {
        let guard = guard.clone();
        let method = binder.builtin(move |binder, call, world| method(&guard, binder, call, world));
        table.raw_set(name, method?).or_error()?;
    }
    table.raw_set("key", key(binder, module, function.name())).or_error()?;
    table.raw_set("has_receiver", function.has_receiver()).or_error()?;
    table.raw_set("below", links::function_below(binder, module, function.name())?).or_error()?;
    binder.guards.make("guarded", (body, table, binder.guards.quick_test(function, false)?))
}

/// The Rust side of one override's guard.
struct Guard {
    module: Weak<Module>,
    function: FunctionInfo,
}

/// The error of a call of `Super`, as a record holds it.
struct Failure(Error);

impl Guard {
    fn module(&self) -> Result<Rc<Module>> {
        self.module.upgrade().ok_or_else(unloaded)
    }

    /// `judge(record, is_nested, ok, ...)` takes the outcome of the body. It gives true if the
    /// results fit, and false if a failure has been reported. It raises one that must go on.
    fn judge(&self, binder: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let module = self.module()?;
        let scopes = binder.scopes();
        let is_nested: bool = call.read(1, world)?;
        let error = if call.read(2, world)? {
            match self.check_results(call, world) {
                Ok(()) => return call.give(world, true),
                Err(error) => bad_result(binder, &module, &self.function, error),
            }
        } else {
            let failures = binder.vm().failures();
            let problem = call.value(3)?;
            let raised = match failures.take_stop() {
                _ if failures.is_unwinding() => return Err(interrupted()),
                Some(stop) => Raised::Stop(stop),
                None if is_out_of_memory(&problem) => Raised::OutOfMemory,
                None => failures.caught(binder.vm(), problem),
            };
            scopes.blame().explain_caught(scopes, raised, module.script())
        };
        if self.function.plain().is_some_and(|plain| plain.can_return(world, &error)) {
            return Err(error.with_fault(Fault::Nobody));
        }
        if !error.is_stop() {
            self.check_arguments(call, world)?;
        }
        let is_runaway = error.is_stop() || error.kind() == ErrorKind::Recursion;
        let error = scopes.blame().charge(scopes, error, module.script().into());
        if is_runaway && is_nested || scopes.blame().must_pass_on(scopes, &error) {
            if error.is_stop() {
                binder.vm().failures().stop(error.clone());
            }
            return Err(error);
        }
        scopes.blame().report(scopes, world, self.placed(binder, &module, error));
        call.give(world, false)
    }

    /// Gives a failure of the override's own its layer and a place, if it has none. A tail call, as in
    /// `return M.Super.f(…)`, leaves no line of the override on the stack.
    fn placed(&self, binder: &Binder, module: &Module, error: Error) -> Error {
        let is_own = |name: &str| name == module.name();
        if !matches!(error.fault(), Fault::Script { module: Some(name), .. } if is_own(name)) {
            return error;
        }
        let error = error.replace_layer(module.name());
        if error.place().is_some() {
            return error;
        }
        let place = place_of(binder, module, self.function.name());
        error.note(format_args!(" ({place})")).showing_place(&place)
    }

    /// Checks the values from position 3 on, as the results for the record at position 0.
    fn check_results(&self, call: &Call<'_>, world: &mut World) -> Result<()> {
        let results = call.skip(3);
        if !self.function.writes_back() {
            return self.function.check_results(&results, world);
        }
        let _mark = call.stack().mark();
        let lent = self.arguments(call, 0)?;
        let changed = Changed { results: &results, lent, function: &self.function };
        let reply =
            |world: &mut World, typed: &mut dyn Frame| typed.reply(world, &results, &changed);
        self.function.with_typed_arguments(world, &lent, reply)?
    }

    /// Fails if the arguments in the list at position 0 never fitted, which is their caller's fault.
    /// A value that is changed in place, and an object that has died, may have fitted at first.
    fn check_arguments(&self, call: &Call<'_>, world: &mut World) -> Result<()> {
        let _mark = call.stack().mark();
        let function = &self.function;
        let all = unpack(call, 0)?;
        match all.get(0, world)? {
            Data::Object(_) => {}
            _ if !function.has_receiver() => {}
            other => return Err(no_receiver(&function.to_string(), function.name(), other, world)),
        }
        let saved = call.value(0)?.as_table().map(|record| record.raw_get::<Table>("saved"));
        if saved.and_then(Result::ok).is_some_and(|saved| length(&saved) > 0) {
            return Ok(());
        }
        match function.with_typed_arguments(world, &self.parameters(all), |_, _| ()) {
            Err(error) if error.kind() == ErrorKind::Conversion => Err(error),
            _ => Ok(()),
        }
    }

    /// `explain(arguments, problem)` takes the error of a call of `Super`. It gives that as a
    /// [`Failure`]; or nil and true if the call has been refused; or nothing if Lua is unwinding.
    fn explain(&self, binder: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let vm = binder.vm();
        if vm.failures().is_unwinding() {
            return Ok(());
        }
        let scopes = binder.scopes();
        let error = scopes.blame().explain(scopes, vm.failures().caught(vm, call.value(1)?));
        let is_undecided = *error.fault() == Fault::Unknown;
        if is_undecided
            && (error.kind() == ErrorKind::Recursion || self.check_arguments(call, world).is_err())
        {
            call.give_value(Value::Nil)?;
            return call.give(world, true);
        }
        let module = self.module()?;
        let is_own = |layer| scopes.blame().is_layer_of(scopes, layer, module.script().owner());
        // An error that names no layer below would otherwise count against this one.
        let error = match is_undecided && error.layer().is_none_or(is_own) {
            true => error.with_fault(Fault::Nobody),
            false => scopes.blame().assign(scopes, error),
        };
        call.give_value(vm.lua().create_any_userdata(Failure(error)).or_error()?)
    }

    /// `raise(failure)` raises what `explain` has given, or with nil the error for a call of
    /// `Super` that has no outcome.
    fn raise(&self, _: &Binder, call: &Call<'_>, _: &mut World) -> Result<()> {
        let failure = call.value(0)?;
        let failure = failure.as_userdata().and_then(|data| data.borrow::<Failure>().ok());
        Err(failure.map_or_else(
            || interrupted().context(&self.function).with_fault(Fault::Nobody),
            |failure| failure.0.clone(),
        ))
    }

    /// `is_stopped()` says whether a limit has stopped the mod earlier in the host's call. Its
    /// override is then skipped, and that is reported.
    fn is_stopped(&self, binder: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let scopes = binder.scopes();
        let stop = scopes.blame().earlier_stop(scopes, self.module()?.script().owner());
        let is_stopped = stop.map(|stop| scopes.blame().report(scopes, world, stop)).is_some();
        call.give(world, is_stopped)
    }

    /// `save(arguments)` gives a copy of each that is changed in place, at its parameter's position.
    /// It gives nothing if they do not fit.
    fn save(&self, _: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let copy = |world: &mut World, typed: &mut dyn Frame| {
            let params = self.function.params().iter().enumerate();
            let copies = params.map(|(index, param)| match changes_in_place(param) {
                true => call.converter().to_lua(world, typed.get(index, world)?),
                false => Ok(Value::Nil),
            });
            copies.collect::<Result<Vec<_>>>()
        };
        let mark = call.stack().mark();
        let copies = self.function.with_typed_arguments(world, &self.arguments(call, 0)?, copy);
        drop(mark);
        copies.unwrap_or(Ok(Vec::new()))?.into_iter().try_for_each(|copy| call.give_value(copy))
    }

    /// `restore(arguments, saved)` puts what `save` has given into the arguments.
    fn restore(&self, _: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let _mark = call.stack().mark();
        let arguments = self.arguments(call, 0)?;
        match unpack(call, 1)? {
            saved if saved.count() == 0 => Ok(()),
            saved => write_in_place(&arguments, &self.function, &saved, world),
        }
    }

    /// Pushes the list at `position`, and gives the values after the receiver.
    fn arguments<'a>(&self, call: &Call<'a>, position: usize) -> Result<StackValues<'a>> {
        unpack(call, position).map(|all| self.parameters(all))
    }

    fn parameters<'a>(&self, all: StackValues<'a>) -> StackValues<'a> {
        all.skip(self.function.has_receiver().into()).trimmed(self.function.params().len())
    }
}

fn length(list: &Table) -> usize {
    list.raw_get("n").unwrap_or(0)
}

/// Pushes the values of the packed list at `position`.
fn unpack<'a>(call: &Call<'a>, position: usize) -> Result<StackValues<'a>> {
    let stack = call.stack();
    let base = stack.top();
    if let Value::Table(list) = call.value(position)? {
        for index in 1..=length(&list) {
            stack.push_value(list.raw_get::<Value>(index).or_error()?)?;
        }
    }
    Ok(StackValues::above(stack, base))
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Limit, "the call was stopped while a lower layer was running")
}
