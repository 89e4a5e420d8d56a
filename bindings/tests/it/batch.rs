//! A batch does what a plain loop does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::prelude::*;

use crate::host::*;

type Outcome = Result<Vec<(Handle<Actor>, i32)>>;

fn plain_loop(world: &mut World) -> Outcome {
    let mut results = Vec::new();
    for actor in world.objects::<Actor>() {
        if world.is_alive(actor) {
            results.push((actor, world.get_mut(actor)?.take_damage(5)?));
        }
    }
    Ok(results)
}

fn batch(world: &mut World) -> Outcome {
    world.batch::<Actor>().take_damage(5)
}

/// An error's kind, message and layer.
type Failure = (ErrorKind, String, Option<String>);

/// Everything that a script or a host could tell two runs apart by.
#[derive(Debug, PartialEq)]
struct Seen {
    outcome: Result<Vec<(u64, i32)>, Failure>,
    printed: Vec<String>,
    health: Vec<(u64, i32)>,
}

const LOUD: &str = "
    local M = Class()
    function M:take_damage(amount)
      print('loud', self:GetId())
      return M.Super.take_damage(self, amount * 2)
    end
    return M";

/// Lets scripts call `host(change)`, for the changes of layers that only a host can make.
fn lend_changes(host: &Host, goblins: Layer) {
    let files = host.files.clone();
    let change = host.scripts.lua().create_function(move |lua, change: String| {
        Scripts::with_world(lua, |scripts, world| match &*change {
            "patch" => scripts.patch::<Actor>(world, "loud").map(drop),
            "rebind" => scripts.bind::<Goblin>(world, "loud").map(drop),
            "suspend" => goblins.suspend(world),
            "restore" => goblins.restore(world),
            "reload" => {
                files.set("goblin.lua", LOUD);
                scripts.reload(world, "goblin")
            }
            _ => RustLayer::<Goblin>::new("zero")
                .method("take_damage", |_, _: &mut (i32,), _| Ok(0))
                .install(world)
                .map(drop),
        })
    });
    host.scripts.lua().globals().set("host", change.unwrap()).unwrap();
}

/// Eight actors, `a[1]` to `a[8]`: two scripted goblins, a native knight, a goblin with a module
/// of its own, two goblins, an actor with a Rust layer, and a goblin. The goblin `a[turn]` runs
/// `deed` first.
fn play(turn: u64, deed: &str, run: fn(&mut World) -> Outcome) -> Seen {
    let goblin = format!(
        "local M = Class()
         function M:take_damage(amount)
           print('goblin', self:GetId(), amount)
           if self:GetId() == {turn} then {deed} end
           return M.Overridden.take_damage(self, amount)
         end
         return M"
    );
    let mut host = Host::new(&[("goblin", &goblin), ("loud", LOUD)]);
    let layer = host.bind::<Goblin>("goblin");
    lend_changes(&host, layer);
    let world = &mut host.world;
    for id in 1..=8 {
        match id {
            3 => _ = world.spawn(Knight::default()).unwrap(),
            4 => _ = world.spawn_with(Goblin::default(), Spawn::new().module("loud")).unwrap(),
            7 => {
                let actor = world.spawn(Actor::default()).unwrap();
                let layer = RustLayer::new("negate")
                    .method("take_damage", |_, (amount,): &mut (i32,), _| Ok(-*amount));
                layer.install_on_object(world, actor).unwrap();
            }
            _ => _ = world.spawn(Goblin::default()).unwrap(),
        }
    }
    host.scripts.set_global(world, "all", world.objects::<Actor>()).unwrap();
    host.exec("a = ToTable(all)");
    let outcome = run(&mut host.world)
        .map(|results| results.into_iter().map(|(actor, dealt)| (actor.id(), dealt)).collect())
        .map_err(|error| (error.kind(), error.message().into(), error.layer().map(Into::into)));
    let health = |actor| (Handle::<Actor>::id(actor), host.world.get(actor).unwrap().health);
    let health = host.world.objects::<Actor>().into_iter().map(health).collect();
    Seen { outcome, printed: host.printed(), health }
}

#[test]
fn a_batch_gives_each_objects_result_in_spawn_order() {
    let expected = vec![(1, 4), (2, 4), (3, 4), (4, 9), (5, 4), (6, 4), (7, -5), (8, 4)];
    assert_eq!(play(0, "", batch).outcome, Ok(expected));
}

#[test]
fn whatever_an_override_does_a_batch_and_a_plain_loop_end_alike() {
    let deeds = [
        "",
        "a[6]:Destroy()",
        "for i = 1, 8 do if a[i] ~= self then a[i]:Destroy() end end",
        "self:Destroy() do return 0 end",
        "self:Destroy()",
        "a[6]:Destroy() Spawn(Native.Goblin)",
        "a[6]:AddLayer('loud') a[3]:AddLayer('loud') self:AddLayer('loud')",
        "a[8].health = a[3]:take_damage(20) + a[7]:take_damage(1)",
        "a[6]:AddLayer('loud'):Restore() a[8]:AddLayer('loud')",
        "a[6]:Destroy() Spawn(Native.Goblin, { module = 'loud' })",
        "a[6]:QueueDestroy() a[8]:SetParent(a[5]) a[5]:Destroy()",
        "pcall(a[6].heal, a[6], 'x') pcall(error)",
        "coroutine.wrap(function() a[3]:take_damage(2) a[6]:Destroy() end)()",
        "host('patch')",
        "host('rebind')",
        "host('suspend')",
        "host('restore')",
        "host('reload')",
        "host('rust')",
        "amount = amount + 1",
        "collectgarbage()",
        "coroutine.yield()",
        "error(7)",
        "do return nil end",
        "do return 2.5 end",
        "error('no')",
        "self.health = 'x'",
        "do return end",
        "do return 'x' end",
        "do return 2.0 end",
        "do return 1, 2, 3 end",
        "do return 2147483648 end",
        "do return self:attack(self) end",
    ];
    for deed in deeds {
        for turn in [1, 2, 4, 5, 8] {
            assert_eq!(play(turn, deed, batch), play(turn, deed, plain_loop), "{turn}: {deed}");
        }
    }
}

#[test]
fn an_error_ends_the_batch_and_has_its_traceback() {
    let failing = "return { armor = function(self) print(self:GetId()) error('no') end }";
    let mut host = Host::new(&[("failing", failing)]);
    host.bind::<Actor>("failing");
    host.spawn::<Goblin>("first");
    host.spawn::<Goblin>("second");
    let error = says(host.world.batch::<Goblin>().armor(), &["failing.lua:1: no"]);
    assert!(error.traceback().unwrap().contains("failing.lua:1"));
    assert_eq!(host.printed(), ["1"]);
}

#[test]
fn chosen_objects_are_called_in_their_order_and_a_foreign_one_stops_all() {
    let mut host = Host::new(&[("loud", LOUD)]);
    host.bind::<Actor>("loud");
    let [a, b, dead] = ["a", "b", "dead"].map(|name| host.spawn::<Goblin>(name));
    host.world.destroy(dead).unwrap();
    let results = host.world.batch_of([b, dead, a, b]).take_damage(1).unwrap();
    assert_eq!(results, [(b, 1), (a, 1), (b, 1)]);
    assert_eq!(host.printed(), ["loud\t2", "loud\t1", "loud\t2"]);

    let foreign = Host::new(&[]).spawn::<Goblin>("foreign");
    let error = host.world.batch_of([a, foreign]).take_damage(1).unwrap_err();
    assert_eq!((error.kind(), host.printed().len()), (ErrorKind::WrongWorld, 0));
    assert_eq!(host.world.batch::<Knight>().armor().unwrap(), []);
}

#[test]
fn a_long_batch_follows_a_change_and_names_a_failure_at_any_turn() {
    let counting = module(
        "function M:armor()
           local id = self:GetId()
           if id == 300 then all[301]:Destroy() all[302]:AddLayer('flat') end
           return id == failing and 'x' or id
         end",
    );
    let flat = "return { armor = function() return 0 end }";
    let mut host = Host::new(&[("counting", &counting), ("flat", flat)]);
    host.bind::<Actor>("counting");
    host.exec("all = {} for i = 1, 1000 do all[i] = Spawn(Native.Knight) end");
    let results = host.world.batch::<Actor>().armor().unwrap();
    let results: Vec<_> =
        results.iter().map(|(actor, armor)| (actor.id(), *armor as u64)).collect();
    let expected =
        (1..=1000).filter(|id| *id != 301).map(|id| (id, if id == 302 { 0 } else { id }));
    assert_eq!(results, expected.collect::<Vec<_>>());
    for failing in [1, 64, 65, 257] {
        host.exec(&format!("failing = {failing}"));
        let error = says(host.world.batch::<Actor>().armor(), &["the result must be an i32"]);
        assert_eq!(error.layer(), Some("counting"));
    }
}

#[test]
fn a_batch_meets_objects_that_lua_has_never_seen_and_gives_any_kind_of_result() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.bind::<Actor>("m");
    let goblin = host.world.spawn(Goblin::default()).unwrap().upcast();
    let knight = host.world.spawn(Knight::default()).unwrap().upcast();
    let expected = [(goblin, "m Goblin Actor".into()), (knight, "m Actor".into())];
    assert_eq!(host.world.batch::<Actor>().trail().unwrap(), expected);
    host.reload("m", &module("function M:attack(other) return other:GetId() end")).unwrap();
    assert_eq!(host.world.batch::<Actor>().attack(knight).unwrap(), [(goblin, 2), (knight, 2)]);
}

#[derive(Class, Default)]
struct Clerk {}

#[functions]
impl Clerk {
    #[overridable]
    fn sign(&self, mut names: Vec<String>, by: &str) -> usize {
        names.push(by.into());
        names.len()
    }

    #[overridable]
    fn count(&self, total: &mut i32) {
        *total += 1;
    }

    #[overridable]
    fn work(&self) {}

    #[function]
    fn armor_of_all(world: &mut World) -> Result<i32> {
        Ok(world.batch::<Actor>().armor()?.iter().map(|(_, armor)| armor).sum())
    }

    #[function]
    fn collapse(&self) {
        panic!("the clerk has collapsed");
    }

    #[function]
    fn swap_world(world: &mut World) {
        let mut other = World::new(world.registry().clone());
        std::mem::swap(world, &mut other);
        world.insert_resource(other);
    }
}

/// Two scripted clerks with a native one in between.
fn clerks(functions: &str) -> Host {
    let clerk = format!("local M = Class() {functions} return M");
    let modules = [("clerk", &*clerk), ("tough", "return { armor = function() return 7 end }")];
    let mut host = Host::with(|registry| registry.register::<Clerk>().map(drop), &modules);
    for options in [Spawn::new().module("clerk"), Spawn::new(), Spawn::new().module("clerk")] {
        host.world.spawn_with(Clerk {}, options).unwrap();
    }
    host
}

#[test]
fn each_call_gets_its_own_copy_of_a_value_and_the_latest_of_a_mutable_reference() {
    let mut host = clerks(
        "function M:sign(names, by) names:Add(by) names:Add(by) return #names end
         function M:count(total) return total + 10 end",
    );
    let results = host.world.batch::<Clerk>().sign(vec!["first".into()], "me").unwrap();
    assert_eq!(results.iter().map(|(_, count)| *count).collect::<Vec<_>>(), [3, 2, 3]);
    let mut total = 0;
    host.world.batch::<Clerk>().count(&mut total).unwrap();
    assert_eq!(total, 21);
}

#[test]
fn each_call_of_a_batch_has_its_own_budget() {
    let busy = "return { take_damage = function(_, n) for _ = 1, n do end return n end }";
    let sandbox = overlua::Sandbox::new().host_scripts(true).instructions(50_000);
    let mut host =
        Host::build(|_| Ok(()), |builder| builder.sandbox(sandbox), &[("busy", busy)]).unwrap();
    host.bind::<Actor>("busy");
    (0..20).for_each(|_| _ = host.world.spawn(Knight::default()).unwrap());
    assert_eq!(host.world.batch::<Actor>().take_damage(10_000).unwrap().len(), 20);
    let error = host.world.batch::<Actor>().take_damage(1_000_000).unwrap_err();
    assert_eq!((error.kind(), error.layer()), (ErrorKind::Limit, Some("busy")));
    assert_eq!(host.world.batch::<Actor>().take_damage(1).unwrap().len(), 20);
}

#[test]
fn a_batch_can_run_within_a_batch() {
    let mut host = clerks("function M:work() print(Native.Clerk.armor_of_all()) end");
    host.bind::<Goblin>("tough");
    host.spawn::<Goblin>("a");
    host.spawn::<Goblin>("b");
    host.spawn::<Knight>("c");
    assert_eq!(host.world.batch::<Clerk>().work().unwrap().len(), 3);
    assert_eq!(host.printed(), ["15", "15"]);
}

#[test]
fn a_panic_ends_the_batch_and_resumes_in_its_caller() {
    let mut host = clerks("function M:work() print('working') pcall(self.collapse, self) end");
    let panic = catch_unwind(AssertUnwindSafe(|| host.world.batch::<Clerk>().work())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"the clerk has collapsed"));
    assert_eq!(host.printed(), ["working"]);
    assert_eq!(host.world.batch::<Clerk>().sign(Vec::new(), "").unwrap().len(), 3);
}

#[test]
fn swapping_the_world_out_ends_the_batch_with_an_error() {
    let mut host = clerks("function M:work() Native.Clerk.swap_world() end");
    assert_eq!(host.world.batch::<Clerk>().work().unwrap_err().kind(), ErrorKind::WrongWorld);
}
