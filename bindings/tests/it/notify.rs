//! `#[property(notify)]`, and default arguments in overrides.

use std::collections::BTreeMap;

use overlua::prelude::*;

use crate::host::{Host, says, warnings};

#[derive(Class, Default)]
struct Lamp {
    #[property(notify)]
    level: i32,
    #[property(notify)]
    label: String,
    #[property]
    watts: i32,
    #[property(readonly)]
    history: String,
}

#[derive(Class, Default)]
struct Lantern {
    #[base]
    lamp: Lamp,
    #[property(notify)]
    lit: bool,
}

#[functions]
impl Lamp {
    #[overridable]
    fn on_label_changed(&mut self, old: &str) {
        self.history += &format!("[{old}]");
    }

    #[overridable]
    fn flash(&self, #[default(3)] times: i32, #[default("red")] color: &str) -> String {
        format!("{times} {color}")
    }

    #[overridable]
    fn price(#[default(10)] base: i32) -> i32 {
        base
    }
}

#[functions]
impl Lantern {
    #[overridable]
    fn fuel(&self) -> i32 {
        7
    }
}

const WATCH: &str = "local M = Class()
    function M:on_level_changed(old) print('level', old, self.level) end
    return M";

fn host(modules: &[(&str, &str)]) -> Host {
    Host::with(|registry| registry.register::<Lantern>().map(drop), modules)
}

#[test]
fn a_change_from_lua_or_by_name_notifies_and_one_from_rust_does_not() {
    let mut host = host(&[("watch", WATCH)]);
    let lamp = host.spawn::<Lantern>("lamp");
    host.exec("lamp.level = 1");
    let layer = host.bind::<Lamp>("watch");
    host.exec("lamp.level = 2 lamp.lit = true assert(lamp:fuel() == 7)");
    host.world.set_property(lamp, "level", 3).unwrap();
    host.world.get_mut(lamp).unwrap().level = 4;
    layer.restore(&mut host.world).unwrap();
    host.exec("lamp.level = 5");
    assert_eq!(host.printed(), ["level\t1\t2", "level\t2\t3"]);
}

#[test]
fn an_equal_value_a_refused_value_and_a_spawn_do_not_notify() {
    let mut host = host(&[("watch", WATCH)]);
    host.bind::<Lamp>("watch");
    host.exec("lamp = Spawn(Native.Lamp, {properties = {level = 4}}) lamp.level = 4");
    host.fails("lamp.level = 1.5", &["Lamp.level must be an i32"]);
    assert!(host.printed().is_empty());
}

#[test]
fn a_hook_may_set_its_property_and_its_failure_reaches_the_writer() {
    let clamp = "local M = Class()
        function M:on_level_changed(old)
          assert(self.level >= 0, 'too dark')
          self.level = math.min(self.level, 10)
        end
        return M";
    let mut host = host(&[("clamp", clamp)]);
    host.bind::<Lamp>("clamp");
    let lamp = host.spawn::<Lamp>("lamp");
    assert_eq!(host.eval::<i32>("lamp.level = 99 return lamp.level"), 10);
    let error = says(host.world.set_property(lamp, "level", -1), &["too dark"]);
    assert_eq!((error.layer(), host.world.get(lamp).unwrap().level), (Some("clamp"), -1));
}

#[test]
fn hooks_stack_like_any_function_down_to_a_native_body() {
    let patch = "local M = Class()
        function M:on_level_changed(old) print('patch') M.Super.on_level_changed(self, old) end
        function M:on_label_changed(old) M.Super.on_label_changed(self, old .. '!') end
        return M";
    let mut host = host(&[("watch", WATCH), ("patch", patch)]);
    host.spawn::<Lamp>("lamp");
    host.exec("lamp.label = 'a'");
    host.patch::<Lamp>("patch");
    host.exec("lamp.level = 1 lamp.label = 'b'");
    host.bind::<Lamp>("watch");
    host.exec("lamp.level = 2");
    assert_eq!(host.printed(), ["patch", "patch", "level\t1\t2"]);
    assert_eq!(host.eval::<String>("return lamp.history"), "[][a!]");
}

#[test]
fn a_hook_that_would_never_run_gets_a_warning() {
    let module = "return { on_levle_changed = function() end, on_watts_changed = function() end }";
    let mut host = host(&[("typos", module)]);
    let warned = warnings(|| _ = host.bind::<Lamp>("typos"));
    assert_eq!(warned.len(), 2, "{warned:?}");
    assert!(warned[0].contains("did you mean `on_level_changed`"), "{warned:?}");
    assert!(warned[1].contains("`watts` is not `#[property(notify)]`"), "{warned:?}");
}

#[test]
fn a_native_hook_of_the_wrong_type_is_refused() {
    #[derive(Class)]
    struct Dial {
        #[property(notify)]
        angle: f32,
    }
    #[functions]
    impl Dial {
        #[function]
        fn on_angle_changed(&self, _old: i32) {}
    }
    says(Registry::new().register::<Dial>(), &["Dial.on_angle_changed", "`old: f32`"]);
}

#[test]
fn an_override_sees_default_arguments_whoever_calls_it() {
    let low = "local M = Class()
        function M:flash(times, color)
          if coroutine.isyieldable() then coroutine.yield() end
          return ('low %d %s'):format(times, color)
        end
        function M.price(base) return base + 1 end
        return M";
    let high = "local M = Class()
        function M:flash(times) return times .. ' ' .. self.Super.flash(self) end
        return M";
    let mut host = host(&[("low", low), ("high", high)]);
    host.bind::<Lamp>("low");
    let lamp = host.spawn::<Lamp>("lamp");
    for (call, expected) in [
        ("lamp:flash()", "low 3 red"),
        ("lamp:flash(nil, 'blue')", "low 3 blue"),
        ("lamp:flash(1, 'blue')", "low 1 blue"),
        ("Native.Lamp.flash(lamp, 2)", "low 2 red"),
        ("tostring(Native.Lamp.price())", "11"),
    ] {
        assert_eq!(host.eval::<String>(&format!("return {call}")), expected);
    }
    assert_eq!(host.world.call::<String>(lamp, "flash", ()).unwrap(), "low 3 red");
    host.patch::<Lamp>("high");
    let resumed = "local go = coroutine.wrap(function() return lamp:flash() end) go() return go()";
    assert_eq!(host.eval::<String>(resumed), "3 low 3 red");
}

#[derive(Reflect, Default)]
struct Spot {
    x: i32,
    marks: Vec<i32>,
    names: BTreeMap<String, i32>,
    on_moved: Event<(i32,)>,
}

#[overlua::methods]
impl Spot {
    #[function]
    fn nudge(&mut self) -> i32 {
        self.x += 1;
        self.x
    }

    #[function]
    fn fill(first: &mut Vec<i32>, second: &mut BTreeMap<String, i32>) {
        first.push(7);
        second.clear();
    }
}

#[derive(Class, Default)]
struct Marker {
    #[property(notify)]
    spot: Spot,
}

#[test]
fn each_way_to_change_a_part_notifies_once_with_the_whole_old_value() {
    let watch = "local M = Class()
        local function show(spot) return spot.x .. '/' .. #spot.marks .. '/' .. #spot.names end
        function M:on_spot_changed(old) print(show(old) .. ' ' .. show(self.spot)) end
        return M";
    let mut host = Host::with(|r| r.register::<Marker>().map(drop), &[("watch", watch)]);
    host.bind::<Marker>("watch");
    host.spawn::<Marker>("marker");
    host.exec("spot = marker.spot");
    for (text, heard) in [
        ("spot.x = 1", "0/0/0 1/0/0"),
        ("spot.x = 1 spot.marks:Find(1) spot.marks:Clear() pcall(spot.marks.Add, spot.marks)", ""),
        ("assert(spot:nudge() == 2)", "1/0/0 2/0/0"),
        ("spot.marks:Add(5)", "2/0/0 2/1/0"),
        ("assert(table.remove(spot.marks) == 5)", "2/1/0 2/0/0"),
        ("spot.names.a = 1", "2/0/0 2/0/1"),
        ("Native.Spot.fill(spot.marks, spot.names)", "2/0/1 2/1/0"),
        (
            "spot.on_moved:Add(marker, function(_, x) spot.x = x end) spot.on_moved:Broadcast(3)",
            "2/1/0 3/1/0",
        ),
        ("local new = Copy(spot) new.x = 9 marker.spot = new", "3/1/0 9/1/0"),
        ("spot.x = 4", ""),
    ] {
        host.exec(text);
        assert_eq!(host.printed().join(", "), heard, "{text}");
    }
}
