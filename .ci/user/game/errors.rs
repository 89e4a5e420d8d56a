//! Failures that must come back as errors, with no help from unwinding.

use std::time::Duration;

use actors::{Actor, ActorFunctions};
use overlua::Sandbox;
use overlua::prelude::*;

use crate::classes::{Goblin, Volume};

/// Bodies for an override of `armor`, each with a part of its error.
const BODIES: &[(&str, &str)] = &[
    ("error('plain')", "plain"),
    ("error(setmetatable({}, { __tostring = function() return 'table' end }))", "table"),
    ("return nothing.field", "attempt to index"),
    ("return 'many'", "i32"),
    ("self:heal(12.5)", "argument 1 (amount)"),
    ("self.heal(1)", "heal"),
    ("self.health = {}", "health"),
    ("self.name = 'x'", "name"),
    ("self.pos = { x = 1, z = 2 }", "z"),
    ("self.pos.x = 'far'", "pos.x"),
    ("self.mood = 'Glad'", "Glad"),
    ("local other = Spawn(Native.Actor) other:Destroy() other:heal(1)", "Actor"),
    ("Spawn(Native.Actor, { module = 'missing' })", "missing"),
    ("require('missing')", "missing"),
    ("return self:take_damage(1)", "deep"),
    ("return self:armor() + 1", "overflow"),
    ("local function f() return f() + 1 end f()", "overflow"),
    ("coroutine.wrap(function() self:heal(false) end)()", "argument 1"),
    ("table.sort({ 1, 2, 3 }, function() self:heal() end)", "argument 1"),
    ("local _, caught = pcall(self.heal, self, 'x') error(caught)", "argument 1"),
    ("self.on_shout:Add(self, function() error('listener') end) self:shout()", "listener"),
    ("Task.Start(self, function() self:parse('x') end)", "invalid digit"),
    ("Task.Wait(1)", "task"),
    ("Timer.Start { duration = -1, callback = print }", "duration"),
];

/// Returns how many failures it has checked.
pub fn run() -> Result<usize> {
    let mut registry = Registry::new();
    registry.register::<Goblin>()?;
    let mut world = World::new(registry);
    world.insert_resource(Volume(1));
    let sandbox = Sandbox::new().instructions(1_000_000).memory(16 << 20);
    let scripts = Scripts::builder().root("scripts").sandbox(sandbox).attach(&mut world)?;
    let goblin = world.spawn(Goblin::default())?;

    let mut count = 0;
    let mut expect = |outcome: Result<()>, part: &str| {
        let error = outcome.expect_err(part);
        assert!(error.message().contains(part), "`{part}` is not in: {error}");
        count += 1;
        error.kind()
    };
    for (body, part) in BODIES {
        let text = format!("return {{ armor = function(self) {body} end }}");
        let layer = scripts.patch_with::<Actor>(&mut world, Patch::source("bad", text))?;
        expect(world.get_mut(goblin)?.take_damage(5).map(drop), part);
        layer.restore(&mut world)?;
        assert_eq!(world.get_mut(goblin)?.armor()?, 3);
    }

    assert_eq!(expect(scripts.exec(&mut world, "return {"), "exec:1"), ErrorKind::Syntax);
    let patch = Patch::source("early", "return { Initialize = function() error('hook') end }");
    expect(scripts.patch_with::<Actor>(&mut world, patch).map(drop), "hook");
    scripts.exec(&mut world, "Task.Start(nil, function() Task.Wait(0.5) error('later') end)")?;
    expect(scripts.tick(&mut world, Duration::from_secs(1)), "later");
    scripts.set_global(&mut world, "goblin", goblin)?;
    expect(scripts.with_lua(&mut world, |lua| lua.load("goblin:heal()").exec()), "argument 1");

    assert_eq!(scripts.load_mods(&mut world, "mods")?.to_string(), "loaded runaway 1.0.0");
    for way in 1..=5 {
        let outcome = Actor::bounty(&mut world, way).map(drop);
        assert_eq!(expect(outcome, "mod `runaway` was stopped"), ErrorKind::Limit);
    }
    assert_eq!(world.get_mut(goblin)?.armor()?, 3);
    Ok(count)
}
