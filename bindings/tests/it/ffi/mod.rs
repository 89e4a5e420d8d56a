//! Calls into Rust from LuaJIT's compiled code, against the same with the compiler off.

mod classes;
mod interruptions;

use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::ScriptsBuilder;
use overlua::mlua::{Function, Lua};
use overlua::prelude::*;

use self::classes::{Gauge, Meter, Outer, Wrapper};
use crate::host::Host;

const DECLARING: &str = "local M = Class{ properties = { mana = 'integer', ratio = 'number',
      alit = 'boolean', maybe = 'integer?' } }
    function M:on_level_changed(old) self.heard = (self.heard or 0) + old + 1 end
    function M:on_aim_changed(old) self.heard = (self.heard or 0) + old.x + 1 end
    function M:below(...) return M.Super.add(self, ...) end
    function M:original(...) return M.Overridden.add(self, ...) end
    return M";
const DOUBLING: &str = "local M = Class()
    function M:add(amount) return M.Super.add(self, amount) * 2 end
    return M";
const SKIPPING: &str = "local M = Class()
    function M:add(amount) return M.Overridden.add(self, amount) + 1 end
    return M";

fn host(configure: impl FnOnce(ScriptsBuilder) -> ScriptsBuilder) -> Host {
    let register = |registry: &mut Registry| {
        registry.register::<Gauge>()?.register::<Wrapper>()?.register::<Outer>().map(drop)
    };
    let modules = [("declaring", DECLARING), ("doubling", DOUBLING), ("skipping", SKIPPING)];
    Host::build(register, configure, &modules).unwrap()
}

fn compiling() -> Host {
    host(|builder| builder)
}

/// The compiler is off at the attach, so every call takes the general path.
fn interpreting() -> Host {
    let lua = Lua::new();
    lua.load("jit.off()").exec().unwrap();
    host(|builder| builder.lua(lua))
}

/// Loading a mod starts the sandbox.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn load_a_mod(host: &mut Host) {
    let folder = tempfile::tempdir().unwrap();
    let manifest = r#"{ "name": "idle", "version": "1.0.0", "main": "start" }"#;
    std::fs::write(folder.path().join("mod.json"), manifest).unwrap();
    std::fs::write(folder.path().join("start.lua"), "return {}").unwrap();
    host.scripts.load_mod(&mut host.world, folder.path()).unwrap();
}

fn agree(steps: &[impl AsRef<str>]) {
    let run = |mut host: Host| {
        let file = host.scripts.lua().load(include_str!("differential.lua")).set_name("=all");
        let file = file.into_function().unwrap();
        let steps: Vec<&str> = steps.iter().map(AsRef::as_ref).collect();
        host.scripts.with_lua(&mut host.world, |_| file.call::<Vec<String>>(steps)).unwrap()
    };
    let (quick, general) = (run(compiling()), run(interpreting()));
    assert!(general.len() > 600 * steps.len());
    assert_eq!(quick.len(), general.len());
    quick.iter().zip(&general).for_each(|(quick, general)| assert_eq!(quick, general));
}

/// Whether `step` compiles to one loop over many objects `o`, with no call to a C function.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn compiles(step: &str) -> bool {
    // A state of the host's own still has `jit.util`.
    let mut host = host(|builder| builder.lua(Lua::new()));
    // The FFI has been off in between.
    host.exec("Spawn(Native.Meter, { module = 'declaring' }).whole = 1");
    drop(overlua::Profiler::start(&host.scripts).unwrap());
    host.eval(&format!(
        "local info, links, all = require('jit.util').traceinfo, {{}}, {{}}
        local function note(event, trace)
          if event == 'stop' then links[info(trace).linktype] = true end
        end
        local function step(o) {step} end
        collectgarbage('stop')
        for index = 1, 1000 do all[index] = Spawn(Native.Meter, {{ module = 'declaring' }}) end
        jit.off()
        for index = 1, #all do step(all[index]) end
        jit.flush()
        jit.on()
        -- Other code has been slow and hot before.
        for _, o in ipairs(all) do o.label, o.frame.label = o.frame.label, o.label end
        jit.attach(note, 'trace')
        for index = 1, #all do step(all[index]) end
        jit.attach(note)
        return links.loop == true and not links.stitch"
    ))
}

#[test]
fn properties_agree() {
    let names =
        "tiny count whole wide size single double lit serial level twice mana ratio alit maybe";
    let steps = names.split(' ').map(|name| format!("o.{name} = v return o.{name}, o.twice"));
    agree(
        &steps.chain(["if v == 128 then o:reset() end return o.wide".into()]).collect::<Vec<_>>(),
    );
}

#[test]
fn methods_agree() {
    agree(&[
        "return o:add(v), o.whole",
        "return o:add(v, nil)",
        "if v == 255 then return o:add(v, nil, 1) end return o:add(1)",
        "if v == 255 then return o:add() end return o:add(1)",
        "kept = kept or o.add return kept(o, v)",
        "return o:below(v)",
        "local layer = o:AddLayer('skipping') local sum = o:add(v) layer:Restore() return sum",
        "if v == 127 then o:AddLayer('doubling') end held = held or o.add return o:add(v), held(o, v)",
        "if v == 127 then o:AddLayer('skipping') end return o:add(v), o:original(v)",
        "return o:nudge(v)",
        "return o:toggle(v)",
        "return o:scale(v)",
        "return o:widen(v)",
        "return o:mix(v, true, 1, 2), o:mix(1, false, v, 2)",
        "return o:mix(1, false, 0.5, v)",
    ]);
}

#[test]
fn fields_of_structs_agree() {
    agree(&[
        "o.pos.x = v return o.pos.x",
        "o.pos.y = v return o.pos.y",
        "o.pos.seen = v return o.pos.seen",
        "o.pos[v] = 1",
        "return o.pos.z",
        "o.frame.at.x = v return o.frame.at.x, rawequal(o.frame.at, o.frame.at)",
        "o.frame.label = v return o.frame.label",
        "o.home.x = v",
        "o.aim.x = v return o.aim.x, o.heard",
        "local old = o.pos if v == 127 then o.pos = { x = 9, y = 0, seen = true } end
         old.x = v return old.x, o.pos.x, rawequal(old, o.pos)",
        "local old = o.frame.at if v == 127 then o.frame.at = o.pos end
         old.x = v return old.x, o.frame.at.x",
        "o.goal = o.goal or o.pos local goal = o.goal if v == 127 then o:reset() end
         return o.goal == nil, pcall(function() goal.x = v return goal.x end)",
        "o.frame.spare = o.frame.spare or o.pos local spare = o.frame.spare
         if v == 127 then o:reset() end
         return o.frame.spare == nil, pcall(function() spare.x = v return spare.x end)",
        "if v == 3 and o:GetId() % 50 == 0 then collectgarbage() end o.pos.x = v return o.pos.x",
        "local pos = o.pos if v == 127 then o = Spawn(Native.Meter) pos = o.pos o:Destroy() end
         pos.x = 1 return pos.x",
    ]);
}

#[test]
fn events_and_delegates_agree() {
    agree(&[
        "local old = o.rang if v == 127 then o:reset() end
         return rawequal(old, o.rang), tostring(old), tostring(o.rang)",
        "if not o.rang:IsBound() then o.rang:Add(o, o.add) end
         if v == 127 then o:reset() collectgarbage() end o.rang:Broadcast(v) return o.whole",
        "if not o.asked:IsBound() then o.asked:Bind(o, o.add) end return o.asked:Execute(v)",
    ]);
}

#[test]
fn each_of_several_objects_in_one_trace_gets_its_own_access() {
    let sums: (i32, i32, i32) = compiling().eval(
        "local a, b = Spawn(Native.Meter), Spawn(Native.Meter)
        for _ = 1, 1000 do
          local _, _ = a.whole, b.whole
          a.count = 1 b.count = 2
          a:add(1) b:add(3) a:add(b.count)
        end
        return a.whole, b.whole, a.count",
    );
    assert_eq!(sums, (3000, 3000, 1));
}

#[test]
fn a_reload_passes_over_a_leaf_that_a_module_holds() {
    let holding = |factor: i32| {
        format!(
            "local M, add, notes = Class(), meter.add, {{}}
            M.held = {{ add }}
            function M:more() notes[1] = add(self, {factor}) return notes[1] end
            return M"
        )
    };
    let mut host = compiling();
    host.spawn::<Meter>("meter");
    host.write("holding", &holding(1));
    assert_eq!(host.eval::<i32>("meter:AddLayer('holding') return meter:more()"), 1);
    host.reload("holding", &holding(10)).unwrap();
    assert_eq!(host.eval::<i32>("return meter:more()"), 11);
}

#[test]
fn no_access_keeps_its_receiver_alive() {
    compiling().exec(
        "local weak, add = setmetatable({}, { __mode = 'v' }), Spawn(Native.Meter).add
        weak.object, weak.other = Spawn(Native.Meter), {}
        weak.object.whole = weak.object:add(1)
        weak.object:Destroy()
        assert(not pcall(add, weak.other, 1))
        collectgarbage()
        collectgarbage()
        assert(next(weak) == nil)",
    );
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn scalars_stay_in_compiled_code() {
    let steps = [
        "o.whole = o.whole + 1 o.lit = not o.lit o.single = o.double",
        "o.mana = o.mana + 1",
        "o:add(1) o:nudge(0.5) o:toggle(true) o:widen(2) o:mix(1, true, 2, 3)",
        "o:below(1)",
        "o.pos.x = o.frame.at.x + 1",
        "assert(o.rang and o.asked)",
    ];
    steps.iter().for_each(|step| assert!(compiles(step), "{step}"));
    assert!(!compiles("o:report(1)"));
}

#[test]
fn only_a_method_that_runs_no_other_code_is_a_leaf() {
    let host = compiling();
    let leaves = |name: &str| -> Vec<&str> {
        let class = host.world.registry().classes().find(|class| class.name() == name).unwrap();
        class.functions().filter(|it| it.is_leaf()).map(|it| it.name()).collect()
    };
    assert_eq!(leaves("Meter"), ["add", "nudge", "toggle", "scale", "widen", "mix", "divide"]);
    assert_eq!(
        leaves("Gauge"),
        ["nudge", "toggle", "scale", "widen", "mix", "divide", "inherited"]
    );
    assert!(leaves("Wrapper").is_empty() && leaves("Outer").is_empty());
}

#[test]
fn a_method_may_run_lua_in_a_hot_loop() {
    let mut host = compiling();
    host.spawn::<Meter>("meter");
    let gauge = host.spawn::<Gauge>("gauge");
    host.exec(
        "seen = {} function note(n) seen[#seen + 1] = { n, (pcall(meter.add, meter, 1)) } end",
    );
    let note: Function = host.scripts.lua().globals().get("note").unwrap();
    let mut this = host.world.get_mut(gauge).unwrap();
    (this.callback, this.loud.0) = (Some(note.clone()), Some(note));
    drop(this);
    let counts: (i32, i32) = host.eval(
        "local add = meter.add
        for index = 1, 1000 do add(index > 500 and gauge or meter, 1) gauge:shout(1) end
        for _, entry in ipairs(seen) do assert(entry[2] == false, 'the world is borrowed') end
        return #seen, meter.whole",
    );
    assert_eq!(counts, (1500, 500));
}

#[test]
fn a_hot_loop_finds_that_the_world_is_not_lent() {
    for step in ["local _ = meter.whole", "meter.whole = 1", "meter:add(1)", "pos.x = pos.x"] {
        let mut host = compiling();
        host.spawn::<Meter>("meter");
        host.exec(&format!(
            "pos = meter.pos function run() for _ = 1, 1000 do {step} end end run()"
        ));
        let error = host.scripts.lua().load("run()").exec().unwrap_err();
        assert!(error.to_string().contains("out of reach"), "{step}: {error}");
    }
}

#[test]
fn a_panic_in_a_hot_loop_reaches_rust_and_the_body_has_run_once() {
    let mut host = compiling();
    let meter = host.spawn::<Meter>("meter");
    // Walking the stack from within a trace must not abort, whether or not backtraces are on.
    let usual = std::panic::take_hook();
    let this_test = std::thread::current().id();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == this_test {
            drop(std::backtrace::Backtrace::force_capture());
        }
        usual(panic);
    }));
    let script = "for index = 999, -5, -1 do pcall(meter.divide, meter, index) end";
    let panic = catch_unwind(AssertUnwindSafe(|| host.exec(script))).unwrap_err();
    assert_eq!(panic.downcast_ref::<&str>(), Some(&"attempt to divide by zero"));
    assert_eq!(host.world.get(meter).unwrap().count, 1000);
    assert_eq!(host.eval::<i32>("return meter:divide(4)"), 25);
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn the_sandbox_brings_the_c_functions_back() {
    let mut host = compiling();
    host.spawn::<Meter>("meter");
    host.exec("kept, pos = meter.add, meter.pos meter.whole = 1");
    let kinds = |host: &mut Host| {
        let add = |_: &Lua| host.scripts.lua().load("return meter.add").eval::<Function>();
        host.scripts.with_lua(&mut host.world, add).unwrap().info().what
    };
    assert_eq!(kinds(&mut host), "Lua");
    load_a_mod(&mut host);
    assert_eq!(kinds(&mut host), "C");
    let sums = "pos.x = 3 meter.tiny = 2 return kept(meter, 1), meter:add(meter.tiny), meter.pos.x";
    assert_eq!(host.eval::<(i32, i32, i32)>(sums), (2, 4, 3));
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn a_profiler_brings_the_c_functions_back_until_it_stops() {
    for has_sandbox in [false, true] {
        let mut host = compiling();
        host.spawn::<Meter>("meter");
        let kind = |host: &mut Host| {
            host.exec(
                "local o = Spawn(Native.Meter, { module = 'declaring' })
                o.mana, o.pos.x, o.whole = 1, 2, 3
                assert(o:below(o.mana) == 4 and o:original(o.pos.x) == 6)",
            );
            let add = |_: &Lua| host.scripts.lua().load("return meter.add").eval::<Function>();
            host.scripts.with_lua(&mut host.world, add).unwrap().info().what
        };
        assert_eq!(kind(&mut host), "Lua");
        let profiler = overlua::Profiler::start(&host.scripts).unwrap();
        assert_eq!(kind(&mut host), "C");
        if has_sandbox {
            load_a_mod(&mut host);
        }
        drop(profiler);
        assert_eq!(kind(&mut host), if has_sandbox { "C" } else { "Lua" });
    }
}

#[test]
fn a_leaf_as_a_listener_follows_the_layers() {
    let mut host = compiling();
    host.spawn::<Meter>("meter");
    host.exec(
        "local event, native = require('overlua').Event(), meter.add
        local layer = meter:AddLayer('doubling')
        event:Add(meter, native)
        layer:Restore()
        event:Broadcast(5)
        assert(meter.whole == 5)",
    );
}

#[test]
fn a_later_world_of_one_state_takes_no_more_c_types() {
    let lua = Lua::new();
    let next_type = || {
        drop(host(|builder| builder.lua(lua.clone())));
        let text = "return tonumber(package.loaded.ffi.typeof('struct {}'))";
        lua.load(text).eval::<u32>().unwrap()
    };
    let first = next_type();
    assert_eq!(next_type(), first + 1);
}
