//! Listeners and timers that are given a method of their owner, while layers come and go.

use std::time::Duration;

use overlua::prelude::*;

use crate::host::{Actor, Host, module};

/// A helper that prints a word.
fn hear(word: &str) -> String {
    format!("function M:hear() print('{word}') end ")
}

/// An override that prints a word, and passes all of its arguments on.
fn armor(word: &str) -> String {
    format!("function M:armor(...) print('{word}') return M.Super.armor(self, ...) end ")
}

fn listen(method: &str) -> String {
    format!(
        "function M:Initialize() bell:Add(self, {method})
           Timer.Start{{ duration = 1, iterations = math.huge, owner = self, callback = {method} }}
         end "
    )
}

fn host(modules: &[(&str, String)]) -> Host {
    let mut host = Host::new(&[]);
    modules.iter().for_each(|(name, members)| host.write(name, &module(members)));
    host.scripts.set_global(&mut host.world, "bell", Event::<(i32,)>::new()).unwrap();
    host
}

fn ring(host: &mut Host) -> Vec<String> {
    host.exec("bell:Broadcast(3)");
    host.printed()
}

/// What a broadcast prints, which a tick must print too.
#[track_caller]
fn ring_and_tick(host: &mut Host) -> Vec<String> {
    let rung = ring(host);
    host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
    assert_eq!(host.printed(), rung);
    rung
}

fn is_bound(host: &mut Host) -> bool {
    host.eval("return bell:IsBound()")
}

#[test]
fn a_helper_from_a_hotfix_gives_way_to_the_next_version_when_the_hotfix_goes() {
    for is_text in [false, true] {
        let own = hear("own") + &listen("self.hear");
        let mut host = host(&[("m", own), ("low", hear("low")), ("high", hear("high"))]);
        let low = host.patch::<Actor>("low");
        let high = match is_text {
            true => Patch::source("fix", module(&hear("high"))),
            false => Patch::module("high"),
        };
        let high = host.scripts.patch_with::<Actor>(&mut host.world, high).unwrap();
        host.exec("x = Spawn(Native.Actor, { module = 'm' })");
        assert_eq!(ring_and_tick(&mut host), ["high"]);
        high.restore(&mut host.world).unwrap();
        assert_eq!(ring_and_tick(&mut host), ["low"]);
        low.restore(&mut host.world).unwrap();
        assert_eq!(ring_and_tick(&mut host), ["own"]);
        host.patch::<Actor>("low");
        assert_eq!(ring_and_tick(&mut host), ["own"]);
        host.reload("m", &module(&hear("new"))).unwrap();
        assert_eq!(ring_and_tick(&mut host), ["new"]);
    }
}

#[test]
fn a_reflected_function_calls_the_top_layer_with_the_arguments_that_it_takes() {
    for method in ["self.armor", "M.armor", "Native.Actor.armor"] {
        let mut host = host(&[("m", armor("own") + &listen(method)), ("fix", armor("fix"))]);
        host.exec("Spawn(Native.Actor, { module = 'm' })");
        let fix = host.patch::<Actor>("fix");
        host.exec("Spawn(Native.Goblin, { module = 'm' })");
        assert_eq!(ring_and_tick(&mut host), ["fix", "own", "fix", "own"]);
        fix.restore(&mut host.world).unwrap();
        assert_eq!(ring_and_tick(&mut host), ["own", "own"]);
    }
}

#[test]
fn a_native_method_is_reached_by_a_later_patch_and_removed_under_it() {
    let mut host = host(&[("fix", armor("fix"))]);
    host.exec("x = Spawn(Native.Actor) bell:Add(x, x.armor)");
    host.patch::<Actor>("fix");
    assert_eq!(ring(&mut host), ["fix"]);
    host.exec("bell:Remove(x, x.armor)");
    assert!(!is_bound(&mut host));
}

#[test]
fn a_native_method_gets_the_arguments_that_it_takes_and_no_others() {
    let mut host = host(&[]);
    host.spawn::<Actor>("x");
    host.scripts.set_global(&mut host.world, "ask", Delegate::<(i32,), i32>::new()).unwrap();
    host.exec(
        "bell:Add(x, x.heal) bell:Add(x, x.trail) ask:Bind(x, x.armor)
         for _, f in ipairs{ x.trail, x.heal, x.GetId, x.QueueDestroy } do
           Timer.Start{ duration = f == x.QueueDestroy and 2 or 1, owner = x, callback = f }
         end",
    );
    ring_and_tick(&mut host);
    assert_eq!(host.eval::<(i32, i32)>("return x.health, ask:Execute(9)"), (4, 1));
    host.fails("x:trail(1)", &["trail"]);
    host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
    assert!(!is_bound(&mut host));
}

#[test]
fn a_methods_bad_result_for_a_delegate_points_at_its_topmost_version() {
    let mut host = host(&[]);
    host.spawn::<Actor>("x");
    host.scripts.set_global(&mut host.world, "ask", Delegate::<(), i32>::new()).unwrap();
    let error = host.fails("ask:Bind(x, x.trail) ask()", &["the native method `trail`"]);
    assert!(!error.message().contains("[overlua"), "{error}");
    host.write("fix", &crate::host::marking("fix", None));
    host.fails("x:AddLayer('fix') ask()", &["bound to a delegate", "fix.lua:2"]);
}

#[test]
fn remove_takes_any_version_and_a_second_add_does_nothing() {
    for name in ["hear", "armor"] {
        for (added, removed) in [(0, 1), (1, 0), (0, 2), (2, 1), (1, 1)] {
            let all = |word| hear(word) + &armor(word);
            let mut host = host(&[("m", all("own")), ("fix", all("fix"))]);
            host.exec("x = Spawn(Native.Actor, { module = 'm' }) versions = {}");
            for step in 0..3 {
                host.exec(match step {
                    0 => "",
                    1 => "fix = x:AddLayer('fix')",
                    _ => "fix:Restore()",
                });
                host.exec(&format!("versions[{step}] = x.{name}"));
                if step >= added {
                    host.exec(&format!("bell:Add(x, x.{name})"));
                }
            }
            assert_eq!(ring(&mut host), ["own"]);
            host.exec(&format!("bell:Remove(x, versions[{removed}])"));
            assert!(!is_bound(&mut host), "{name} {added} {removed}");
        }
    }
}

#[test]
fn remove_leaves_a_listener_alone_for_a_namesake_of_an_unrelated_module() {
    let mut host = host(&[("m", hear("own")), ("other", hear("other"))]);
    host.exec(
        "x = Spawn(Native.Actor, { module = 'm' }) bell:Add(x, x.hear)
         bell:Remove(x, require('other').hear) bell:Remove(nil, x.hear) bell:Remove(x, x.armor)",
    );
    assert_eq!(ring(&mut host), ["own"]);
}

#[test]
fn layers_that_listen_with_helpers_of_one_name_each_have_their_own_listener() {
    let layer = |word: &str| {
        let quit = format!("function M:quit_{word}() bell:Remove(self, self.hear) end");
        hear(word) + "function M:Initialize() bell:Add(self, M.hear) end " + &quit
    };
    for (quit, left) in [("x:quit_own()", "fix"), ("x:quit_fix()", "own"), ("fix:Restore()", "own")]
    {
        let mut host = host(&[("m", layer("own")), ("fix", layer("fix"))]);
        host.exec("x = Spawn(Native.Actor, { module = 'm' }) fix = x:AddLayer('fix')");
        assert_eq!(ring(&mut host), ["own", "fix"]);
        host.exec(quit);
        assert_eq!(ring(&mut host), [left], "{quit}");
    }
}

#[test]
fn what_a_layer_has_added_leaves_with_it_though_a_lower_one_has_the_name() {
    for method in ["self.hear", "self.armor"] {
        let mut host = host(&[
            ("m", hear("own") + &armor("own")),
            ("parent", hear("parent") + &armor("parent")),
        ]);
        host.write("fix", &format!("local M = Class('parent') {} return M", listen(method)));
        host.exec("x = Spawn(Native.Actor, { module = 'm' }) fix = x:AddLayer('fix')");
        assert_eq!(ring_and_tick(&mut host)[0], "parent");
        host.exec("fix:Restore()");
        assert!(ring_and_tick(&mut host).is_empty() && !is_bound(&mut host));
    }
}

#[test]
fn a_helper_passes_to_the_module_that_replaces_its_own_and_ends_without_one() {
    let noisy = hear("a") + "function M:Deinitialize() self:AddLayer('c'):Restore() end";
    let mut host = host(&[("a", noisy), ("b", hear("b")), ("c", armor("c"))]);
    let x = host.spawn::<Actor>("x");
    host.scripts.bind_object(&mut host.world, x, "a").unwrap();
    host.exec("bell:Add(x, x.hear)");
    host.scripts.bind_object(&mut host.world, x, "b").unwrap();
    assert_eq!(ring(&mut host), ["b"]);
    host.scripts.bind_object(&mut host.world, x, "c").unwrap();
    assert!(!is_bound(&mut host));
}

#[test]
fn a_broadcast_from_a_leaving_hotfix_reaches_the_objects_that_it_has_left() {
    let fix = hear("fix") + "function M:Deinitialize() bell:Broadcast(1) end";
    let mut host = host(&[("m", hear("own") + &listen("self.hear")), ("fix", fix)]);
    let fix = host.patch::<Actor>("fix");
    host.exec("for _ = 1, 2 do Spawn(Native.Actor, { module = 'm' }) end");
    fix.restore(&mut host.world).unwrap();
    assert_eq!(host.printed(), ["fix", "fix", "own", "fix"]);
}
