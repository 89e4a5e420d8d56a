//! Entities as objects: scripts on them, queries, spawning and despawning.

use std::collections::HashMap;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::world::CommandQueue;
use overlua::{Exports, Handle};
use overlua_bevy::{EntityObject, entity_of, with_ecs};

use crate::support::*;

const FILES: Files = &[
    (
        "healer.lua",
        "local M = Class()
        function M:Initialize() log = (log or '') .. '+' end
        function M:Deinitialize() log = log .. '-' end
        function M:update() self.Health.hp = self.Health.hp + 1 end
        return M",
    ),
    ("poison.lua", "return { update = function(self) self.Health.hp = self.Health.hp - 10 end }"),
    ("broken.lua", "return { update = function() error('oops') end }"),
    ("hunter.lua", "return { Initialize = function(self) e.Bag.friends[1] = self end }"),
    ("stillborn.lua", "return { Initialize = function() error('no') end }"),
];

fn count<T: Component>(app: &mut App) -> usize {
    app.world_mut().query::<&T>().iter(app.world()).count()
}

#[test]
fn a_script_component_binds_replaces_and_removes_a_module() {
    let mut app = game(FILES);
    let e = app.world_mut().spawn((Health { hp: 0 }, Script::new("healer"))).id();
    app.frames(2);
    assert_eq!(app.of::<Health>(e).hp, 2);
    app.world_mut().entity_mut(e).insert(Script::new("poison"));
    app.frames(1);
    app.world_mut().entity_mut(e).remove::<Script>();
    app.frames(2);
    assert_eq!(app.of::<Health>(e).hp, -8);
    app.world_mut().entity_mut(e).insert(Script::new("healer"));
    app.frames(1);
    app.world_mut().despawn(e);
    app.frames(1);
    app.lua("assert(log == '+-+-', log)");
    app.assert_no_errors();
}

#[test]
fn a_failing_script_is_a_message_and_stops_no_other() {
    let mut app = game(FILES);
    app.world_mut().spawn(Script::new("broken"));
    app.world_mut().spawn(Script::new("missing"));
    let e = app.world_mut().spawn((Health { hp: 0 }, Script::new("healer"))).id();
    app.frames(1);
    assert_eq!(app.of::<Health>(e).hp, 1);
    let errors = app.errors();
    assert_eq!(
        errors.iter().map(Error::kind).collect::<Vec<_>>(),
        [ErrorKind::NotFound, ErrorKind::Script]
    );
    assert!(errors[1].message().contains("broken.lua:1: oops"), "{}", errors[1]);
}

#[test]
fn scripts_spawn_and_despawn() {
    let mut app = game(FILES);
    let e = app.named("e", Bag::default());
    app.lua(
        "new = Spawn(Native.Entity, { module = 'healer', properties = { Health = { hp = 5 } } })",
    );
    app.frames(1);
    app.lua("assert(new.Health.hp == 6) new:Destroy() Spawn(Native.Entity, { module = 'hunter' })");
    assert_eq!(count::<Health>(&mut app), 0);
    let hunter = app.of::<Bag>(e).friends[0];
    assert!(app.world().get_entity(hunter).is_ok());

    app.fails("Spawn(Native.Entity, { module = 'stillborn', properties = { Marker = {} } })", "no");
    app.frames(1);
    assert_eq!(count::<Marker>(&mut app), 0);

    let child = app.named("child", ChildOf(e));
    app.lua("e:Destroy() assert(not IsValid(child))");
    assert!(app.world().get_entity(child).is_err());
    app.assert_no_errors();
}

#[test]
fn entity_fields_are_objects_that_die_with_their_entities() {
    let mut app = game(&[]);
    let friend = app.world_mut().spawn(Health { hp: 7 }).id();
    let gone = app.world_mut().spawn_empty().id();
    app.world_mut().despawn(gone);
    let e =
        app.named("e", Bag { friends: vec![friend, gone, Entity::PLACEHOLDER], ..Bag::default() });
    app.lua(
        "friends = e.Bag.friends
        friends[1].note = 'kept'
        assert(friends[1].Health.hp == 7 and not IsValid(friends[2]) and not IsValid(friends[3]))",
    );
    let late = app.world_mut().spawn(Marker).id();
    app.world_mut().get_mut::<Bag>(e).unwrap().friends.push(late);
    app.world_mut().resource_mut::<Weather>().eye = Some(friend);
    app.lua("assert(friends[4].Marker and overlua.GetResources().Weather.eye.note == 'kept')");
    app.world_mut().despawn(friend);
    app.lua("assert(not IsValid(friends[1]))");
    assert_eq!(app.fails("friends[4] = friends[2]", "").kind(), ErrorKind::Disposed);
    assert_eq!(app.of::<Bag>(e).friends[3], late);
    app.lua("friends[4] = friends[1]");
    assert_eq!(app.of::<Bag>(e).friends[3], friend);
}

#[test]
fn a_despawned_entity_is_still_found_in_maps_and_lists() {
    #[derive(Component, Reflect)]
    struct Grudges(HashMap<Entity, i32>);
    let mut app = game(&[]);
    app.script_component::<Grudges>();
    let [a, b] = ["a", "b"].map(|name| app.named(name, ()));
    let forgotten = app.named("forgotten", ());
    let bag = Bag { friends: vec![a, b], ..Bag::default() };
    let e = app.named("e", (Grudges([(a, 1), (b, 2)].into()), bag));
    [a, b, forgotten].into_iter().for_each(|entity| _ = app.world_mut().despawn(entity));
    // Their indices get new entities, and the plugin forgets the despawns that nothing refers to.
    for _ in 0..10 {
        app.lua(
            "local all = {}
            for i = 1, 500 do all[i] = Spawn(Native.Entity) end
            for i = 1, 500 do all[i]:Destroy() end",
        );
    }
    app.lua(
        "local grudges, sum = e.Grudges[1], 0
        for enemy, grudge in pairs(grudges) do sum = sum + grudge assert(not IsValid(enemy)) end
        assert(sum == 3 and grudges[b] == 2 and e.Bag.friends:Find(b) == 2 and e.Bag.friends[1] == a)
        assert(grudges[forgotten] == nil)
        grudges[a] = nil",
    );
    assert_eq!(app.of::<Grudges>(e).0, [(b, 2)].into());
    assert_eq!(app.fails("e.Bag.friends[1] = forgotten", "").kind(), ErrorKind::Disposed);
}

#[test]
fn an_entity_that_a_command_has_yet_to_spawn_is_despawned_after_that() {
    let mut app = game(&[]);
    let mut queue = CommandQueue::default();
    let promised = Commands::new(&mut queue, app.world()).spawn(Marker).id();
    app.world_mut().resource_mut::<Weather>().eye = Some(promised);
    app.lua("overlua.GetResources().Weather.eye:Destroy()");
    app.frames(1);
    queue.apply(app.world_mut());
    assert_eq!(count::<Marker>(&mut app), 1);
    app.frames(1);
    assert_eq!(count::<Marker>(&mut app), 0);
    app.assert_no_errors();
}

#[test]
fn a_disabled_entity_gets_its_script_and_is_updated_only_once_enabled() {
    #[derive(Component)]
    struct Asleep;
    let mut app = game(FILES);
    let ecs = app.world_mut();
    ecs.register_disabling_component::<Asleep>();
    let healer = || (Health { hp: 0 }, Script::new("healer"));
    let both = [ecs.spawn((healer(), Disabled)).id(), ecs.spawn((healer(), Asleep)).id()];
    app.frames(2);
    app.lua("assert(log == '++', log) assert(overlua.Query(Native.Health)() == nil)");
    for entity in both {
        app.world_mut().entity_mut(entity).remove::<(Disabled, Asleep)>();
    }
    app.frames(1);
    assert_eq!(both.map(|entity| app.of::<Health>(entity).hp), [1, 1]);
    app.assert_no_errors();
}

#[test]
fn a_query_gives_objects_only_to_the_entities_that_match() {
    let mut app = game(&[]);
    app.world_mut().spawn(Health { hp: 1 });
    app.world_mut().spawn(Marker);
    app.world_mut().spawn((Health { hp: 2 }, Marker));
    app.lua(
        "for _ in overlua.Query(Native.Health, Native.Marker) do end
        assert(#Native.Entity.GetObjects() == 1)",
    );
}

#[test]
fn a_query_gives_entities_with_their_components_and_survives_changes() {
    let mut app = game(&[]);
    app.world_mut().spawn(Health { hp: 1 });
    for hp in [2, 3, 4, 5] {
        app.world_mut().spawn((Health { hp }, Marker, State::Idle));
    }
    app.lua(
        "local all = {}
        for entity, health, marker, mood in overlua.Query(Native.Health, Native.Marker, Native.State) do
          assert(marker and mood == 'Idle' and entity.Health == health)
          all[health.hp] = entity
        end
        assert(all[1] == nil and all[2] and all[5])
        local seen = ''
        for _, _, health in overlua.Query(Native.Marker, Native.Health) do
          seen = seen .. health.hp
          if health.hp == 2 then all[3]:Destroy() all[4].Marker = nil end
          Spawn(Native.Entity, { properties = { Marker = {}, Health = { hp = 9 } } })
        end
        assert(seen == '25', seen)",
    );
    app.fails("overlua.Query()", "takes 1 to 16 components");
    app.fails("overlua.Query('Health')", "got a string");
    app.fails("overlua.Query(Native.Health, Native.Item)", "argument 2 must be a component");
}

#[test]
fn an_exported_function_reaches_the_ecs() {
    let slay = |world: &mut overlua::World, (victim,): (Handle<EntityObject>,)| {
        let victim = entity_of(world, victim)?;
        with_ecs(world, |ecs| ecs.despawn(victim))
    };
    let plugin = OverluaPlugin::new().register(move |registry| {
        registry.export(Exports::new().function("slay", &["victim"], slay)).map(drop)
    });
    let mut app = game_with(plugin, &[]);
    app.named("e", ());
    app.lua("assert(Native.slay(e) and not IsValid(e))");
}
