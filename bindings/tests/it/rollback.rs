//! What a failed change takes back, and what ends with a layer.

use std::time::Duration;

use overlua::prelude::*;

use crate::host::{Actor, Host, marking, module, says};

/// Starts a listener, a timer and a task for `OWNER`.
const BUSY: &str = "
    bell:Add(OWNER, function() print('listener') end)
    Timer.Start{ duration = 1, iterations = 99, owner = OWNER, callback = function() print('timer') end }
    Task.Start(OWNER, function() while true do Task.Wait(1) print('task') end end)
";

fn busy(owner: &str) -> String {
    BUSY.replace("OWNER", owner)
}

fn host() -> (Host, Handle<Actor>) {
    let mut host = Host::new(&[]);
    host.scripts.set_global(&mut host.world, "bell", Event::<()>::new()).unwrap();
    let actor = host.spawn::<Actor>("actor");
    (host, actor)
}

/// How many listeners, timers and tasks run in a second with one ring of the bell.
fn activity(host: &mut Host) -> usize {
    host.exec("bell:Broadcast()");
    host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
    host.printed().len()
}

type Attach = fn(&mut Host, Handle<Actor>, &str) -> Result<()>;

/// Each way to put a module with this text on an actor.
const WAYS: [Attach; 8] = [
    |host, _, _| host.scripts.exec(&mut host.world, "Spawn(Native.Actor, { module = 'm' })"),
    |host, _, _| host.scripts.bind::<Actor>(&mut host.world, "m").map(drop),
    |host, _, _| host.scripts.patch::<Actor>(&mut host.world, "m").map(drop),
    |host, actor, _| host.scripts.bind_object(&mut host.world, actor, "m").map(drop),
    |host, _, _| host.scripts.exec(&mut host.world, "actor:AddLayer('m')"),
    |host, _, _| host.world.spawn_with(Actor::default(), Spawn::new().module("m")).map(drop),
    |h, _, text| h.scripts.patch_with::<Actor>(&mut h.world, Patch::source("m", text)).map(drop),
    |h, actor, text| {
        h.scripts.patch_object(&mut h.world, actor, Patch::source("m", text)).map(drop)
    },
];

fn takes_everything_back(members: &str) {
    let text = module(&format!("function M:trail() return 'm' end M.tint = 1 {members}"));
    for (way, attach) in WAYS.iter().enumerate() {
        let (mut host, actor) = host();
        host.write("m", &text);
        attach(&mut host, actor, &text).unwrap_err();
        assert_eq!((&*host.trail(actor), host.world.object_count()), ("Actor", 1));
        host.exec("assert(actor.tint == nil)");
        assert_eq!(activity(&mut host), 0, "way {way}");
    }
}

#[test]
fn a_file_that_fails_takes_back_what_it_started() {
    takes_everything_back(&format!("{} error('no')", busy("nil")));
}

#[test]
fn an_initialize_that_fails_takes_back_what_it_started() {
    for owner in ["nil", "self", "actor"] {
        takes_everything_back(&format!("function M:Initialize() {} error('no') end", busy(owner)));
    }
}

#[test]
fn other_effects_of_a_failed_bind_stay() {
    let (mut host, actor) = host();
    let members =
        "function M:Initialize() self.health, self.note = 5, Spawn(Native.Goblin) error('no') end";
    host.write("m", &module(members));
    says(host.scripts.bind_object(&mut host.world, actor, "m"), &["no"]);
    host.exec("assert(actor.health == 5 and IsValid(actor.note))");
}

#[test]
fn a_module_that_leaves_one_object_ends_only_its_own_work_for_that_object() {
    let (mut host, _) = host();
    let text = module(&format!("function M:Initialize() {} end", busy("self")));
    host.write("a", &text);
    host.write("b", &text);
    host.exec("layer = actor:AddLayer('a') actor:AddLayer('b') Spawn(Native.Actor):AddLayer('a')");
    host.exec(&busy("actor"));
    assert_eq!(activity(&mut host), 12);
    host.exec("layer:Restore()");
    assert_eq!(activity(&mut host), 9);
    host.exec("actor:Destroy()");
    assert_eq!(activity(&mut host), 3);
}

#[test]
fn a_replaced_module_ends_its_work_though_it_has_no_hook_and_a_suspended_one_does_not() {
    let (mut host, _) = host();
    host.write("old", &module(&format!("function M:start() {} end", busy("self"))));
    host.write("new", &module(""));
    let old = host.bind::<Actor>("old");
    host.exec("actor:start()");
    old.suspend(&mut host.world).unwrap();
    assert_eq!(activity(&mut host), 3);
    host.bind::<Actor>("new");
    assert_eq!((activity(&mut host), old.is_installed(&host.world)), (0, false));
}

#[test]
fn a_patch_from_text_ends_what_it_started_at_file_level_when_it_leaves_its_class() {
    let (mut host, _) = host();
    let patch = Patch::source("fix", module(&busy("nil")));
    for _ in 0..2 {
        let layer = host.scripts.patch_with::<Actor>(&mut host.world, patch.clone()).unwrap();
        assert_eq!(activity(&mut host), 3);
        layer.restore(&mut host.world).unwrap();
        assert_eq!(activity(&mut host), 0);
    }
}

#[test]
fn ten_reloads_leave_one_of_each_thing_that_the_file_starts_and_a_failed_one_leaves_the_old() {
    let (mut host, _) = host();
    let text = module(&busy("nil"));
    host.write("m", &text);
    host.bind::<Actor>("m");
    (0..10).for_each(|_| host.reload("m", &text).unwrap());
    assert_eq!(activity(&mut host), 3);
    let failing = format!("{0} function M:OnReload() {0} error('no') end", busy("nil"));
    says(host.reload("m", &module(&failing)), &["no"]);
    assert_eq!(activity(&mut host), 3);
}

#[test]
fn a_module_that_does_not_fit_takes_back_what_its_file_started() {
    takes_everything_back(&format!("{} M.health = 1", busy("nil")));
}

#[test]
fn an_initialize_that_fails_takes_back_what_its_file_started() {
    takes_everything_back(&format!("{} function M:Initialize() error('no') end", busy("nil")));
}

#[test]
fn a_module_that_was_refused_is_read_again_once_it_is_mended() {
    for broken in ["error('no')", "M.health = 1", "function M:Initialize() error('no') end"] {
        for (way, attach) in WAYS.iter().enumerate() {
            let (mut host, actor) = host();
            host.write("m", &module(broken));
            attach(&mut host, actor, &module(broken)).unwrap_err();
            host.write("m", &marking("m", None));
            let outcome = attach(&mut host, actor, &marking("m", None));
            assert!(outcome.is_ok(), "way {way}, {broken}: {outcome:?}");
        }
    }
}

#[test]
fn a_patch_from_text_ends_what_it_started_at_file_level_when_it_leaves_its_object() {
    let (mut host, actor) = host();
    let patch = Patch::source("fix", module(&busy("nil")));
    let layer = host.scripts.patch_object(&mut host.world, actor, patch).unwrap();
    assert_eq!(activity(&mut host), 3);
    layer.restore(&mut host.world).unwrap();
    assert_eq!(activity(&mut host), 0);
}

#[test]
fn a_patch_from_text_ends_what_it_started_when_its_last_object_dies() {
    let (mut host, actor) = host();
    let (other, patch) = (host.spawn::<Actor>("other"), Patch::source("fix", module(&busy("nil"))));
    for object in [actor, other] {
        host.scripts.patch_object(&mut host.world, object, patch.clone()).unwrap();
    }
    host.world.destroy(actor).unwrap();
    assert_eq!(activity(&mut host), 3);
    host.world.destroy(other).unwrap();
    assert_eq!(activity(&mut host), 0);
}

#[test]
fn a_refused_parent_is_read_again_and_a_module_that_was_loaded_before_stays() {
    let (mut host, actor) = host();
    host.write("parent", &module("M.health = 1"));
    host.write("m", &marking("m", Some("parent")));
    says(host.scripts.bind::<Actor>(&mut host.world, "m"), &["is a property"]);
    host.write("parent", &marking("parent", None));
    host.bind::<Actor>("m");
    assert_eq!(host.trail(actor), "m parent Actor");

    host.write("early", &module(&format!("{} M.health = 1", busy("nil"))));
    host.exec("early = require('early')");
    says(host.scripts.patch::<Actor>(&mut host.world, "early"), &["is a property"]);
    host.exec("assert(early == require('early'))");
    assert_eq!(activity(&mut host), 3);
}

#[test]
fn a_panic_takes_back_as_much_as_an_error() {
    let text =
        module(&format!("{} function M:Initialize() {} crash() end", busy("nil"), busy("nil")));
    for (way, attach) in WAYS.iter().enumerate() {
        let (mut host, actor) = host();
        let lua = host.scripts.lua().clone();
        let crash = lua.create_function(|_, ()| -> overlua::mlua::Result<()> { panic!("crash") });
        lua.globals().set("crash", crash.unwrap()).unwrap();
        host.write("m", &text);
        let attempt = std::panic::AssertUnwindSafe(|| attach(&mut host, actor, &text));
        assert!(std::panic::catch_unwind(attempt).is_err());
        assert_eq!((&*host.trail(actor), host.world.object_count()), ("Actor", 1));
        assert_eq!(activity(&mut host), 0, "way {way}");
    }
}
