//! Loading modules, binding them, and their hooks.

use overlua::mlua::{Function, Lua};
use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, Knight, marking, says, warnings};

#[derive(Class, Default)]
#[class(module = "things.door", host_only)]
struct Door {
    #[property]
    open: bool,
}

#[functions]
impl Door {
    #[overridable]
    fn trail(&self) -> String {
        "Door".into()
    }
}

fn with_door(registry: &mut Registry) -> Result<()> {
    registry.register::<Door>().map(drop)
}

fn hooked(name: &str, parent: &str) -> String {
    format!(
        "local M = Class({parent})
         function M:Initialize(args) M.Super.Initialize(self) print('+{name}', args.n) end
         function M:Deinitialize() print('-{name}', self.health) end
         return M"
    )
}

#[test]
fn one_module_serves_two_unrelated_classes() {
    let module = "local M = Class()
        function M:trail() return M.Overridden.trail(self) .. tostring(self.open) .. tostring(self.health) end
        return M";
    let mut host = Host::with(with_door, &[("things.door", module)]);
    host.bind::<Actor>("things.door");
    let (door, actor) = (host.spawn::<Door>("door"), host.spawn::<Actor>("actor"));
    for _ in 0..2 {
        assert_eq!(host.world.get_mut(door).unwrap().trail().unwrap(), "Doorfalsenil");
        assert_eq!(host.trail(actor), "Actornil0");
    }
    host.fails("Spawn(Native.Door)", &["host_only"]);
    host.fails("door:Destroy()", &["host_only"]);
    host.fails("actor.heal(door, 1)", &["must be an object of Actor, got Door#1"]);
}

#[test]
fn a_naming_rule_binds_the_classes_that_have_a_module() {
    let rule = |builder: overlua::ScriptsBuilder| {
        builder.naming_rule(|class| Some(class.name().to_lowercase()))
    };
    let mut host = Host::build(|_| Ok(()), rule, &[("knight", &marking("k", None))]).unwrap();
    let (knight, goblin) = (host.spawn::<Knight>("k"), host.spawn::<Goblin>("g"));
    assert_eq!([host.trail(knight), host.trail(goblin)], ["k Actor", "Goblin Actor"]);
    says(
        Host::build(|_| Ok(()), rule, &[("knight", "require 'gone'")]).map(drop),
        &["binding Knight", "gone"],
    );
}

#[test]
fn a_failed_attach_leaves_the_world_free_for_another() {
    let mut registry = Registry::new();
    registry.register::<Door>().unwrap();
    let mut world = World::new(registry);
    let door = world.spawn(Door::default()).unwrap();
    let broken = "return { Initialize = function(self) self.seen = true error('no') end }";
    let files = overlua::MemorySource::new().with("things/door.lua", broken);
    says(Scripts::builder().source(files.clone()).attach(&mut world), &["things/door.lua:1: no"]);
    files
        .set("things/door.lua", "return { trail = function(self) return tostring(self.seen) end }");
    Scripts::builder().source(files).attach(&mut world).unwrap();
    assert_eq!(world.get_mut(door).unwrap().trail().unwrap(), "nil");
    says(Scripts::builder().attach(&mut world), &["already"]);
}

#[test]
fn a_failed_attach_takes_its_modules_off_the_objects_that_its_scripts_have_made() {
    let mut registry = Registry::new();
    registry.register::<Door>().unwrap().register::<Actor>().unwrap();
    let mut world = World::new(registry);
    let own = "local M = Class()
        function M:trail() return 'own' end
        function M:Deinitialize() self:AddLayer('late') end
        return M";
    let files = overlua::MemorySource::new()
        .with("things/door.lua", "Spawn(Native.Actor, { module = 'own' }) error('no')")
        .with("own.lua", own)
        .with("late.lua", marking("late", None));
    says(Scripts::builder().source(files.clone()).attach(&mut world), &["door.lua:1: no"]);
    files.set("things/door.lua", "return { trail = function() return 'door' end }");
    let scripts = Scripts::builder().source(files).attach(&mut world).unwrap();
    let [actor] = world.objects::<Actor>()[..] else { panic!("the spawn stays") };
    assert_eq!(world.get_mut(actor).unwrap().trail().unwrap(), "Actor");
    scripts.set_global(&mut world, "actor", actor).unwrap();
    assert_eq!(scripts.eval::<String>(&mut world, "return actor:trail()").unwrap(), "Actor");
}

#[test]
fn hooks_run_once_each_upward_and_then_downward() {
    let texts =
        [hooked("base", ""), hooked("own", "'base'"), hooked("next", "'base'"), hooked("fix", "")];
    let mut host = Host::new(&[
        ("base", &texts[0]),
        ("own", &texts[1]),
        ("next", &texts[2]),
        ("fix", &texts[3]),
    ]);
    host.bind::<Actor>("base");
    let goblin =
        host.world.spawn_with(Goblin::default(), Spawn::new().module("own").arg("n", 3)).unwrap();
    assert_eq!(host.printed(), ["+base\t3", "+own\t3"]);
    let fix = host.patch::<Goblin>("fix");
    fix.suspend(&mut host.world).unwrap();
    host.scripts.bind_object(&mut host.world, goblin, "next").unwrap();
    assert_eq!(host.printed(), ["+fix\tnil", "-own\t0", "+next\tnil"]);
    host.world.destroy(goblin).unwrap();
    assert_eq!(host.printed(), ["-fix\t0", "-next\t0", "-base\t0"]);
    host.spawn::<Knight>("knight");
    host.printed();
    host.world = World::new(Registry::new());
    assert!(host.printed().is_empty(), "dropping a world runs no hook");
}

#[test]
fn a_failed_bind_puts_the_old_module_back() {
    let old = hooked("old", "");
    let new = "local M = Class('low') function M:Initialize() assert(self.health == 0, 'hurt') end return M";
    let mut host = Host::new(&[("old", &old), ("low", &hooked("low", "")), ("new", new)]);
    let layer = host.bind::<Actor>("old");
    host.exec("Spawn(Native.Actor) Spawn(Native.Actor, { properties = { health = 1 } }) Spawn(Native.Actor)");
    host.printed();
    let error = says(host.scripts.bind::<Actor>(&mut host.world, "new"), &["new.lua:1: hurt"]);
    assert_eq!(error.layer(), Some("new"));
    let count =
        |lines: &[String], start: &str| lines.iter().filter(|line| line.starts_with(start)).count();
    let lines = host.printed();
    assert_eq!(["-old", "+low", "-low", "+old"].map(|start| count(&lines, start)), [3, 2, 2, 3]);
    assert!(layer.is_installed(&host.world));
}

#[test]
fn initialize_can_spawn_with_another_module_with_none_and_with_a_broken_one() {
    let outer = "local M = Class()
        function M:Initialize(args)
          self.health = args.health
          self:heal(1)
          other, plain = Spawn(Native.Goblin, { module = 'other' }), Spawn(Native.Goblin)
          failed = select(2, pcall(Spawn, Native.Goblin, { module = 'broken' }))
        end
        return M";
    let broken = "return { Initialize = function(self) leaked = self error('broken') end }";
    let mut host =
        Host::new(&[("outer", outer), ("other", &marking("other", None)), ("broken", broken)]);
    let actor = host
        .world
        .spawn_with(Actor::default(), Spawn::new().module("outer").arg("health", 7))
        .unwrap();
    assert_eq!(host.world.get(actor).unwrap().health, 8);
    let seen: (String, String, String, bool) =
        host.eval("return other:trail(), plain:trail(), failed.kind, IsValid(leaked)");
    assert_eq!(seen, ("other Goblin Actor".into(), "Goblin Actor".into(), "script".into(), false));
    assert_eq!(host.world.object_count(), 3);
}

#[test]
fn a_deinitialize_that_spawns_its_own_class_does_not_keep_a_restore_going() {
    let module = "return { Initialize = function() print('in') end,
        Deinitialize = function(self) print('out') Spawn(self:GetClass()) end }";
    let mut host = Host::new(&[("split", module)]);
    host.spawn::<Goblin>("goblin");
    host.patch::<Actor>("split").restore(&mut host.world).unwrap();
    assert_eq!(host.printed(), ["in", "out"]);
    assert_eq!(host.world.object_count(), 2);
}

#[test]
fn data_is_private_to_a_module_and_goes_with_its_layer() {
    let module = |name| {
        format!(
            "local M = Class() function M:{name}() local d = M.Data(self) d.n = (d.n or 0) + 1 return d.n end return M"
        )
    };
    let mut host = Host::new(&[("a", &module("a")), ("b", &module("b"))]);
    host.spawn::<Actor>("x");
    host.exec("layer = x:AddLayer('a') x:AddLayer('b') x:a() x:b()");
    assert_eq!(
        host.eval::<(i32, i32)>("layer:Restore() x:AddLayer('a') return x:a(), x:b()"),
        (1, 2)
    );
}

#[test]
fn a_name_finds_a_script_field_then_a_layers_member_then_a_reflected_one() {
    let mut host = Host::new(&[
        ("low", "return { speed = 1, tint = 'red' }"),
        ("m", "local M = Class('low') M.speed = 2 return M"),
    ]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host.exec(
        "local M = require 'm'
         assert(x.speed == 2 and x.tint == 'red' and M.tint == 'red' and x.missing == nil and x[1] == nil)
         M.speed, M.late = 3, 4
         assert(x.speed == 3 and x.late == 4)
         x.speed, x[1] = 5, true
         assert(x.speed == 5 and M.speed == 3 and x[1])",
    );
    host.fails("x.heal = print", &["Actor.heal cannot be assigned", "exec:1"]);
    host.fails("x.trail = print", &["AddLayer"]);
    host.fails("x.name = 'y'", &["Actor.name is read-only"]);
    host.fails("return Native.Gobln", &["did you mean `Goblin`?"]);
    host.fails("Spawn(Native.Actor, { modul = 'm' })", &["did you mean `module`?"]);
    host.exec("assert(x:IsA(Native.Actor) and not x:Cast(Native.Goblin) and x:GetClass() == Native.Actor)");
    host.exec("assert(Native.Goblin.IsChildOf(Native.Actor) and not Native.Actor:IsChildOf(Native.Goblin))");
}

#[test]
fn a_member_named_like_a_property_or_a_fixed_function_is_refused() {
    let mut host = Host::new(&[]);
    for (member, reason) in [
        ("rage = 1", "Goblin.rage, which is a property"),
        ("heal = print", "not overridable"),
        ("armor = 1", "must be a function"),
        ("GetId = print", "the binder"),
    ] {
        says(
            host.scripts.patch_with::<Actor>(
                &mut host.world,
                Patch::source("p", format!("return {{ {member} }}")),
            ),
            &[reason],
        );
    }
    says(
        host.scripts.patch_with::<Actor>(&mut host.world, Patch::source("p", "local M = Class()")),
        &["returning the table"],
    );
    says(
        host.scripts.patch_with::<Actor>(&mut host.world, Patch::source("p", "return 1")),
        &["must return a table"],
    );
    assert!(host.world.overrides().is_empty());
}

#[test]
fn likely_misspellings_are_warned_of_once() {
    let mut host = Host::new(&[("m", "local M = Class()\nfunction M:take_damge() end\nreturn M")]);
    host.spawn::<Actor>("x");
    let given = warnings(|| {
        for _ in 0..2 {
            host.patch::<Actor>("m").restore(&mut host.world).unwrap();
            host.exec("x.helth = 1 x.helth = nil x.hits = 0");
        }
    });
    assert_eq!(given.len(), 3, "{given:?}");
    assert!(given[0].ends_with("did you mean `take_damage`? (m.lua:2)"), "{given:?}");
    assert!(given[1].contains("overrides nothing in Actor") && given[2].contains("`health`"));
}

#[test]
fn modules_that_need_each_other_list_the_circle() {
    let mut host = Host::new(&[
        ("a", "return Class('b')"),
        ("b", "require 'c' return {}"),
        ("c", "return Class('a')"),
    ]);
    says(host.scripts.bind::<Actor>(&mut host.world, "a"), &["a -> b -> c -> a"]);
    host.write("c", "return {}");
    host.bind::<Actor>("a");
}

#[test]
fn a_missing_or_broken_module_is_named() {
    let mut host = Host::new(&[("actors.goblin", "local M = Class()\nfunction M:f(\nreturn M")]);
    let missing =
        says(host.scripts.bind::<Actor>(&mut host.world, "actors.gobln"), &["`actors.goblin`"]);
    let broken = says(
        host.scripts.bind::<Actor>(&mut host.world, "actors.goblin"),
        &["actors/goblin.lua:3"],
    );
    assert_eq!((missing.kind(), broken.kind()), (ErrorKind::NotFound, ErrorKind::Syntax));
    assert_eq!(host.fails("require 'nowhere'", &["nowhere"]).kind(), ErrorKind::NotFound);
    host.exec("assert(require 'string' == string)");
}

#[test]
fn a_name_in_another_script_loads_from_a_path_with_spaces() {
    let folder = tempfile::Builder::new().prefix("my scripts ").tempdir().unwrap();
    std::fs::create_dir(folder.path().join("敌人")).unwrap();
    std::fs::write(folder.path().join("敌人/哥布林.lua"), marking("哥布林", None)).unwrap();
    let mut host = Host::build(|_| Ok(()), |builder| builder.root(folder.path()), &[]).unwrap();
    let actor =
        host.world.spawn_with(Actor::default(), Spawn::new().module("敌人.哥布林")).unwrap();
    assert_eq!(host.trail(actor), "哥布林 Actor");
}

#[test]
fn a_host_can_bring_its_own_lua_and_reach_the_world_from_it() {
    let lua = Lua::new();
    lua.load("package.preload.own = function() return 7 end").exec().unwrap();
    let count = lua
        .create_function(|lua, ()| Scripts::with_world(lua, |_, world| Ok(world.object_count())));
    lua.globals().set("count", count.unwrap()).unwrap();
    let mut host = Host::build(|_| Ok(()), |builder| builder.lua(lua.clone()), &[]).unwrap();
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.eval::<(i32, i32)>("return require 'own', count()"), (7, 1));
    let hit: Function =
        lua.load("return function() return actor:take_damage(3) end").eval().unwrap();
    assert!(hit.call::<i32>(()).unwrap_err().to_string().contains("out of reach"));
    assert_eq!(host.scripts.with_lua(&mut host.world, |_| hit.call::<i32>(())).unwrap(), 2);
    assert_eq!(host.world.get_mut(actor).unwrap().armor().unwrap(), 1);
    host.world.destroy(actor).unwrap();
    let error = host.scripts.with_lua(&mut host.world, |_| hit.call::<i32>(())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Disposed);
    says(
        Host::build(|_| Ok(()), |builder| builder.lua(lua.clone()), &[]).map(drop),
        &["another world"],
    );
    drop(host);
    assert!(hit.call::<i32>(()).is_err());
    let mut next = Host::build(|_| Ok(()), |builder| builder.lua(lua), &[]).unwrap();
    assert_eq!(next.eval::<i32>("return Spawn(Native.Actor):armor()"), 1);
}

#[test]
fn no_script_can_load_bytecode() {
    let mut host = Host::new(&[]);
    assert!(host.eval::<bool>("return load(string.dump(function() end), 'x', 'b') == nil"));
    assert_eq!(host.eval::<i32>("return load('return n', 'x', 't', { n = 4 })()"), 4);
}
