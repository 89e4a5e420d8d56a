use super::*;
use crate::host::{Actor, ActorFunctions, warnings};

const FAMILY: &str = "zone = Spawn(Native.Actor, { tag = 'zone' })
    first = Spawn(Native.Goblin, { parent = zone, module = 'watched' })
    second = Spawn(Native.Knight, { parent = zone, tag = 'guard' })";

#[test]
fn a_script_builds_searches_and_rearranges_a_tree() {
    let mut host = host();
    host.exec(FAMILY);
    host.exec(
        "local children = zone:GetChildren()
        assert(#children == 2 and children[1] == first and children[2] == second)
        assert(first:GetParent() == zone and zone:GetParent() == nil)
        assert(zone:FindChild('guard') == second and zone:FindChild('thief') == nil)
        assert(zone:GetTag() == 'zone' and first:GetTag() == nil)
        second:SetParent(nil)
        zone:Destroy()
        assert(ended == 1 and not IsValid(first) and IsValid(second))",
    );
    let error = host.fails("zone:GetChildren()", &["Actor#1 \"zone\" has been destroyed"]);
    assert_eq!((error.kind(), error.tag()), (ErrorKind::Disposed, Some("zone")));
}

#[test]
fn bad_ownership_from_a_script_is_an_error_that_changes_nothing() {
    let mut host = host();
    host.exec(FAMILY);
    host.fails("zone:SetParent(first)", &["its own ancestor"]);
    host.fails("first:SetParent('zone')", &["SetParent: the parent must be an object"]);
    host.fails("Spawn(Native.Node, { parent = zone })", &["is managed", "only an owned"]);
    host.fails("Spawn(Native.Actor, { lifetime = 'forever' })", &["\"counted\"", "\"forever\""]);
    host.fails("Spawn(Native.Actor, { tag = 5 })", &["`tag` must be a string"]);
    assert_eq!(host.world.object_count(), 3);
    host.exec("assert(first:GetParent() == zone)");
}

#[test]
fn a_script_cannot_end_or_move_a_host_only_object_through_its_ancestors() {
    let mut host = host();
    host.exec(FAMILY);
    let first: Handle = host.eval("return first");
    let player = host.spawn::<Player>("player");
    host.world.set_parent(player, first).unwrap();
    for target in ["player", "zone"] {
        for call in ["Destroy()", "QueueDestroy()", "SetParent(Spawn(Native.Actor))"] {
            host.fails(&format!("{target}:{call}"), &["Player", "host_only"]);
        }
    }
    host.exec("second:SetParent(player) second:Destroy()");
    host.world.flush().unwrap();
    assert_eq!(host.world.parent(player).unwrap(), Some(first));
}

#[test]
fn a_queued_object_works_until_the_flush() {
    let mut host = host();
    host.exec(FAMILY);
    host.exec("zone:QueueDestroy() zone:QueueDestroy() first:heal(1) assert(not ended)");
    host.world.flush().unwrap();
    assert_eq!((host.eval("return ended"), host.world.object_count()), (1, 0));
}

#[test]
fn a_failing_deinitialize_saves_no_object_and_every_failure_is_reported() {
    let mut host = host();
    host.exec(
        "zone = Spawn(Native.Actor)
        for _ = 1, 3 do
          Spawn(Native.Actor, { parent = zone, module = 'watched' }).check = function() error('no') end
        end",
    );
    let zone: Handle = host.eval("return zone");
    assert_eq!(host.world.destroy(zone).unwrap_err().failures().len(), 3);
    assert_eq!(host.world.object_count(), 0);
}

#[test]
fn a_failed_initialize_takes_back_the_children_that_it_spawned() {
    let mut host = host();
    host.write(
        "broken",
        "return { Initialize = function(self) Spawn(Native.Actor, { parent = self }) error('no') end }",
    );
    host.fails("Spawn(Native.Actor, { module = 'broken' })", &["no"]);
    assert_eq!(host.world.object_count(), 0);
}

#[test]
fn in_a_loop_the_objects_that_the_first_destroys_do_not_run() {
    let mut host = host();
    host.write(
        "greedy",
        "local M = Class()
        function M:armor()
          runs = runs + 1
          for _, other in ipairs(all) do if other ~= self then other:Destroy() end end
          return 0
        end
        return M",
    );
    host.bind::<Actor>("greedy");
    host.exec("runs, all = 0, {} for i = 1, 10 do all[i] = Spawn(Native.Actor) end");
    let all = host.world.objects::<Actor>();
    let outcomes = all.into_iter().map(|actor| host.world.get_mut(actor)?.armor());
    let refused = outcomes.filter_map(Result::err).filter(|e| e.kind() == ErrorKind::Disposed);
    assert_eq!(refused.count(), 9);
    assert_eq!(host.eval::<i32>("return runs"), 1);
}

#[test]
fn every_reference_to_a_dead_object_stays_dead_when_its_slot_is_reused() {
    let mut host = host();
    host.exec(
        "local old, keeper = Spawn(Native.Actor), Spawn(Native.Actor)
        local list, later = { old }, function() return old end
        keeper.target = old
        old:Destroy()
        local new = Spawn(Native.Actor)
        for _, stale in ipairs { old, keeper.target, list[1], later() } do
          assert(not IsValid(stale) and stale == old and stale ~= new)
          assert(select(2, pcall(function() return stale.health end)).kind == 'disposed')
        end",
    );
}

#[test]
fn a_script_never_holds_a_counted_object_and_is_warned_once() {
    let mut host = host();
    let given = warnings(|| {
        host.exec(
            "local function counted() return Spawn(Native.Node, { lifetime = 'counted' }) end
            keeper, lost, lost_too, held, dropped = node(), counted(), counted(), counted(), counted()
            keeper.part = dropped
            keeper.part = held",
        );
        host.world.flush().unwrap();
        host.exec("assert(IsValid(held) and not (IsValid(lost) or IsValid(dropped)))");
    });
    assert!(matches!(&given[..], [one] if one.contains("counted Node")), "{given:?}");
    host.exec("keeper.part = nil");
    assert!(warnings(|| host.world.flush().unwrap()).is_empty());
    assert_eq!(host.world.object_count(), 1);
}

#[test]
fn dropping_the_world_and_the_scripts_in_either_order_drops_each_object_once() {
    for world_first in [true, false] {
        let (mut host, alive) = (host(), Rc::new(()));
        let node = || Node { _alive: alive.clone(), ..Node::default() };
        let part = host.world.spawn_shared(node()).ok();
        let root = host.world.spawn_rooted(Node { part, ..node() }).unwrap();
        host.scripts.set_global(&mut host.world, "it", root.handle()).unwrap();
        host.exec("it:AddLayer('watched') it.me, it.check = it, function() print('ran') end");
        let lua = host.scripts.lua().weak();
        let Host { world, scripts, .. } = host;
        match world_first {
            true => drop((world, scripts)),
            false => drop((scripts, world)),
        }
        assert_eq!(Rc::strong_count(&alive), 1);
        assert!(lua.try_upgrade().is_none());
    }
}
