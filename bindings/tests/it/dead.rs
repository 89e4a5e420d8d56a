//! What is left of an object after its end.

use overlua::prelude::*;

use crate::host::{Actor, Goblin, Host, Knight, module, says};

/// Ways to come by the global `dead`: a goblin with id 2, which `holder.target` names.
fn graves() -> Vec<Host> {
    let members = "M.tint = 'red' function M:helper() end function M:armor() return 2 end";
    let hooks =
        "function M:Initialize() self.note = 1 end function M:Deinitialize() self.late = 1 end";
    let histories = [
        ("plain", ""),
        ("plain", "dead = holder.target"),
        ("plain", "local _ = holder.target.health"),
        ("plain", "dead = holder.target dead.note, dead[1] = 1, 2 dead:helper() dead:armor()"),
        ("plain", "dead = holder.target dead:AddLayer('hooked')"),
        ("hooked", ""),
        ("hooked", "dead = holder.target"),
    ];
    let grave = |(own, history): (&str, &str)| {
        let mut host = Host::new(&[("plain", &module(members)), ("hooked", &module(hooks))]);
        let holder = host.spawn::<Actor>("holder");
        let goblin = host.world.spawn_with(Goblin::default(), Spawn::new().module(own)).unwrap();
        host.world.get_mut(holder).unwrap().target = Some(goblin.upcast());
        host.exec(history);
        host.world.destroy(goblin).unwrap();
        let new = host.world.spawn_with(Knight::default(), Spawn::new().module(own)).unwrap();
        host.scripts.set_global(&mut host.world, "new", new).unwrap();
        host.exec("collectgarbage() dead = dead or holder.target");
        host
    };
    histories.map(grave).into()
}

#[test]
fn identity_class_and_printing_still_work() {
    for mut host in graves() {
        host.exec(
            "assert(rawequal(dead, holder.target) and dead ~= new and ({ [dead] = 1 })[holder.target])
             assert(dead:GetId() == 2 and dead:GetClass() == Native.Goblin)
             assert(dead:IsA(Native.Actor) and dead:IsA('Goblin') and not dead:IsA(Native.Knight))
             assert(dead:IsValid() == false and IsValid(dead) == false and dead:IfAlive() == nil)
             assert(tostring(dead) == 'Goblin#2 (destroyed)' and next(dead) == nil)",
        );
    }
}

#[test]
fn every_other_use_is_a_disposed_error_with_the_id_and_the_class() {
    let reads = ["health", "heal", "armor", "note", "late", "tint", "helper", "missing", "Super"];
    let uses = [
        "return dead[1]",
        "dead.health = 1",
        "dead.note = 1",
        "dead.fresh = 1",
        "dead[1] = nil",
        "holder.heal(dead, 1)",
        "Native.Actor.armor(dead)",
        "holder:attack(dead)",
        "holder.Destroy(dead)",
        "holder.QueueDestroy(dead)",
        "holder.GetChildren(dead)",
        "holder.GetParent(dead)",
        "dead:GetTag()",
        "dead:Cast(Native.Actor)",
        "holder.AddLayer(dead, 'plain')",
        "holder:SetParent(dead)",
        "Spawn(Native.Actor, { parent = dead })",
        "require('plain').Data(dead)",
    ];
    for mut host in graves() {
        host.exec("holder:AddLayer('plain')");
        let reads = reads.iter().map(|name| format!("return dead.{name}"));
        for text in reads.chain(uses.map(String::from)) {
            let error = host.fails(&text, &["Goblin#2 has been destroyed"]);
            assert_eq!((error.kind(), error.id()), (ErrorKind::Disposed, Some(2)), "{text}");
        }
        assert_eq!(host.world.object_count(), 2);
    }
}

#[test]
fn a_dead_object_crosses_to_rust_and_back_as_itself() {
    for mut host in graves() {
        let dead: Handle<Goblin> = host.eval("return dead");
        assert_eq!((dead.id(), host.world.is_alive(dead)), (2, false));
        host.scripts.set_global(&mut host.world, "again", dead).unwrap();
        host.exec("new.target = dead assert(rawequal(again, dead) and rawequal(new.target, dead))");
        says(host.scripts.eval::<Handle<Knight>>(&mut host.world, "return dead"), &["Knight"]);
    }
}

#[test]
fn kept_dead_objects_stay_themselves_while_thousands_come_and_go() {
    Host::new(&[]).exec(
        "local kept, holders = {}, {}
         for i = 1, 5000 do
           local object = Spawn(i % 2 == 0 and Native.Goblin or Native.Knight)
           if i % 49 == 0 then
             local holder = Spawn(Native.Actor, { properties = { target = object } })
             holders[holder], kept[object] = object:GetId(), i % 3 == 0 and tostring(object) or nil
           end
           object:Destroy()
           if i % 500 == 0 then collectgarbage() end
         end
         local found = 0
         for holder, id in pairs(holders) do
           local object = holder.target
           assert(object:GetId() == id and not IsValid(object) and object == holder.target)
           if kept[object] then
             found = found + 1
             assert(tostring(object) == kept[object] .. ' (destroyed)')
           end
         end
         assert(found == 34, found)",
    );
}

#[test]
fn no_new_table_is_taken_for_an_object_whose_value_has_been_freed() {
    Host::new(&[]).exec(
        "local actor = Spawn(Native.Actor)
         for _ = 1, 300 do Spawn(Native.Actor):Destroy() end
         collectgarbage() collectgarbage()
         local tables = {}
         for i = 1, 1000 do
           tables[i] = {}
           assert(not IsValid(tables[i]))
           assert(select(2, pcall(actor.GetId, tables[i])).kind == 'conversion')
         end",
    );
}

#[test]
fn a_dead_object_lets_go_of_its_fields_and_data_and_is_freed_itself() {
    let mut host = Host::new(&[("m", &module("function M:data() return M.Data(self) end"))]);
    host.exec(
        "weak, dead = setmetatable({}, { __mode = 'v' }), Spawn(Native.Actor, { module = 'm' })
         dead.field = {}
         weak.field, weak.data, weak.object = dead.field, dead:data(), dead
         dead:Destroy()",
    );
    host.exec(
        "collectgarbage() assert(not weak.field and not weak.data and weak.object) dead = nil",
    );
    host.exec("collectgarbage() collectgarbage() assert(next(weak) == nil)");
}

#[test]
fn a_hot_loop_sees_the_end_of_its_object_at_once() {
    let mut host = Host::new(&[("m", &module("M.tint = 1 function M:helper() end"))]);
    for step in
        ["_ = x.note", "x.note = i", "_ = x.health", "_ = x.tint", "x:helper()", "x:heal(1)"]
    {
        let text = format!(
            "local x = Spawn(Native.Actor, {{ module = 'm' }}) x.note = 0
             for i = 1, 1000 do last = i if i == 900 then x:Destroy() end {step} end"
        );
        assert_eq!(host.fails(&text, &[]).kind(), ErrorKind::Disposed);
        assert_eq!(host.eval::<i32>("return last"), 900, "{step}");
    }
}

#[test]
fn later_changes_of_layers_bring_no_dead_object_back() {
    for mut host in graves() {
        host.patch::<Actor>("plain");
        host.reload("plain", &module("function M:OnReload() self.again = true end")).unwrap();
        host.exec("require('plain').fresh = 1 assert(new.fresh == 1 and new.again)");
        host.fails("return dead.fresh", &["has been destroyed"]);
    }
}

#[test]
fn restoring_a_layer_of_a_dead_object_leaves_its_successor_alone() {
    let mut host = Host::new(&[("m", &module("function M:armor() return 2 end"))]);
    host.exec(
        "local old = Spawn(Native.Actor)
         local layer = old:AddLayer('m')
         old:Destroy()
         local new = Spawn(Native.Actor)
         new:AddLayer('m')
         layer:Restore()
         assert(new:armor() == 2)",
    );
}
