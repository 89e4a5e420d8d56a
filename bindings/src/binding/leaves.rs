//! Leaf methods within LuaJIT's compiled code. `convert/ffi.rs` has the rules.
//!
//! A body must never run twice. So if its outcome is no finite number, that waits here, and a C
//! function then gives it or raises it as the general path would have.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use mlua::ffi::lua_State;
use mlua::{Function, Table};
use overlua_reflect::__private::{Answer, Data, ErrorExt, Give, Reach, Type, WorldInternals};
use overlua_reflect::{ClassInfo, FunctionInfo, Result, World};
use rustc_hash::FxHashMap;

use super::Binder;
use super::access::stack_of;
use crate::convert::ffi::{DECLINED, address, decode, receiver};
use crate::vm::backend::holds;
use crate::vm::{Anchor, OrError, Part, from_upvalue};

const CHUNK: &str = "=[overlua leaf]";

/// The callee for each number of arguments.
const ENTRIES: [*const (); 5] =
    [entry::<0> as _, entry::<1> as _, entry::<2> as _, entry::<3> as _, entry::<4> as _];

/// What [`call`] gives when the outcome waits for [`finish`].
const WAITING: f64 = f64::INFINITY;

#[derive(Default)]
pub(super) struct Leaves {
    /// The function for each leaf, by the index of a class, the leaf's index there, and whether the
    /// function reaches the top layer.
    functions: RefCell<FxHashMap<(usize, usize, bool), Anchor>>,
    /// The latest last, since a host's hook can make calls between `call` and `finish`.
    waiting: RefCell<Vec<Outcome>>,
}

enum Outcome {
    /// With the name of the method.
    Result(Data<'static>, String),
    Panic(Box<dyn Any + Send>),
}

pub(super) fn install(binder: &Binder) -> Result<()> {
    let vm = binder.vm();
    let Some(tools) = binder.converter.ffi().tools(vm)? else { return Ok(()) };
    // SAFETY: this is the upvalue that `finish` expects.
    let finish = unsafe { vm.c_closure(finish, [binder.as_upvalue()]) }?;
    let entries = vm.lua().create_table_from((0..).zip(ENTRIES.map(address))).or_error()?;
    let arguments = (tools, address(binder), entries, finish);
    vm.run_own(include_str!("leaves.lua"), arguments)
}

/// Whether a function is a C function, or stands in for one.
pub(super) fn is_native(function: &Function) -> bool {
    let info = function.info();
    info.what == "C" || info.source.as_deref() == Some(CHUNK)
}

/// A function that does what `general` does, which is to call `method` as `reach` says.
pub(super) fn quicker(
    binder: &Binder,
    method: &FunctionInfo,
    reach: Reach,
    general: Function,
) -> Result<Function> {
    let vm = binder.vm();
    let Some(tools) = binder.converter.ffi().tools(vm)?.filter(|_| is_served(binder, method))
    else {
        return Ok(general);
    };
    let gives = match method.results() {
        [] => "nothing",
        [Type::Bool] => "boolean",
        _ => "number",
    };
    // The binder keeps its registry, and with it the method.
    let (is_top, count) = (i32::from(reach == Reach::Top), method.params().len() + 1);
    let arguments = (tools, general, address(method), is_top, count, gives);
    vm.lua().load(include_str!("leaf.lua")).set_name(CHUNK).call(arguments).or_error()
}

fn is_served(binder: &Binder, method: &FunctionInfo) -> bool {
    HAS_ENTRY
        && binder.converter.ffi().is_on()
        && method.is_leaf()
        && method.params().len() < ENTRIES.len()
}

/// What [`quicker`] gives for a class's native function, which `general` makes. A leaf has one such
/// function for good, since compiled code depends on which function it calls.
pub(super) fn shared(
    binder: &Binder,
    class: &ClassInfo,
    method: &FunctionInfo,
    reach: Reach,
    general: impl FnOnce() -> Result<Function>,
) -> Result<Function> {
    if !is_served(binder, method) {
        return general();
    }
    let (vm, key) = (binder.vm(), (class.index(), method.index(), reach == Reach::Top));
    if let Some(known) = binder.leaves.functions.borrow().get(&key) {
        return vm.fetch(known);
    }
    let method = binder.registry().class_at(class.index()).function_at(method.index());
    let quick = quicker(binder, method, reach, general()?)?;
    if reach == Reach::Top {
        binder.methods.note_reflected(vm, &quick, method)?;
    }
    let anchor = vm.anchor(&quick)?;
    binder.leaves.functions.borrow_mut().insert(key, anchor);
    Ok(quick)
}

/// Replaces the native functions of a class's leaves in a new table of members.
pub(super) fn add_to(binder: &Binder, class: &ClassInfo, members: &Table) -> Result<()> {
    for method in class.functions().filter(|it| is_served(binder, it)) {
        let general = || members.raw_get(method.name()).or_error();
        let quick = shared(binder, class, method, Reach::Top, general)?;
        members.raw_set(method.name(), quick).or_error()?;
    }
    Ok(())
}

/// Takes a result that is no integer. A boolean is 0 or 1.
struct Number(Cell<f64>);

impl Give for Number {
    fn give(&self, _: &World, result: &Data<'_>) -> Result<()> {
        match *result {
            Data::Float(value) => self.0.set(value),
            Data::Bool(value) => self.0.set(u8::from(value).into()),
            _ => {}
        }
        Ok(())
    }
}

/// Whether [`entry`] ends a backtrace on this target. Elsewhere no leaf goes through the FFI.
const HAS_ENTRY: bool = cfg!(all(target_arch = "x86_64", target_os = "linux"));

/// Passes its arguments on to [`call`], and tells an unwinder that the stack ends here. A panic's
/// backtrace would otherwise walk into the frame of a trace, where the unwinder aborts the process.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
// SAFETY: all arguments and the result are in registers, which this leaves alone, and the stack is
// aligned for the call.
#[unsafe(naked)]
unsafe extern "C" fn entry<const COUNT: usize>() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "sub rsp, 8",
        ".cfi_adjust_cfa_offset 8",
        "call {call}",
        "add rsp, 8",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        call = sym call::<COUNT>,
    )
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
use call as entry;

/// Runs a leaf that takes `COUNT` arguments, and gives its result, [`WAITING`] or [`DECLINED`].
extern "C" fn call<const COUNT: usize>(
    binder: &Binder,
    method: &FunctionInfo,
    is_top: i32,
    a: f64,
    b: f64,
    c: f64,
    d: f64,
) -> f64 {
    let (numbers, mut arguments) = ([a, b, c, d], [Data::Nil; COUNT]);
    for index in 0..COUNT {
        let Some(argument) = decode(numbers[index]) else { return DECLINED };
        arguments[index] = argument;
    }
    let Some(object) = receiver(binder.converter()) else { return DECLINED };
    let reach = if is_top == 0 { Reach::Native } else { Reach::Top };
    let number = Number(Cell::new(0.0));
    let run = || {
        binder.vm().with_world_in_ffi(|world| {
            let is_leaf = world.has_leaf(object, method);
            is_leaf.then(|| world.invoke_direct(object, method, reach, &arguments, &number))
        })
    };
    let result = match catch_unwind(AssertUnwindSafe(run)).map(Option::flatten) {
        Ok(Some(Answer::Integer(value))) if holds(value) => return value as f64,
        Ok(Some(Answer::Given(_))) if number.0.get().is_finite() => return number.0.get(),
        Ok(None | Some(Answer::Declined)) => return DECLINED,
        Ok(Some(Answer::Integer(value))) => Ok(Data::Int(value)),
        Ok(Some(Answer::Given(_))) => Ok(Data::Float(number.0.get())),
        Ok(Some(Answer::Failed(error))) => unreachable!("a leaf has failed: {error}"),
        Err(panic) => Err(panic),
    };
    keep(binder, method, result)
}

#[cold]
fn keep(binder: &Binder, method: &FunctionInfo, result: std::thread::Result<Data<'static>>) -> f64 {
    let outcome = result.map_or_else(Outcome::Panic, |it| Outcome::Result(it, method.to_string()));
    binder.leaves.waiting.borrow_mut().push(outcome);
    WAITING
}

unsafe extern "C-unwind" fn finish(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the binder, and nothing outside the crossing needs dropping.
    unsafe {
        stack_of(state, 1).converter().crossing(state, |stack, world| {
            let outcome = from_upvalue::<Binder>(state, 1).leaves.waiting.borrow_mut().pop();
            match outcome {
                Some(Outcome::Result(result, method)) => {
                    let pushed = stack.push(world, result);
                    pushed.map(|()| 1).map_err(|error| error.within("the result").context(method))
                }
                Some(Outcome::Panic(panic)) => resume_unwind(panic),
                None => Ok(0),
            }
        })
    }
}
