//! Overridable systems.

use bevy_ecs::schedule::{MultiThreadedExecutor, ScheduleLabel, SingleThreadedExecutor};
use overlua::Patch;
use overlua_bevy::with_scripts;

use crate::support::*;

#[derive(Resource, Default)]
struct Log(Vec<String>);

#[overlua::overridable(group = "rules")]
fn wage(base: i32) -> i32 {
    base
}

fn work(
    mut runs: Local<u32>,
    changed: Query<&Health, Changed<Health>>,
    mut log: ResMut<Log>,
    mut commands: Commands,
) {
    *runs += 1;
    log.0.push(format!("run {} changed {} wage {}", *runs, changed.iter().count(), wage(1)));
    commands.spawn(Marker);
}

fn audit(markers: Query<&Marker>, mut log: ResMut<Log>) {
    log.0.push(format!("markers {}", markers.iter().count()));
}

fn patch(app: &mut App, class: &str, body: &str) -> overlua::Layer {
    let text = format!("local overlua = require('overlua') local M = Class() {body} return M");
    let patch = Patch::source(class, text);
    with_scripts(app.world_mut(), |scripts, world| scripts.patch_class(world, class, patch))
        .unwrap()
}

fn workshop() -> App {
    let mut app = game_with(OverluaPlugin::new().group("rules"), &[]);
    app.init_resource::<Log>().add_systems(Update, work.overridable("work"));
    app
}

fn frame(app: &mut App) -> Vec<String> {
    app.update();
    std::mem::take(&mut app.world_mut().resource_mut::<Log>().0)
}

#[test]
fn a_system_keeps_its_state_order_and_conditions_under_both_executors() {
    for (is_parallel, is_wrapped) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut app = game(&[]);
        let is_dry = |weather: Res<Weather>| weather.rain == 0.0;
        app.init_resource::<Log>();
        app.add_systems(Update, (audit.after(work), work.overridable("work").run_if(is_dry)));
        app.edit_schedule(Update, |schedule| {
            if is_parallel {
                schedule.set_executor(MultiThreadedExecutor::new());
            } else {
                schedule.set_executor(SingleThreadedExecutor::new());
            }
        });
        app.named("e", Health { hp: 1 });
        if is_wrapped {
            patch(
                &mut app,
                "Systems",
                "function M.work() wraps = (wraps or 0) + 1 M.Super.work() end",
            );
        }
        assert_eq!(frame(&mut app), ["run 1 changed 1 wage 1", "markers 1"]);
        assert_eq!(frame(&mut app), ["run 2 changed 0 wage 1", "markers 2"]);
        app.lua("e.Health.hp = 2 overlua.GetResources().Weather.rain = 1");
        assert_eq!(frame(&mut app), ["markers 2"]);
        app.lua("overlua.GetResources().Weather.rain = 0");
        assert_eq!(frame(&mut app), ["run 3 changed 1 wage 1", "markers 3"]);
        app.lua(if is_wrapped { "assert(wraps == 3)" } else { "assert(wraps == nil)" });
        app.assert_no_errors();
    }
}

#[test]
fn a_script_runs_instead_of_a_system_or_around_it_and_sees_its_commands() {
    let mut app = workshop();
    let layer = patch(&mut app, "Systems", "function M.work() end");
    assert_eq!(frame(&mut app), [""; 0]);
    with_scripts(app.world_mut(), |_, world| layer.restore(world)).unwrap();
    let twice = "function M.work()
        M.Super.work() M.Super.work()
        markers = 0
        for _ in overlua.Query(Native.Marker) do markers = markers + 1 end
      end";
    patch(&mut app, "Systems", twice);
    assert_eq!(frame(&mut app).len(), 2);
    app.lua("assert(markers == 2)");
    app.fails("Native.Systems.work()", "only in its turn");
    app.assert_no_errors();
}

#[test]
fn a_failing_override_has_the_system_run_once() {
    for body in ["error('early')", "M.Super.work() error('late')"] {
        let mut app = workshop();
        patch(&mut app, "Systems", &format!("function M.work() {body} end"));
        assert_eq!(frame(&mut app), ["run 1 changed 0 wage 1"]);
        assert_eq!(app.errors().len(), 1);
    }
}

#[test]
fn plain_functions_reach_their_layers_but_not_the_ecs() {
    let mut app = workshop();
    let raise = "function M.wage(base) if peek then return overlua.GetResources().Weather.rain end return base + 4 end";
    patch(&mut app, "rules", raise);
    assert_eq!(frame(&mut app), ["run 1 changed 0 wage 5"]);
    patch(&mut app, "Systems", "function M.work() M.Super.work() end");
    assert_eq!(frame(&mut app), ["run 2 changed 0 wage 5"]);
    app.lua("peek = true");
    assert_eq!(frame(&mut app), ["run 3 changed 0 wage 1"]);
    assert!(app.errors()[0].message().contains("out of reach"));
}

#[test]
fn an_entity_that_a_plain_function_spawns_joins_the_ecs_afterwards() {
    const FILES: Files =
        &[("hand.lua", "return { update = function(self) self.Health = { hp = 3 } end }")];
    let mut app = game_with(OverluaPlugin::new().group("rules"), FILES);
    app.init_resource::<Log>().add_systems(Update, work.overridable("work"));
    let hire = "function M.wage() Spawn(Native.Entity, { module = 'hand' }) return 1 end";
    patch(&mut app, "rules", hire);
    app.frames(1);
    assert_eq!(app.world_mut().query::<&Health>().single(app.world()).unwrap().hp, 3);
    app.assert_no_errors();
}

#[test]
fn a_system_in_a_nested_schedule_is_overridden_too() {
    #[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
    struct Inner;
    let mut app = game(&[]);
    let outer = |ecs: &mut World| ecs.run_schedule(Inner);
    app.init_resource::<Log>().add_systems(Inner, work.overridable("work"));
    app.add_systems(Update, outer.overridable("outer"));
    patch(
        &mut app,
        "Systems",
        "function M.outer() M.Super.outer() end function M.work() M.Super.work() M.Super.work() end",
    );
    assert_eq!(frame(&mut app).len(), 2);
    app.assert_no_errors();
}

#[test]
fn an_app_has_any_number_of_overridable_systems() {
    let mut app = game(&[]);
    app.init_resource::<Log>();
    for number in 0..100 {
        app.add_systems(Update, audit.overridable(format!("audit{number}").leak()));
    }
    patch(&mut app, "Systems", "function M.audit0() end function M.audit99() end");
    assert_eq!(frame(&mut app).len(), 98);
}

#[test]
fn a_panic_in_a_wrapped_system_leaves_the_app_its_world() {
    let mut app = game(&[]);
    let explode = |_: Res<Weather>| assert_eq!(1, 2, "boom");
    app.add_systems(Update, explode.overridable("explode"));
    let e = app.named("e", Health { hp: 1 });
    patch(&mut app, "Systems", "function M.explode() M.Super.explode() end");
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| app.update())).is_err());
    assert_eq!(app.of::<Health>(e).hp, 1);
    app.lua("assert(e.Health.hp == 1)");
}
