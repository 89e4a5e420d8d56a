//! Nanoseconds for each of 1,000 entities on `bevy_mod_scripting`, with one Lua state for each script.

use std::time::{Duration, Instant};

use bevy_app::{App, PluginGroup, TaskPoolPlugin, Update};
use bevy_asset::{AssetPlugin, Assets};
use bevy_ecs::prelude::*;
use bevy_mod_scripting::core::script::ContextPolicy;
use bevy_mod_scripting::prelude::*;
use bevy_reflect::Reflect;

const COUNT: usize = 1000;

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Health {
    hp: i32,
}

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Pos {
    x: f32,
    y: f32,
}

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Vel {
    x: f32,
    y: f32,
}

/// The field of Bevy's `Transform` that the nested write uses.
#[derive(Component, Reflect)]
#[reflect(Component)]
struct Place {
    translation: Pos,
}

callback_labels!(OnUpdate => "update");

/// Each row's name, the body of its `update`, and what [`outcome`] is after one run. Only the last
/// row's script is on every entity.
const ROWS: [(&str, &str, [f32; 4]); 5] = [
    (
        "Get a component, read a field",
        "local n = 0 for i = 1, #all do n = n + get(all[i], Health).hp end
        if n == #all then get(all[1], Health).hp = 1001 end",
        [2.0, 0.0, 0.0, 0.0],
    ),
    ("The same, write", "for i = 1, #all do get(all[i], Health).hp = 2 end", [2.0, 0.0, 0.0, 0.0]),
    (
        "Nested write",
        "for i = 1, #all do get(all[i], Place).translation.x = 3 end",
        [1.0, 0.0, 0.0, 3.0],
    ),
    (
        "Query of two components, add x and y",
        "for _, found in ipairs(world.query():component(Pos):component(Vel):build()) do
            local both = found:components()
            local pos, vel = both[1], both[2]
            pos.x = pos.x + vel.x pos.y = pos.y + vel.y
        end",
        [1.0, 1.0, 2.0, 0.0],
    ),
    (
        "`update(dt)` that changes a field",
        "local health = get(entity, Health) health.hp = health.hp + 1",
        [2.0, 0.0, 0.0, 0.0],
    ),
];

const START: &str = "local get, named, all = world.get_component, world.get_type_by_name, {}
    local Health, Pos, Vel, Place = named('Health'), named('Pos'), named('Vel'), named('Place')";
const LIST: &str = "for i, found in ipairs(world.query():component(Health):build()) do all[i] = found:entity() end";

/// The means of the values that the rows change.
fn outcome(ecs: &mut World) -> [f32; 4] {
    let mut all = ecs.query::<(&Health, &Pos, &Place)>();
    let sums = all.iter(ecs).fold([0.0; 4], |[hp, x, y, far], (health, pos, place)| {
        [hp + health.hp as f32, x + pos.x, y + pos.y, far + place.translation.x]
    });
    sums.map(|sum| sum / COUNT as f32)
}

fn game(body: &str, is_on_each: bool) -> App {
    let mut app = App::new();
    let lua = LuaScriptingPlugin::default().set_context_policy(ContextPolicy::per_script());
    app.add_plugins((TaskPoolPlugin::default(), AssetPlugin::default(), BMSPlugin.set(lua)))
        .register_type::<Health>()
        .register_type::<Pos>()
        .register_type::<Vel>()
        .register_type::<Place>()
        .add_systems(Update, event_handler::<OnUpdate, LuaScriptingPlugin>);
    app.finish();
    let ecs = app.world_mut();
    let list = if is_on_each { "" } else { LIST };
    let script = ScriptAsset::new(format!("{START} {list} function update(dt) {body} end"));
    let script = ecs.resource_mut::<Assets<ScriptAsset>>().add(script.with_language(Language::Lua));
    for index in 0..COUNT {
        let origin = || Pos { x: 0.0, y: 0.0 };
        let place = Place { translation: origin() };
        let mut entity = ecs.spawn((Health { hp: 1 }, origin(), Vel { x: 1.0, y: 2.0 }, place));
        if is_on_each || index == 0 {
            entity.insert(ScriptComponent(vec![script.clone()]));
        }
    }
    // The peer loads its scripts over several frames.
    (0..COUNT).for_each(|_| app.update());
    app
}

fn frame(app: &mut App) {
    let call = ScriptCallbackMessage::new_for_all_scripts(OnUpdate, vec![ScriptValue::Float(0.0)]);
    app.world_mut().write_message(call);
    app.update();
}

fn main() {
    println!("| Row | Best | Mean |\n|---|--:|--:|");
    for (index, (name, body, expected)) in ROWS.into_iter().enumerate() {
        let mut app = game(body, index == ROWS.len() - 1);
        frame(&mut app);
        assert_eq!(outcome(app.world_mut()), expected, "{name}");
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < Duration::from_secs(2) {
            let batch = Instant::now();
            (0..10).for_each(|_| frame(&mut app));
            times.push(batch.elapsed().as_nanos() as f64 / (10 * COUNT) as f64);
        }
        let best = times.iter().copied().fold(f64::NAN, f64::min);
        println!("| {name} | {best:.0} | {:.0} |", times.iter().sum::<f64>() / times.len() as f64);
    }
}
