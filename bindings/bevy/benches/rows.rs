//! Nanoseconds for each of 1,000 entities, beside hand-written `mlua`.
//!
//! `cargo bench -p overlua-bevy --bench rows` measures. Under `cargo test`, each row runs once and only
//! its result is checked. With `--count` in place of `--bench`, each contender runs a row 60 times
//! within `overlua_counted`, for callgrind's `--toggle-collect` and `--dump-after`. A further argument
//! picks the rows whose names contain it.

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use overlua::MemorySource;
use overlua::mlua::{self, Function, Lua, UserData, UserDataFields, Value};
use overlua_bevy::prelude::*;
use overlua_bevy::with_scripts;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const COUNT: usize = 1000;

#[derive(Component, Reflect)]
struct Health {
    hp: i32,
}

#[derive(Component, Reflect)]
struct Pos {
    x: f32,
    y: f32,
}

#[derive(Component, Reflect)]
struct Vel {
    x: f32,
    y: f32,
}

/// Each row's name and its Lua, which is the same for both sides. The last row is `UPDATE`.
const ROWS: [(&str, &str); 5] = [
    (
        "Get a component, read a field",
        "local n = 0 for i = 1, #all do n = n + all[i].Health.hp end assert(n == #all)",
    ),
    ("The same, write", "for i = 1, #all do all[i].Health.hp = 2 end"),
    ("Nested write", "for i = 1, #all do all[i].Transform.translation.x = 3 end"),
    (
        "Query of two components, add x and y",
        "for _, pos, vel in moving() do pos.x = pos.x + vel.x pos.y = pos.y + vel.y end",
    ),
    ("`update(dt)` that changes a field", ""),
];
const UPDATE: &str = "return { update = function(self, dt) local health = self.Health health.hp = health.hp + 1 end }";

fn populate(ecs: &mut World) -> Vec<Entity> {
    let one =
        |_| (Health { hp: 1 }, Pos { x: 0.0, y: 0.0 }, Vel { x: 1.0, y: 2.0 }, Transform::IDENTITY);
    ecs.spawn_batch((0..COUNT).map(one)).collect()
}

/// What a row has done to the world.
fn outcome(ecs: &mut World) -> [f32; 4] {
    let mut all = ecs.query::<(&Health, &Pos, &Transform)>();
    all.iter(ecs).fold([0.0; 4], |[hp, x, y, far], (health, pos, transform)| {
        [hp + health.hp as f32, x + pos.x, y + pos.y, far + transform.translation.x]
    })
}

/// Runs a row once for its outcome, and then for its best and its mean time.
fn measure<S>(
    state: &mut S,
    run: impl Fn(&mut S) -> Result<()>,
    look: impl Fn(&mut S) -> [f32; 4],
) -> Result<([f32; 4], [f64; 2])> {
    run(state)?;
    let first = look(state);
    if has_flag("--count") {
        (0..10).try_for_each(|_| run(state))?;
        overlua_counted(&mut || (0..60).try_for_each(|_| run(state)))?;
    }
    let mut times = Vec::new();
    let start = Instant::now();
    while is_measuring() && start.elapsed() < Duration::from_secs(2) {
        let batch = Instant::now();
        (0..10).try_for_each(|_| run(state))?;
        times.push(batch.elapsed().as_nanos() as f64 / (10 * COUNT) as f64);
    }
    let best = times.iter().copied().fold(f64::NAN, f64::min);
    Ok((first, [best, times.iter().sum::<f64>() / times.len() as f64]))
}

#[unsafe(no_mangle)]
#[inline(never)]
fn overlua_counted(work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    std::hint::black_box(work())
}

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

fn is_measuring() -> bool {
    has_flag("--bench")
}

fn ours(body: &str) -> Result<([f32; 4], [f64; 2])> {
    let mut app = App::new();
    let plugin =
        OverluaPlugin::new().configure(|it| it.source(MemorySource::new().with("ai.lua", UPDATE)));
    app.add_plugins(plugin)
        .script_component::<Health>()
        .script_component::<Pos>()
        .script_component::<Vel>()
        .script_component::<Transform>();
    let ecs = app.world_mut();
    let entities = populate(ecs);
    if body.is_empty() {
        ecs.insert_batch(entities.into_iter().map(|entity| (entity, Script::new("ai"))));
        return measure(ecs, |ecs| Ok(ecs.try_run_schedule(ScriptUpdate)?), outcome);
    }
    let text = format!(
        "local Query, all = require('overlua').Query, {{}}
        for entity in Query(Native.Health) do all[#all + 1] = entity end
        local function moving() return Query(Native.Pos, Native.Vel) end
        return function() {body} end"
    );
    let row: Function =
        with_scripts(ecs, |scripts, world| scripts.with_lua(world, |lua| lua.load(text).eval()))?;
    let run = |ecs: &mut World| {
        Ok(with_scripts(ecs, |scripts, world| scripts.with_lua(world, |_| row.call(())))?)
    };
    measure(ecs, run, outcome)
}

/// The peer's reference to an entity, or to one of its components.
#[derive(Clone)]
struct Of<const WHAT: char>(Rc<RefCell<World>>, Entity);

impl<const WHAT: char> Of<WHAT> {
    fn part<const PART: char, T: Component>(&self) -> Option<Of<PART>> {
        self.0.borrow().get::<T>(self.1).map(|_| Of(self.0.clone(), self.1))
    }
}

fn gone() -> mlua::Error {
    mlua::Error::runtime("the component is gone")
}

macro_rules! fields {
    ($($what:literal $component:ty { $($name:literal: $($path:ident).+),* })*) => {$(
        impl UserData for Of<$what> {
            fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {$(
                fields.add_field_method_get($name, |_, Of(ecs, entity)| {
                    Ok(ecs.borrow().get::<$component>(*entity).ok_or_else(gone)?.$($path).+)
                });
                fields.add_field_method_set($name, |_, Of(ecs, entity), value| {
                    ecs.borrow_mut().get_mut::<$component>(*entity).ok_or_else(gone)?.$($path).+ = value;
                    Ok(())
                });
            )*}
        }
    )*};
}

fields! {
    'h' Health { "hp": hp }
    'p' Pos { "x": x, "y": y }
    'v' Vel { "x": x, "y": y }
    'x' Transform { "x": translation.x }
}

impl UserData for Of<'t'> {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("translation", |_, this| Ok(Of::<'x'>(this.0.clone(), this.1)));
    }
}

impl UserData for Of<'e'> {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("Health", |_, this| Ok(this.part::<'h', Health>()));
        fields.add_field_method_get("Transform", |_, this| Ok(this.part::<'t', Transform>()));
    }
}

fn hand_written(body: &str) -> Result<([f32; 4], [f64; 2])> {
    let lua = Lua::new();
    let mut ecs = Rc::new(RefCell::new(World::new()));
    let entities = populate(&mut ecs.borrow_mut());
    let all =
        entities.into_iter().map(|entity| lua.create_userdata(Of::<'e'>(ecs.clone(), entity)));
    let all = all.collect::<mlua::Result<Vec<_>>>()?;
    let look = |ecs: &mut Rc<RefCell<World>>| outcome(&mut ecs.borrow_mut());
    if body.is_empty() {
        let update: Function = lua.load(UPDATE).eval::<mlua::Table>()?.get("update")?;
        return measure(
            &mut ecs,
            |_| Ok(all.iter().try_for_each(|it| update.call((it, 0.0)))?),
            look,
        );
    }
    let shared = ecs.clone();
    let moving = lua.create_function(move |lua, ()| {
        let mut query = shared.borrow_mut().query_filtered::<Entity, (With<Pos>, With<Vel>)>();
        let mut found = query.iter(&shared.borrow()).collect::<Vec<_>>().into_iter();
        let ecs = shared.clone();
        lua.create_function_mut(move |_, ()| {
            let next = found.next();
            let id = next.map_or(Value::Nil, |entity| Value::Number(entity.index_u32().into()));
            Ok((
                id,
                next.map(|it| Of::<'p'>(ecs.clone(), it)),
                next.map(|it| Of::<'v'>(ecs.clone(), it)),
            ))
        })
    })?;
    let text = format!("local all, moving = ... return function() {body} end");
    let row: Function = lua.load(text).call((all, moving))?;
    measure(&mut ecs, |_| Ok(row.call(())?), look)
}

fn main() -> Result<()> {
    if is_measuring() {
        println!(
            "| Row | Overlua, best | Mean | Hand-written, best | Mean |\n|---|--:|--:|--:|--:|"
        );
    }
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_picked = |name: &str| word.as_ref().is_none_or(|word| name.contains(word));
    for (name, body) in ROWS.into_iter().filter(|(name, _)| is_picked(name)) {
        let (done, [best, mean]) = ours(body)?;
        let (expected, [peer_best, peer_mean]) = hand_written(body)?;
        assert_eq!(done, expected, "{name}");
        if is_measuring() {
            println!("| {name} | {best:.0} | {mean:.0} | {peer_best:.0} | {peer_mean:.0} |");
        }
    }
    Ok(())
}
