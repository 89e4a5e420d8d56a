//! What scripts catch: their own tables, and errors from Rust.

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, module, says};

#[derive(Class, Default)]
struct Bell {
    #[property]
    on_ring: Event<()>,
}

#[functions]
impl Bell {
    /// Raises again, from the second of two calls, what the first has failed with.
    #[function]
    fn keep(world: &mut World, actor: Handle<Actor>) -> Result<i32> {
        let first = world.get_mut(actor)?.armor();
        Scripts::of(world).unwrap().exec(world, "raised = {} collectgarbage()")?;
        world.get_mut(actor)?.armor().or(first)
    }

    #[function]
    fn ignore(world: &mut World, actor: Handle<Actor>) -> Result<bool> {
        Ok(world.get_mut(actor)?.armor().is_err())
    }
}

fn host() -> Host {
    let raising = module("function M:armor() error(raised) end");
    let mut host = Host::with(|registry| registry.register::<Bell>().map(drop), &[("m", &raising)]);
    host.bind::<Goblin>("m");
    host.spawn::<Goblin>("goblin");
    host.spawn::<Bell>("bell");
    host.exec("raised = { code = 7 } function raise() error(raised) end");
    host
}

#[test]
fn a_raised_table_comes_back_through_any_rust_frames() {
    let mut host = host();
    host.exec("bell.on_ring:Add(nil, raise)");
    for call in [
        "goblin:take_damage(1)",
        "goblin:attack(goblin)",
        "Task.Start(nil, raise)",
        "Task.Start(nil, function() goblin:take_damage(1) end)",
        "bell.on_ring:Broadcast()",
        "Native.Bell.keep(goblin)",
    ] {
        let text = format!(
            "local own = raised return rawequal(select(2, pcall(function() {call} end)), own)"
        );
        assert!(host.eval::<bool>(&text), "{call}");
    }
}

#[test]
fn several_raised_tables_make_one_error_that_lists_them() {
    let mut host = host();
    host.exec(
        "bell.on_ring:Add(nil, raise)
         bell.on_ring:Add(nil, function() error({ code = 8 }) end)
         local _, problem = pcall(function() bell.on_ring:Broadcast() end)
         assert(problem.kind == 'script' and problem:find('code = 7') and problem:find('code = 8'))",
    );
}

#[test]
fn rust_sees_the_place_and_the_fields_of_a_raised_table() {
    let mut host = host();
    let goblin = host.spawn::<Goblin>("goblin");
    host.exec("raised = { code = 7, why = 'rust', more = {} }");
    let error = says(host.world.get_mut(goblin).unwrap().armor(), &[]);
    assert_eq!(error.message(), "a script raised the table {code = 7, why = rust}");
    assert!(error.traceback().unwrap().contains("m.lua:2"));
}

#[test]
fn a_raised_table_is_let_go_with_its_error() {
    let mut host = host();
    host.exec(
        "local seen = setmetatable({}, { __mode = 'k' })
         for _ = 1, 100 do
           raised = {}
           seen[raised] = true
           assert(Native.Bell.ignore(goblin) and not pcall(goblin.take_damage, goblin, 1))
         end
         raised = nil
         collectgarbage()
         local left = 0
         for _ in pairs(seen) do left = left + 1 end
         assert(left <= 2, left)",
    );
}

#[test]
fn an_error_from_rust_takes_string_methods_and_has_a_traceback() {
    let text = "local function inner() goblin.health = 'full' end
        local function outer() inner() end
        return select(2, pcall(outer))";
    let mut host = host();
    host.write("deep", text);
    host.exec(
        "local problem = require('deep')
         assert(problem:match('heal%a+') == 'health' and problem:sub(1, 5) == problem.message:sub(1, 5))
         assert(#problem == #problem.message and problem.code == nil and problem[1] == nil)
         assert(problem.traceback:find('deep.lua:1\\n\\tdeep.lua:2', 1, true), problem.traceback)",
    );
}
