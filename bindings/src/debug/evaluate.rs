//! Running the client's Lua, as if it stood at the line where a frame is.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, MultiValue, Table, Value};
use overlua_reflect::__private::Values;
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::{Program, invalid};
use crate::convert::ValueStack;
use crate::scope::Scope;
use crate::vm::{self, Frame, OrError, Stack, Variable, Vm};

/// How long one evaluation may run.
const TIME_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Evaluator {
    runner: Function,
    /// The functions of `evaluate.lua`.
    driver: Table,
}

/// The variables that an evaluation sees. A function that it makes may outlast the frame.
struct Visible {
    variables: FxHashMap<String, Variable>,
    frame: RefCell<Option<Rc<Frame>>>,
}

impl Visible {
    /// The variable that the first argument names.
    fn named(&self, stack: Stack<'_>) -> Result<Option<(Rc<Frame>, Variable)>> {
        let Some((name, variable)) = stack.text(1).and_then(|n| self.variables.get_key_value(&n))
        else {
            return Ok(None);
        };
        let gone = || invalid(format!("`{name}` was in scope only during the evaluation"));
        Ok(Some((self.frame.borrow().clone().ok_or_else(gone)?, *variable)))
    }
}

/// Takes the frame out of reach when it drops.
struct Leave(Rc<Visible>);

impl Drop for Leave {
    fn drop(&mut self) {
        self.0.frame.take();
    }
}

impl Evaluator {
    pub(super) fn new(vm: &Vm) -> Result<Self> {
        let driver = vm.run_own(include_str!("evaluate.lua"), ())?;
        Ok(Self { runner: vm.thread_runner()?, driver })
    }
}

impl Program {
    /// Calls a function under the time limit. It counts against no mod, and nor does its failure.
    fn run(&self, world: &mut World, function: Function, given: MultiValue) -> Result<MultiValue> {
        let push = |stack: ValueStack<'_>, _: &World| {
            stack.push_value(&self.evaluator.runner)?;
            stack.push_value(function)?;
            given.into_iter().try_for_each(|argument| stack.push_value(argument))
        };
        let mut results: MultiValue = self.vm().hook().with_time_limit(TIME_LIMIT, || {
            self.converter().enter_uncounted(world, push, |results, _, ()| {
                (0..results.count()).map(|position| results.value(position)).collect()
            })
        })?;
        match results.pop_front() {
            Some(Value::Boolean(true)) => Ok(results),
            _ => Err(self.vm().error_of(results.pop_front().unwrap_or(Value::Nil))),
        }
    }

    /// Calls a function of `evaluate.lua`.
    pub(super) fn drive(
        &self,
        world: &mut World,
        name: &str,
        arguments: impl IntoLuaMulti,
    ) -> Result<MultiValue> {
        let function = self.evaluator.driver.raw_get(name).or_error()?;
        self.run(world, function, arguments.into_lua_multi(&self.vm().lua()).or_error()?)
    }

    /// Runs an expression or statements in a frame, or else among the host's globals.
    pub(super) fn evaluate(
        &self,
        world: &mut World,
        frame: Option<&Rc<Frame>>,
        text: &str,
    ) -> Result<MultiValue> {
        let vm = self.vm();
        let scope = self.scope_of(frame.map_or(b"", |frame| &frame.chunk));
        let function = compile(vm, &scope, text)?;
        let mut variables = FxHashMap::default();
        let mut varargs = MultiValue::new();
        if let Some(frame) = frame {
            variables.extend(frame.upvalues(vm)?.into_iter().chain(frame.locals()?));
            let values = frame.varargs()?.into_iter().map(|variable| frame.get(vm, variable));
            varargs = values.collect::<Result<_>>()?;
        }
        let globals = self.globals_of(frame)?;
        let visible = Leave(Rc::new(Visible { variables, frame: RefCell::new(frame.cloned()) }));
        function.set_environment(self.environment(globals, &visible.0)?).or_error()?;
        self.run(world, function, varargs)
    }

    /// The table in which a frame looks for its globals.
    pub(super) fn globals_of(&self, frame: Option<&Rc<Frame>>) -> Result<Value> {
        let Some(frame) = frame else {
            return Ok(Value::Table(self.scopes().host().globals().clone()));
        };
        if let Some((_, own)) = frame.locals()?.iter().rfind(|(name, _)| name == "_ENV") {
            return frame.get(self.vm(), *own);
        }
        let shared = || self.scope_of(&frame.chunk).globals().clone();
        Ok(Value::Table(frame.function.environment().unwrap_or_else(shared)))
    }

    fn environment(&self, globals: Value, visible: &Rc<Visible>) -> Result<Table> {
        let vm = self.vm();
        let seen = visible.clone();
        let read = vm::function(vm, move |stack| {
            let Some((frame, variable)) = seen.named(stack)? else { return Ok(()) };
            let value = frame.get(stack.vm(), variable)?;
            stack.push_bool(true)?;
            stack.push_value(value)
        })?;
        let seen = visible.clone();
        let write = vm::function(vm, move |stack| {
            let Some((frame, variable)) = seen.named(stack)? else { return Ok(()) };
            frame.set(stack.vm(), variable, &stack.value(2)?)?;
            stack.push_bool(true)
        })?;
        let environment = vm.table()?;
        let make: Function = self.evaluator.driver.raw_get("environment").or_error()?;
        let metatable = vm.hook().unsampled(|| make.call((globals, read, write))).or_error()?;
        environment.set_metatable(Some(metatable)).or_error()?;
        Ok(environment)
    }
}

/// The chunk is the scope's own, so whatever it starts belongs to that scope.
fn compile(vm: &Vm, scope: &Scope, text: &str) -> Result<Function> {
    let chunk = format!("@{}", scope.qualify("(debugger)"));
    let compile = |text: &str| scope.compile(vm, &chunk, text.as_bytes());
    compile(&format!("return {text}")).or_else(|_| compile(text))
}
