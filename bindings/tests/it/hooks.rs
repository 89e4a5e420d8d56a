//! `Initialize` and `Deinitialize`, as objects and layers come and go.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use overlua::prelude::*;

use crate::host::{Actor, Goblin, Host, Knight, module, says};

#[derive(Class, Default)]
struct Fuse;

#[functions]
impl Fuse {
    #[function]
    fn blow() {
        panic!("blown");
    }
}

/// The modules `a` to `d` print their hooks, and then run the global `enter_a` or `leave_a`.
/// Actors have `a`, and goblins `b` above it.
fn hooked() -> Host {
    let mut host = Host::with(|registry| registry.register::<Fuse>().map(drop), &[]);
    for name in ["a", "b", "c", "d"] {
        let hooks = format!(
            "function M:Initialize(args)
               print('+{name}' .. self:GetId())
               if enter_{name} then enter_{name}(self, args, M) end
             end
             function M:Deinitialize()
               print('-{name}' .. self:GetId())
               if leave_{name} then leave_{name}(self, M) end
             end"
        );
        host.write(name, &module(&hooks));
    }
    host.bind::<Actor>("a");
    host.bind::<Goblin>("b");
    host
}

impl Host {
    fn hooks(&self) -> String {
        self.printed().join(" ")
    }

    fn spawn_goblin(&mut self, module: &str) -> Result<Handle<Goblin>> {
        self.world.spawn_with(Goblin::default(), Spawn::new().module(module))
    }
}

#[test]
fn every_way_to_spawn_and_to_end_runs_each_hook_once_in_order() {
    let mut host = hooked();
    host.patch::<Actor>("d");
    let own = || Spawn::new().module("c");
    let first = host.spawn_goblin("c").unwrap();
    let by_name = host.world.spawn_by_name("Goblin", own()).unwrap();
    host.world.spawn_copy(first, own().parent(first)).unwrap();
    host.exec("x = Spawn(Native.Goblin, { module = 'c' })");
    host.exec("Spawn(Native.Goblin, { module = 'c', lifetime = 'managed' })");
    host.world.spawn_with(Goblin::default(), own().lifetime(overlua::Lifetime::Counted)).unwrap();
    let each =
        |hooks: &str, ids: [u8; 6]| ids.map(|id| hooks.replace('#', &id.to_string())).join(" ");
    assert_eq!(host.hooks(), each("+a# +b# +c# +d#", [1, 2, 3, 4, 5, 6]));
    host.world.flush().unwrap();
    host.world.destroy(first).unwrap();
    host.world.queue_destroy(by_name).unwrap();
    host.exec("x:Destroy()");
    host.world.flush().unwrap();
    host.world.collect().unwrap();
    assert_eq!(host.hooks(), each("-d# -c# -b# -a#", [6, 1, 3, 4, 2, 5]));
}

#[test]
fn a_spawn_runs_the_hooks_that_its_class_has_at_that_time() {
    let mut host = hooked();
    let round = |host: &mut Host| {
        host.printed();
        let knight = host.world.spawn(Knight::default()).unwrap();
        host.world.destroy(knight).unwrap();
        host.hooks().replace(char::is_numeric, "")
    };
    assert_eq!(round(&mut host), "+a -a");
    let patch = host.patch::<Knight>("c");
    assert_eq!(round(&mut host), "+a +c -c -a");
    patch.suspend(&mut host.world).unwrap();
    assert_eq!(round(&mut host), "+a +c -c -a");
    patch.restore(&mut host.world).unwrap();
    host.reload("a", &module("")).unwrap();
    assert_eq!(round(&mut host), "");
    host.reload("a", &module("function M:Deinitialize() print('out') end")).unwrap();
    assert_eq!(round(&mut host), "out");
    host.reload("a", "return { Initialize = function() print('in') end }").unwrap();
    assert_eq!(round(&mut host), "in");
    host.reload("a", "return Class('d')").unwrap();
    assert_eq!(round(&mut host), "+d -d");
}

#[test]
fn an_object_that_lua_never_saw_gets_a_deinitialize_that_a_reload_added() {
    let mut host = Host::new(&[("m", &module(""))]);
    host.bind::<Actor>("m");
    let actor = host.world.spawn(Actor::default()).unwrap();
    host.reload("m", &module("function M:Deinitialize() print(self, self.health) end")).unwrap();
    host.world.destroy(actor).unwrap();
    assert_eq!(host.printed(), ["Actor#1\t0"]);
}

#[test]
fn args_reach_every_layer_of_a_spawn_and_only_the_new_one_of_a_patch() {
    let mut host = hooked();
    host.exec(
        "local got = {}
         for _, name in ipairs { 'a', 'b', 'c', 'd' } do
           _G['enter_' .. name] = function(_, args) got[name] = args end
         end
         for _, args in ipairs { { 1 }, 'text', 7, false, print } do
           local goblin = Spawn(Native.Goblin, { module = 'c', args = args })
           goblin:AddLayer('d', goblin)
           assert(got.a == args and got.b == args and got.c == args and got.d == goblin)
         end",
    );
}

#[test]
fn missing_args_are_an_empty_table_that_no_other_object_has_written_to() {
    let mut host = hooked();
    host.exec(
        "function enter_a(self, args) assert(next(args) == nil) args.mark, self.args = self, args end
         enter_c = enter_a
         x, y = Spawn(Native.Actor), Spawn(Native.Actor)",
    );
    host.spawn::<Actor>("z");
    host.spawn::<Actor>("w");
    host.exec(
        "for _, it in ipairs { x, y, z, w } do assert(it.args.mark == it) it:AddLayer('c') end",
    );
}

#[test]
fn the_object_is_whole_in_both_hooks() {
    let mut host = hooked();
    host.write("plate", "return { armor = function() return 5 end, tint = 'red' }");
    host.exec(
        "local function whole(self)
           assert(IsValid(self) and self.rage == 3 and self:GetTag() == 'it' and self:GetParent() == zone)
           assert(self:armor() == 5 and self.tint == 'red' and self:take_damage(6) == 1)
         end
         zone = Spawn(Native.Knight)
         function enter_a(self, _, M) whole(self) self.note, M.Data(self).n = 1, 2 end
         function leave_a(self, M)
           if self ~= zone then whole(self) print(self.note, M.Data(self).n, self.health) end
         end
         Spawn(Native.Goblin, { module = 'plate', properties = { rage = 3 }, parent = zone, tag = 'it' })
         zone:Destroy()",
    );
    assert_eq!(host.hooks(), "+a1 +a2 +b2 -a1 -b2 -a2 1\t2\t-2");
}

#[test]
fn a_failed_initialize_ends_the_layers_below_it_and_starts_none_above() {
    for (failing, hooks) in [("a", "+a1"), ("b", "+a1 +b1 -a1"), ("c", "+a1 +b1 +c1 -b1 -a1")] {
        let mut host = hooked();
        host.exec(&format!("function enter_{failing}(self) leaked = self error('no') end"));
        let error = says(host.spawn_goblin("c"), &["no"]);
        assert_eq!((error.layer(), &*host.hooks()), (Some(failing), hooks));
        assert!(error.traceback().unwrap().contains(&format!("{failing}.lua:4")), "{error}");
        assert_eq!(host.world.object_count(), 0);
        host.exec(&format!("assert(not IsValid(leaked)) enter_{failing} = nil"));
        host.spawn_goblin("c").unwrap();
        assert_eq!(host.hooks(), "+a2 +b2 +c2");
    }
}

#[test]
fn a_spawn_that_fails_before_initialize_runs_no_hook() {
    let mut host = hooked();
    host.write("unfit", "return { rage = 1 }");
    for _ in 0..2 {
        host.fails("Spawn(Native.Goblin, { properties = { rage = 'x' } })", &["Goblin.rage"]);
        host.fails("Spawn(Native.Goblin, { properties = { rgae = 1 } })", &["`rage`"]);
        says(host.spawn_goblin("missing"), &["missing"]);
        says(host.spawn_goblin("unfit"), &["which is a property"]);
    }
    assert_eq!((&*host.hooks(), host.world.object_count()), ("", 0));
}

#[test]
fn a_failed_spawn_takes_back_its_timers_and_tasks_but_not_those_of_a_spawn_within_it() {
    let starter = module(
        "function M:Initialize(args)
           Timer.Start{ duration = 1, callback = function() print('timer', args.name) end }
           Task.Start(nil, function() Task.Wait(1) print('task', args.name) end)
           if args.name == 'outer' then
             Spawn(Native.Actor, { module = 'm', args = { name = 'inner' } })
             error('no')
           end
         end",
    );
    let mut host = Host::new(&[("m", &starter)]);
    host.fails("Spawn(Native.Actor, { module = 'm', args = { name = 'outer' } })", &["no"]);
    host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
    assert_eq!(host.printed(), ["timer\tinner", "task\tinner"]);
}

#[test]
fn a_failed_deinitialize_does_not_keep_the_others_from_running() {
    let mut host = hooked();
    let goblin = host.spawn_goblin("c").unwrap();
    host.exec("function leave_c() error('first') end function leave_b() error('second') end");
    let error = host.world.destroy(goblin).unwrap_err();
    let layers: Vec<_> = error.failures().iter().map(Error::layer).collect();
    assert_eq!(layers, [Some("c"), Some("b")]);
    assert_eq!((&*host.hooks(), host.world.object_count()), ("+a1 +b1 +c1 -c1 -b1 -a1", 0));
}

#[test]
fn a_panic_in_a_hook_resumes_after_the_object_has_ended() {
    for (hook, hooks) in [("enter_b", "+a1 +b1 -a1"), ("leave_b", "+a1 +b1 +c1 -c1 -b1 -a1")] {
        let mut host = hooked();
        host.exec(&format!("function {hook}() pcall(Native.Fuse.blow) end"));
        let life = || host.spawn_goblin("c").and_then(|goblin| host.world.destroy(goblin));
        let panic = catch_unwind(AssertUnwindSafe(life)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"blown"));
        assert_eq!((&*host.hooks(), host.world.object_count()), (hooks, 0));
        host.exec("Spawn(Native.Knight):Destroy()");
    }
}

#[test]
fn a_hook_may_change_its_own_object_and_each_hook_still_runs_once() {
    for (deed, hooks) in [
        ("function enter_b(self) self:Destroy() end", "+a1 +b1 -b1 -a1"),
        ("function enter_b(self) self:QueueDestroy() end", "+a1 +b1 +c1 -c1 -b1 -a1"),
        ("function enter_a(self) self:AddLayer('d') end", "+a1 +d1 +b1 +c1 -d1 -c1 -b1 -a1"),
        (
            "function enter_a(self) self:AddLayer('d'):Restore() end",
            "+a1 +d1 -d1 +b1 +c1 -c1 -b1 -a1",
        ),
        (
            "function leave_b(self) self:Destroy() self:QueueDestroy() end",
            "+a1 +b1 +c1 -c1 -b1 -a1",
        ),
        ("function leave_b(self) self:AddLayer('d') end", "+a1 +b1 +c1 -c1 -b1 -a1"),
        (
            "function enter_c(self) layer = self:AddLayer('d') end function leave_b() layer:Restore() end",
            "+a1 +b1 +c1 +d1 -d1 -c1 -b1 -a1",
        ),
        (
            "function enter_c(self) layer = self:AddLayer('d') end function leave_d() layer:Restore() end",
            "+a1 +b1 +c1 +d1 -d1 -c1 -b1 -a1",
        ),
        (
            "function enter_c(self) self:AddLayer('d'):Restore() end
             function leave_d(self) self:Destroy() end",
            "+a1 +b1 +c1 +d1 -d1 -c1 -b1 -a1",
        ),
    ] {
        let mut host = hooked();
        host.exec(deed);
        host.exec("local it = Spawn(Native.Goblin, { module = 'c' }) if IsValid(it) then it:Destroy() end");
        host.world.flush().unwrap();
        assert_eq!((&*host.hooks(), host.world.object_count()), (hooks, 0), "{deed}");
    }
}

#[test]
fn a_layer_that_the_host_removes_or_adds_during_a_spawn_has_paired_hooks() {
    let mut host = hooked();
    let patch = host.patch::<Goblin>("c");
    let swap = host.scripts.lua().create_function(move |lua, ()| {
        Scripts::with_world(lua, |scripts, world| {
            patch.restore(world)?;
            scripts.patch::<Goblin>(world, "d").map(drop)
        })
    });
    host.scripts.lua().globals().set("swap", swap.unwrap()).unwrap();
    host.exec("function enter_a() swap() end Spawn(Native.Goblin):Destroy()");
    assert_eq!(host.hooks(), "+a1 +d1 +b1 -d1 -b1 -a1");
}

#[test]
fn hooks_may_spawn_and_destroy_objects_of_their_own_class() {
    let mut host = hooked();
    host.exec(
        "function enter_a(self) if self:GetId() == 1 then self.twin = Spawn(Native.Goblin) end end
         function leave_b(self) if self.twin then self.twin:Destroy() heir = Spawn(Native.Goblin) end end
         Spawn(Native.Goblin):Destroy()
         assert(heir.twin == nil)",
    );
    assert_eq!(host.hooks(), "+a1 +a2 +b2 +b1 -b1 -b2 -a2 +a3 +b3 -a1");
}

#[test]
fn an_initialize_that_spawns_without_end_is_an_error_that_leaves_no_object() {
    let mut host = hooked();
    host.exec("function enter_b() Spawn(Native.Goblin) end");
    assert_eq!(host.world.spawn(Goblin::default()).unwrap_err().kind(), ErrorKind::Recursion);
    assert_eq!(host.world.object_count(), 0);
}

#[test]
fn a_failed_add_layer_leaves_the_object_as_it_was() {
    let mut host = hooked();
    host.write(
        "bad",
        "local M = Class('c') M.tint = 1 function M:Initialize() error('no') end return M",
    );
    host.spawn::<Knight>("knight");
    host.fails("knight:AddLayer('bad')", &["bad.lua:1: no"]);
    host.exec("assert(knight.tint == nil) knight:Destroy()");
    assert_eq!(host.hooks(), "+a1 +c1 -c1 -a1");
}

#[test]
fn a_new_object_gets_none_of_the_fields_and_data_of_earlier_ones() {
    let mut host = hooked();
    host.exec(
        "local seen = {}
         function enter_a(self, _, M)
           assert(not seen[self] and next(self) == nil and next(M.Data(self)) == nil)
           seen[self], self.note, self[1], M.Data(self).n = true, 1, 2, 3
         end
         function leave_a(self, M) self.late, M.Data(self).late = 1, 2 end",
    );
    for _ in 0..300 {
        let knight = host.world.spawn(Knight::default()).unwrap();
        host.world.destroy(knight).unwrap();
    }
    assert_eq!(host.printed().len(), 600);
}

#[test]
fn modules_end_before_destructors_and_observers_and_begin_before_observers() {
    let mut host = hooked();
    let say = |world: &mut World, word: &str| {
        Scripts::of(world).unwrap().exec(world, &format!("print('{word}')")).unwrap();
    };
    host.world.observe_spawn::<Actor>(move |world, _| say(world, "spawned"));
    host.world.observe_destroy::<Actor>(move |world, _| say(world, "observed"));
    let goblin = host.spawn_goblin("c").unwrap();
    host.world.on_destroy(goblin, move |world, _| say(world, "destructor")).unwrap();
    host.world.destroy(goblin).unwrap();
    assert_eq!(host.hooks(), "+a1 +b1 +c1 spawned -c1 -b1 -a1 destructor observed");
}

#[test]
fn a_suspended_layer_keeps_its_data_and_still_ends_with_its_object() {
    let mut host = hooked();
    host.exec(
        "function enter_c(self, _, M) M.Data(self).n = 7 end
         function leave_c(self, M) print(M.Data(self).n) end",
    );
    let knight = host.spawn::<Knight>("knight");
    host.patch::<Knight>("c").suspend(&mut host.world).unwrap();
    host.world.destroy(knight).unwrap();
    assert_eq!(host.hooks(), "+a1 +c1 -c1 7 -a1");
}
