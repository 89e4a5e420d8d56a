//! What safe Rust and scripts may do without harm to the process.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::Serde;
use overlua::mlua::{Function, Lua, MultiValue};
use overlua::prelude::*;

use crate::host::{Host, says};

#[derive(Class, Default)]
struct Lab;

#[derive(Reflect)]
#[reflect(transparent)]
struct Pair((i32, i32));

type Six = (i32, i32, i32, i32, i32, i32);

/// An error that panics when it is dropped, if it is armed.
#[derive(Debug)]
struct Bomb(bool);

impl fmt::Display for Bomb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ticking")
    }
}

impl std::error::Error for Bomb {}

impl Drop for Bomb {
    fn drop(&mut self) {
        assert!(!self.0, "bang");
    }
}

#[functions]
impl Lab {
    #[function]
    fn boxed(&self) -> Box<Six> {
        Box::new((1, 2, 3, 4, 5, 6))
    }

    #[overridable]
    fn pair(&self) -> Pair {
        Pair((1, 2))
    }

    #[function]
    fn fail(armed: bool) -> Result<()> {
        Err(Error::custom(Bomb(armed)))
    }
}

fn lab(modules: &[(&str, &str)]) -> Host {
    let register = |registry: &mut Registry| {
        let call = |_: &Lua, (function, _held): (Function, MultiValue)| function.call::<()>(());
        registry.export(Exports::new().glue("call", &[("f", "function")], &[], call))?;
        registry.register::<Lab>().map(drop)
    };
    Host::with(register, modules)
}

#[test]
fn a_wrapped_tuple_is_as_many_results_as_the_tuple() {
    let swapped = "return { pair = function() return 2, 1 end }";
    let mut host = lab(&[("swapped", swapped)]);
    let lab = host.spawn::<Lab>("lab");
    assert_eq!(host.eval::<Six>("return lab:boxed()"), (1, 2, 3, 4, 5, 6));
    assert_eq!(host.eval::<(i32, i32)>("return lab:pair()"), (1, 2));
    host.patch::<Lab>("swapped");
    assert_eq!(host.world.get_mut(lab).unwrap().pair().unwrap().0, (2, 1));
}

#[test]
fn a_panic_from_dropping_an_earlier_error_reaches_the_host_past_any_pcall() {
    let mut host = lab(&[]);
    let script = "pcall(Native.Lab.fail, true) collectgarbage() collectgarbage()
                  pcall(Native.Lab.fail, false) went_on = true";
    let panic = catch_unwind(AssertUnwindSafe(|| host.exec(script))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"bang"));
    // A panic that went straight through Lua would have left these frames on its stack.
    assert!(host.scripts.lua().inspect_stack(0, |_| ()).is_none());
    host.exec("assert(not went_on)");
}

#[test]
#[cfg(not(feature = "luajit"))]
fn running_out_of_room_for_references_is_an_error() {
    let mut host = lab(&[("plain", "return {}")]);
    // `mlua` has room for a million values, and the arguments of each `call` stay there.
    host.exec(
        "local many = setmetatable({}, { __index = function() return '' end })
         local function fill() Native.call(coroutine.wrap(fill), table.unpack(many, 1, 600000)) end
         assert(tostring(select(2, pcall(fill))):find('not enough memory'))",
    );
    let lua = host.scripts.lua().clone();
    let mut held: Vec<_> = std::iter::from_fn(|| lua.create_table().ok()).collect();
    let script = "Copy(setmetatable({}, {})) Spawn('Actor', { module = 'plain' })";
    let mut failures = 0;
    while host.scripts.exec(&mut host.world, script).is_err()
        || host.scripts.reload(&mut host.world, "plain").is_err()
    {
        held.pop().unwrap();
        failures += 1;
        assert!(failures < 100);
    }
    assert!(failures > 1);
}

thread_local! {
    static MEDDLE: RefCell<Option<Function>> = const { RefCell::new(None) };
}

/// Runs Lua while it is being read.
#[derive(Clone, Debug, serde::Serialize)]
struct Meddler(i32);

impl<'de> serde::Deserialize<'de> for Meddler {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        MEDDLE.take().into_iter().for_each(|meddle| meddle.call(()).unwrap());
        i32::deserialize(from).map(Self)
    }
}

#[test]
fn a_table_that_the_hosts_code_empties_during_its_conversion_is_an_error() {
    type Meddlers = std::collections::BTreeMap<String, Serde<Meddler>>;
    let mut host = lab(&[]);
    host.exec("entries = { only = 1 }");
    let meddle = "entries.only = nil for i = 1, 100 do entries['k' .. i] = i end";
    MEDDLE.set(Some(host.scripts.lua().load(meddle).into_function().unwrap()));
    let read = host.scripts.get_global::<Meddlers>(&host.world, "entries");
    says(read.map(drop), &["`entries`", "has changed while it was being read"]);
    assert_eq!(host.scripts.get_global::<Meddlers>(&host.world, "entries").unwrap().len(), 100);
}

#[test]
fn an_attach_that_panics_leaves_the_functions_of_earlier_scripts_whole() {
    let lua = Lua::new();
    let attach = |world: &mut World| Scripts::builder().lua(lua.clone()).attach(world);
    let mut first = World::new(Registry::new());
    attach(&mut first).unwrap().exec(&mut first, "old = IsValid").unwrap();
    drop(first);
    let on_calls = overlua::mlua::HookTriggers::ON_CALLS;
    lua.set_hook(on_calls, |_, _| panic!("hooked")).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| attach(&mut World::new(Registry::new())))).is_err());
    lua.remove_hook();
    let error = lua.load("old()").exec().unwrap_err().to_string();
    assert!(error.contains("the world is out of reach"), "{error}");
    // With the earlier runtime dropped, this would say that the state has never had a world.
    let error = Scripts::with_world(&lua, |_, _| Ok(())).unwrap_err().to_string();
    assert!(error.contains("the world is out of reach"), "{error}");
}

/// Runs `again` without end, after as many nested C calls as `padding` each time.
#[cfg(not(feature = "luajit"))]
fn recurse(again: &'static str, padding: u32) {
    let hooks = "local M = Class()
        function M:Initialize() if on_spawn then on_spawn() end end
        function M:Deinitialize() if on_destroy then on_destroy() end end
        function M:armor() on_armor() return 1 end
        return M";
    let run = move || {
        let mut host = lab(&[("hooks", hooks)]);
        host.bind::<crate::host::Actor>("hooks");
        host.spawn::<crate::host::Actor>("actor");
        let script = format!(
            "local depth, pad, f = 0
             function pad(levels)
               if levels == 0 then return {again} end
               string.gsub('x', '.', function() pad(levels - 1) end)
             end
             function f()
               depth = depth + 1
               on_spawn, on_destroy, on_armor = nil, nil, f
               coroutine.wrap(pad)({padding})
             end
             pcall(f)
             return depth"
        );
        let depth: i32 = host.eval(&script);
        assert!((2..=200).contains(&depth), "{again}: {depth}");
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
#[cfg(not(feature = "luajit"))]
fn recursion_by_any_way_ends_within_a_small_stack() {
    for again in [
        "Native.call(f)",
        "actor:take_damage(1)",
        "Task.Start(nil, f)",
        "(function() on_spawn = f Spawn('Actor') end)()",
        "(function() local new = Spawn('Actor') on_destroy = f new:Destroy() end)()",
    ] {
        for padding in [0, 60] {
            recurse(again, padding);
        }
    }
}

#[test]
fn a_batch_may_run_while_another_is_about_to_begin() {
    use crate::host::{Actor, ActorBatchCalls};
    let mut host = lab(&[("hard", "return { armor = function() return 7 end }")]);
    host.patch::<Actor>("hard");
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.world.batch::<Actor>().armor().unwrap(), [(actor, 7)]);
    // A finalizer can run at the same moment as this hook, but not on demand.
    let inner = std::rc::Rc::new(RefCell::new(Vec::new()));
    let results = inner.clone();
    let nest = move |lua: &Lua, _: &overlua::mlua::debug::Debug<'_>| {
        lua.remove_hook();
        results.replace(Scripts::with_world(lua, |_, world| world.batch::<Actor>().armor())?);
        Ok(overlua::mlua::VmState::Continue)
    };
    host.scripts.lua().set_hook(overlua::mlua::HookTriggers::ON_CALLS, nest).unwrap();
    assert_eq!(host.world.batch::<Actor>().armor().unwrap(), [(actor, 7)]);
    assert_eq!(inner.take(), [(actor, 7)]);
}

#[test]
#[cfg(not(feature = "luajit"))]
fn an_error_of_mluas_that_a_finalizer_brings_back_is_no_longer_read() {
    let mut host = Host::new(&[]);
    let lua = host.scripts.lua().clone();
    let fail = lua.create_function(|_, ()| Err::<(), _>(overlua::mlua::Error::runtime("freed")));
    lua.globals().set("fail", fail.unwrap()).unwrap();
    host.exec("setmetatable({ select(2, pcall(fail)) }, { __gc = function(t) back = t[1] end })");
    (0..2).for_each(|_| lua.gc_collect().unwrap());
    assert!(host.eval::<bool>("return type(back) == 'userdata' and getmetatable(back) == nil"));
    host.fails("error(back)", &["a script raised a userdata"]);
}
