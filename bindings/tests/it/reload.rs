//! Reloading modules.

use std::time::Duration;

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, marking, module, says};

impl Host {
    fn pass_a_second(&mut self) -> Vec<String> {
        self.scripts.tick(&mut self.world, Duration::from_secs(1)).unwrap();
        self.printed()
    }
}

#[test]
fn a_parent_gains_a_helper_gains_an_override_and_loses_one_on_live_objects() {
    let parent = module("function M:armor() return 9 end");
    let mut host = Host::new(&[("parent", &parent), ("child", &marking("child", Some("parent")))]);
    let goblin = host.world.spawn_with(Goblin::default(), Spawn::new().module("child")).unwrap();
    assert_eq!(host.trail(goblin), "child Goblin Actor");
    assert_eq!(host.eval::<i32>("return trailed:armor()"), 9);
    let next = module(
        "function M:word() return 'new ' end function M:trail() return self:word() .. M.Super.trail(self) end",
    );
    host.reload("parent", &next).unwrap();
    assert_eq!(host.trail(goblin), "child new Goblin Actor");
    assert_eq!(host.eval::<i32>("return trailed:armor()"), 1);
    assert_eq!(host.world.get_mut(goblin).unwrap().armor().unwrap(), 1);
}

#[test]
fn data_and_locals_are_new_while_the_table_its_state_and_script_fields_stay() {
    let version = |n: i32| {
        module(&format!(
            "local step = {n} M.speed = {n} M.State = {{ count = 0 }}
             function M:Initialize() self.hits = 0 print('init') end
             function M:OnReload() print('again', self.hits) end
             function M:hit() self.hits = self.hits + step M.State.count = M.State.count + 1 end"
        ))
    };
    let mut host = Host::new(&[("m", &version(1))]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host.exec("before = require 'm' x:hit()");
    host.reload("m", &version(10)).unwrap();
    assert_eq!(host.printed(), ["init", "again\t1"]);
    let seen =
        host.eval("x:hit() return before == require 'm', x.hits, x.speed, before.State.count");
    assert_eq!((true, 11, 10, 2), seen);
}

#[test]
fn a_plain_helper_keeps_its_table_and_its_new_functions_use_that_table() {
    let version = |n: i32| {
        format!("local H = {{ step = {n}, State = {{ calls = 0 }} }} H.__index = H local state = H.State
             function H.next() state.calls = state.calls + 1 return H.step end return H")
    };
    let mut host = Host::new(&[("helper", &version(1))]);
    host.exec("helper = require 'helper' instance = setmetatable({}, helper) helper.next()");
    host.reload("helper", &version(2)).unwrap();
    let seen = host.eval("local first = instance.next() helper.step = 7 return first, helper.next(), helper.State.calls");
    assert_eq!((2, 7, 3), seen);
}

#[test]
fn a_failed_reload_names_the_place_and_leaves_the_old_version() {
    let timer =
        "Timer.Start{ duration = 1, iterations = 9, callback = function() print('new') end }";
    let mut host = Host::new(&[("m", &marking("old", None)), ("other", &marking("other", None))]);
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("x");
    for (text, place) in [
        (module("function M:trail( end"), "m.lua:2"),
        (
            module(&format!("function M:trail() return 'new' end {timer}\nerror('halfway')")),
            "m.lua:3: halfway",
        ),
        (module(&format!("{timer} function M:health() end")), "m.lua:2"),
        (
            format!(
                "local M = Class('other') {timer}\nfunction M:OnReload() error('late') end return M"
            ),
            "m.lua:2: late",
        ),
        ("return 1".into(), "must return a table"),
        ("return Class('m')".into(), "m -> m"),
    ] {
        says(host.reload("m", &text), &[place]);
        assert_eq!(host.trail(actor), "old Actor");
        assert!(
            host.eval::<bool>(
                "return require('m').OnReload == nil and require('m').trail == x.trail"
            )
        );
        assert!(host.pass_a_second().is_empty());
    }
    says(host.scripts.reload(&mut host.world, "othr"), &["did you mean `other`?"]);
}

#[test]
fn a_batch_runs_helpers_first_and_is_all_or_nothing() {
    let user = "local n = require('helper').n return { armor = function() return n end }";
    let mut host = Host::new(&[("user", user), ("helper", "return { n = 1 }")]);
    host.bind::<Actor>("user");
    host.spawn::<Actor>("x");
    host.write("helper", "return { n = 2 }");
    host.write("user", "error('no')");
    says(host.scripts.reload_all(&mut host.world, ["user", "helper"]), &["user.lua:1: no"]);
    assert_eq!(host.eval::<(i32, i32)>("return x:armor(), require('helper').n"), (1, 1));
    host.write("user", "pcall(require, 'helper') return {}");
    host.write("helper", "error('caught')");
    says(host.scripts.reload_all(&mut host.world, ["user", "helper"]), &["caught"]);
    host.write("helper", "return { n = 2 }");
    host.write("user", user);
    host.scripts.reload_all(&mut host.world, ["user", "helper"]).unwrap();
    assert_eq!(host.eval::<i32>("return x:armor()"), 2);
}

#[test]
fn a_new_parent_is_initialized_and_a_circle_of_parents_is_refused() {
    let hooks = module(
        "function M:Initialize() print('in') end function M:Deinitialize() print('out') end",
    );
    let mut host = Host::new(&[("m", "return Class()"), ("parent", &hooks)]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host.reload("m", "return Class('parent')").unwrap();
    says(host.reload("parent", "return Class('m')"), &["parent -> m -> parent"]);
    host.reload("m", "return Class()").unwrap();
    assert_eq!(host.printed(), ["in", "out"]);
}

#[test]
fn ten_reloads_leave_one_file_level_timer() {
    let text = module(
        "Timer.Start{ duration = 1, iterations = 9, callback = function() print('tick') end }",
    );
    let mut host = Host::new(&[("m", &text)]);
    host.scripts.require(&mut host.world, "m").unwrap();
    (0..10).for_each(|_| host.reload("m", &text).unwrap());
    assert_eq!(host.pass_a_second(), ["tick"]);
}

#[test]
fn timers_follow_changed_functions_and_end_with_removed_ones() {
    let version = |word: &str, more: &str| {
        module(&format!(
            "local function private() print('private {word}') end
             function M.changed() print('changed {word}') end {more}
             function M:Initialize()
               for _, f in ipairs{{ M.changed, private, M.removed }} do
                 Timer.Start{{ duration = 1, iterations = 9, callback = f, owner = self }}
               end
             end"
        ))
    };
    let mut host =
        Host::new(&[("m", &version("old", "function M.removed() print('removed') end"))]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    says(host.reload("m", &version("bad", "function M:OnReload() error('no') end")), &["no"]);
    assert_eq!(host.pass_a_second(), ["changed old", "private old", "removed"]);
    host.reload("m", &version("new", "")).unwrap();
    assert_eq!(host.pass_a_second(), ["changed new", "private new"]);
}

#[test]
fn listeners_and_delegates_follow_changed_functions_and_can_still_be_removed() {
    let version = |word: &str, more: &str| {
        module(&format!(
            "function M:changed() print('{word}') end {more}
             function M:Initialize()
               bell:Add(self, M.changed) bell:Add(self, M.removed) hook:Bind(self, self.changed)
             end"
        ))
    };
    let mut host =
        Host::new(&[("m", &version("old", "function M:removed() print('removed') end"))]);
    host.scripts.set_global(&mut host.world, "bell", Event::<()>::new()).unwrap();
    host.scripts.set_global(&mut host.world, "hook", Delegate::<(), ()>::new()).unwrap();
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host.reload("m", &version("new", "")).unwrap();
    host.exec("bell:Add(x, x.changed) bell:Broadcast() hook:Execute()");
    assert_eq!(host.printed(), ["new", "new"]);
    host.exec("bell:Remove(x, x.changed) assert(not bell:IsBound())");
}

#[test]
fn on_reload_runs_once_for_each_object_that_has_the_module_with_its_data() {
    let text = module(
        "function M:Initialize() M.Data(self).id = self:GetId() end
         function M:OnReload() print(M.Data(self).id) end",
    );
    let mut host = Host::new(&[("m", &text), ("child", "return Class('m')")]);
    host.bind::<Goblin>("m");
    host.exec(
        "Spawn(Native.Goblin):AddLayer('m') Spawn(Native.Actor)
         Spawn(Native.Actor, { module = 'child' }) Spawn(Native.Goblin):Destroy()",
    );
    host.reload("m", &text).unwrap();
    assert_eq!(host.printed(), ["1", "3"]);
    host.reload("child", "return Class('m')").unwrap();
    assert_eq!(host.printed(), [""; 0]);
}

#[test]
fn a_suspended_patch_comes_back_in_its_new_version_at_its_place() {
    let mut host = Host::new(&[("a", &marking("a", None)), ("b", &marking("b", None))]);
    let actor = host.spawn::<Actor>("x");
    let a = host.patch::<Actor>("a");
    host.patch::<Actor>("b");
    a.suspend(&mut host.world).unwrap();
    host.reload("a", &marking("new", None)).unwrap();
    assert_eq!(host.trail(actor), "b Actor");
    a.resume(&mut host.world).unwrap();
    assert_eq!(host.trail(actor), "b new Actor");
}

#[test]
fn a_function_without_a_receiver_comes_and_goes_with_reloads() {
    let mut host = Host::new(&[("m", &module(""))]);
    host.bind::<Actor>("m");
    for (members, bounty) in
        [("function M.bounty(n) return M.Super.bounty(n) + 1 end", 11), ("", 10)]
    {
        host.reload("m", &module(members)).unwrap();
        assert_eq!(Actor::bounty(&mut host.world, 1).unwrap(), bounty);
        assert_eq!(host.eval::<i32>("return Native.Goblin.bounty(1)"), bounty);
    }
}

#[test]
fn a_running_task_keeps_its_code_and_calls_the_new_members() {
    let version = |word: &str| {
        module(&format!(
            "function M:word() return '{word}' end
             function M:brood() Task.Wait(1) print('{word}', self:word()) end"
        ))
    };
    let mut host = Host::new(&[("m", &version("old"))]);
    host.exec("local x = Spawn(Native.Actor, { module = 'm' }) Task.Start(x, x.brood)");
    host.reload("m", &version("new")).unwrap();
    assert_eq!(host.pass_a_second(), ["old\tnew"]);
}

#[test]
fn a_call_that_reloads_its_own_module_finishes_in_the_old_version() {
    let old = module("function M:trail() reload() return 'old ' .. self.Super.trail(self) end");
    let mut host = Host::new(&[("m", &old), ("eager", "reload()")]);
    let reload = host.scripts.lua().create_function(|lua, ()| {
        Scripts::with_world(lua, |scripts, world| scripts.reload(world, "m"))
    });
    host.scripts.lua().globals().set("reload", reload.unwrap()).unwrap();
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("x");
    host.write("m", &marking("new", None));
    host.fails("require 'eager'", &["while a file or another reload is running"]);
    assert_eq!(host.world.get_mut(actor).unwrap().trail().unwrap(), "old Actor");
    assert_eq!(host.trail(actor), "new Actor");
}

#[test]
fn a_patch_from_text_has_no_file_to_reload() {
    let mut host = Host::new(&[]);
    let patch = Patch::source("fix", marking("fix", None));
    host.scripts.patch_with::<Actor>(&mut host.world, patch).unwrap();
    let error = says(host.scripts.reload(&mut host.world, "fix"), &["`fix`"]);
    assert_eq!(error.kind(), ErrorKind::NotFound);
}
