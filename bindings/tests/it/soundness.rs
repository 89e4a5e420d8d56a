//! What safe Rust and scripts may do without harm to the process.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};

use overlua::mlua::{Function, Lua, MultiValue};
use overlua::prelude::*;
use overlua::{Sandbox, Serde};

#[cfg(not(feature = "luajit"))]
use crate::host::Actor;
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
fn recurse(again: &'static str, padding: u32, stack_size: usize) {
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
    std::thread::Builder::new().stack_size(stack_size).spawn(run).unwrap().join().unwrap();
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
            // The main thread has 1 MiB on Windows.
            recurse(again, padding, 1 << 20);
            recurse(again, padding, 2 << 20);
        }
    }
}

#[test]
fn endless_recursion_through_rust_is_an_error_on_a_thread_of_any_size() {
    for stack_size in [512 << 10, 1 << 20, 8 << 20] {
        let run = || {
            let mut host =
                lab(&[("again", "return { pair = function(self) return again(self) end }")]);
            let lab = host.spawn::<Lab>("lab");
            host.patch::<Lab>("again");
            let again = move |lua: &Lua, _: MultiValue| {
                Scripts::with_world(lua, |_, world| world.get_mut(lab)?.pair().map(|pair| pair.0))
            };
            let lua = host.scripts.lua().clone();
            lua.globals().set("again", lua.create_function(again).unwrap()).unwrap();
            host.world.get_mut(lab).unwrap().pair().map(drop).unwrap_err().kind()
        };
        let thread = std::thread::Builder::new().stack_size(stack_size).spawn(run).unwrap();
        assert_eq!(thread.join().unwrap(), ErrorKind::Recursion, "{stack_size}");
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
    let inner = Rc::new(RefCell::new(Vec::new()));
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

/// `lose(value, on_revival)` gives an owner of `value` whose finalizer brings it back as `back`.
const LOSE: &str = "
    function lose(value, on_revival)
      local function revive() back = value if on_revival then on_revival() end end
      if not newproxy then return setmetatable({}, { __gc = revive }) end
      local proxy = newproxy(true)
      getmetatable(proxy).__gc = revive
      return proxy
    end";

/// A host with a Lua state of its own, since on LuaJIT Overlua's has no way to make a finalizer.
fn finalizing(sandbox: Sandbox) -> Host {
    Host::build(|_| Ok(()), |scripts| scripts.lua(Lua::new()).sandbox(sandbox), &[]).unwrap()
}

fn collect_all(lua: &Lua) {
    (0..3).for_each(|_| lua.gc_collect().unwrap());
}

/// A function that runs `body`, and a witness that lives as long as its closure.
fn witnessed(lua: &Lua, body: impl Fn(&Lua) + 'static) -> (Function, Weak<()>) {
    let held = Rc::new(());
    let witness = Rc::downgrade(&held);
    let function = lua.create_function(move |lua, ()| {
        let witness = Rc::downgrade(&held);
        body(lua);
        Ok(witness.strong_count())
    });
    (function.unwrap(), witness)
}

#[test]
fn a_hosts_function_that_a_finalizer_brings_back_is_an_error_and_its_closure_drops_in_the_end() {
    let mut host = finalizing(Sandbox::new());
    let lua = host.scripts.lua().clone();
    let (function, witness) = witnessed(&lua, |_| ());
    lua.globals().set("f", function).unwrap();
    host.exec(&format!("{LOSE} lose(f) f = nil"));
    collect_all(&lua);
    host.fails("back()", &["destructed callback"]);
    host.exec("lose(back) back = nil");
    collect_all(&lua);
    host.fails("back()", &["destructed callback"]);
    host.exec("back = nil");
    collect_all(&lua);
    assert_eq!(witness.strong_count(), 0);
}

#[test]
fn a_function_that_is_finalized_during_its_call_keeps_its_closure() {
    let mut host = finalizing(Sandbox::new());
    let lua = host.scripts.lua().clone();
    lua.globals().set("f", witnessed(&lua, collect_all).0).unwrap();
    // The newest finalizers run first, and a step runs only a few, so `f`'s is still due.
    let script = "
        if jit then jit.off() end
        collectgarbage() collectgarbage('stop')
        for _ = 1, 10000 do lose(f) end
        f = nil
        for _ = 1, 1e6 do if back then break end collectgarbage('step') end";
    host.exec(&format!("{LOSE} {script}"));
    assert_eq!(host.eval::<usize>("return back()"), 1);
    host.fails("back()", &["destructed callback"]);
}

/// What the statements print when a finalizer runs them as Lua closes.
fn printed_on_closing(statements: &str, set_up: impl FnOnce(&Scripts, &mut World)) -> String {
    let printed = Rc::new(RefCell::new(String::new()));
    let (mut world, sink) = (World::new(Registry::new()), printed.clone());
    let scripts = Scripts::builder().print(move |line| sink.borrow_mut().push_str(line.text()));
    let scripts = scripts.lua(Lua::new()).attach(&mut world).unwrap();
    let keep = format!("{LOSE} function keep() kept = lose(nil, function() {statements} end) end");
    scripts.exec(&mut world, &keep).unwrap();
    set_up(&scripts, &mut world);
    drop((world, scripts));
    printed.take()
}

#[test]
fn a_finalizer_that_runs_as_lua_closes_cannot_call_a_newer_function() {
    let mut witness = Weak::new();
    let printed = printed_on_closing("print((pcall(f)))", |scripts, world| {
        scripts.exec(world, "keep()").unwrap();
        let function;
        (function, witness) = witnessed(scripts.lua(), |_| ());
        scripts.lua().globals().set("f", function).unwrap();
    });
    assert_eq!((&*printed, witness.strong_count()), ("false", 0));
}

/// A mod that calls the host's `hand_over` with these arguments.
fn handing_mod(arguments: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let manifest = r#"{ "name": "m", "version": "1.0.0", "main": "main" }"#;
    std::fs::write(folder.path().join("mod.json"), manifest).unwrap();
    std::fs::write(folder.path().join("main.lua"), format!("hand_over({arguments})")).unwrap();
    folder
}

#[test]
fn the_sandboxs_functions_do_not_panic_as_lua_closes() {
    let folder = handing_mod("string.find, pcall, load");
    let calls = "pcall(find, 'a', 'a') pcall(try, error, 'a') pcall(compile, '') print('done')";
    let printed = printed_on_closing(calls, |scripts, world| {
        scripts.exec(world, "function hand_over(...) find, try, compile = ... keep() end").unwrap();
        scripts.load_mod(world, folder.path()).unwrap();
    });
    assert_eq!(printed, "done");
}

#[test]
fn the_functions_of_an_unloaded_mod_that_a_finalizer_brings_back_are_errors() {
    let folder = handing_mod("print, string.find, math.random");
    for (confined, calls) in [
        (false, &["back[1]('text')"][..]),
        (true, &["back[1]('text')", "back[2]('a', 'a')", "back[3]()"]),
    ] {
        let mut host = finalizing(Sandbox::new().mods(confined));
        host.exec(&format!("{LOSE} function hand_over(...) held = {{ ... }} end"));
        // The string methods of a mod's first version stay for good.
        host.scripts.load_mod(&mut host.world, folder.path()).unwrap();
        host.scripts.reload_mod(&mut host.world, "m").unwrap();
        host.scripts.unload_mod(&mut host.world, "m").unwrap();
        collect_all(host.scripts.lua());
        calls.iter().for_each(|call| host.exec(&call.replace("back", "held")));
        host.exec("lose(held) held = nil");
        collect_all(host.scripts.lua());
        calls.iter().for_each(|call| _ = host.fails(call, &["destructed callback"]));
    }
}

#[cfg(feature = "lua55")]
#[test]
fn a_coroutine_cannot_close_itself_from_under_a_native_body() {
    for close in ["coroutine.close()", "coroutine.close((coroutine.running()))"] {
        let text = crate::host::module(&format!("function M:armor() {close} end"));
        let mut host = Host::new(&[("quit", &text)]);
        host.spawn::<Actor>("actor");
        host.bind::<Actor>("quit");
        host.fails("coroutine.wrap(function() actor:take_damage(5) end)()", &["cannot close"]);
        host.exec("collectgarbage() collectgarbage()");
        host.exec("coroutine.wrap(function() actor:armor() error('not closed') end)()");
    }
}

#[cfg(not(feature = "luajit"))]
#[test]
fn a_finalizer_cannot_make_a_value_cross_while_another_does() {
    let mut host = Host::new(&[]);
    let handles: Vec<_> = (0..4000).map(|_| host.world.spawn(Actor::default()).unwrap()).collect();
    handles.iter().step_by(2).for_each(|actor| host.world.destroy(*actor).unwrap());
    let (world, scripts) = (&host.world, &host.scripts);
    let (current, refusals) = (std::cell::Cell::new(handles[0]), RefCell::new(Vec::new()));
    let finalizers = "local peek = ...
        collectgarbage('generational')
        local function again() setmetatable({}, { __gc = function() peek() again() end }) end
        again()";
    let crossed = scripts.lua().scope(|scope| {
        let peek = scope.create_function(|_, ()| {
            refusals.borrow_mut().extend(scripts.to_lua(world, current.get()).err());
            Ok(())
        })?;
        scripts.lua().load(finalizers).call::<()>(peek)?;
        for &actor in &handles {
            current.set(actor);
            let value = scripts.to_lua(world, actor).unwrap();
            assert_eq!(value, scripts.to_lua(world, actor).unwrap());
        }
        Ok(())
    });
    crossed.unwrap();
    says::<()>(Err(refusals.take().remove(0)), &["while a value is crossing"]);
}
