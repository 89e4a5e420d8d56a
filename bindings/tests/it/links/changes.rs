//! Links while the layers change.

use overlua::prelude::*;

use super::Spelling;
use crate::host::{Actor, ActorFunctions, Goblin, Host, Knight, marking, module, says};

#[test]
fn a_link_follows_each_change_of_the_layers_below() {
    for spelling in Spelling::all() {
        let mut host = spelling.host(&["top"]);
        for name in ["class", "own", "fix"] {
            host.write(name, &marking(name, None));
        }
        let goblin = host.spawn::<Goblin>("goblin");
        let top = Patch::module("top").priority(9);
        host.scripts.patch_with::<Actor>(&mut host.world, top).unwrap();
        let expect = |host: &mut Host, below: &str| {
            let trail = format!("top {}Goblin Actor", spelling.through(below));
            assert_eq!(host.trail(goblin), trail, "{spelling:?}");
        };
        expect(&mut host, "");
        let class = host.bind::<Actor>("class");
        expect(&mut host, "class ");
        let own = host.scripts.bind_object(&mut host.world, goblin, "own").unwrap();
        expect(&mut host, "own class ");
        let fix = host.patch::<Goblin>("fix");
        expect(&mut host, "fix own class ");
        fix.suspend(&mut host.world).unwrap();
        expect(&mut host, "own class ");
        own.suspend(&mut host.world).unwrap();
        expect(&mut host, "class ");
        fix.resume(&mut host.world).unwrap();
        expect(&mut host, "fix class ");
        host.reload("fix", &marking("mended", None)).unwrap();
        expect(&mut host, "mended class ");
        host.reload("fix", &module("")).unwrap();
        expect(&mut host, "class ");
        says(host.reload("class", &marking("bad", Some("missing"))), &["missing"]);
        expect(&mut host, "class ");
        class.restore(&mut host.world).unwrap();
        expect(&mut host, "");
        let rust =
            RustLayer::<Actor>::new("rust").method("trail", |mut this, args: &mut (), next| {
                next.call(this.world(), args).map(|below: String| format!("rust {below}"))
            });
        let rust = rust.install(&mut host.world).unwrap();
        expect(&mut host, "rust ");
        rust.restore(&mut host.world).unwrap();
        own.resume(&mut host.world).unwrap();
        expect(&mut host, "own ");
    }
}

#[test]
fn one_link_serves_objects_with_different_layers_and_classes_in_turn() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["a", "b", "c"]);
        host.exec(
            "local function make(class, ...)
               local object = Spawn(class)
               for _, name in ipairs { ... } do object:AddLayer(name) end
               return object
             end
             local expected = {
               [make(Native.Goblin, 'a')] = 'a Goblin Actor',
               [make(Native.Knight, 'a')] = 'a Actor',
               [make(Native.Knight, 'a', 'b')] = 'b a Actor',
               [make(Native.Knight, 'b', 'a')] = 'a b Actor',
               [make(Native.Goblin, 'c', 'a', 'b')] = 'b a c Goblin Actor',
             }
             for _ = 1, 200 do
               for object, trail in pairs(expected) do assert(object:trail() == trail, trail) end
             end",
        );
    }
}

#[test]
fn a_link_stays_right_over_a_thousand_sets_of_layers_that_come_and_go() {
    for spelling in Spelling::of("Super") {
        let names: Vec<_> = (1..=32).map(|n| format!("m{n}")).collect();
        let mut host = spelling.host(&names.iter().map(|name| &**name).collect::<Vec<_>>());
        host.exec(
            "for low = 2, 32 do
               for middle = 2, 32 do
                 local object, trail = Spawn(Native.Actor, { module = 'm' .. low }), 'm' .. low
                 if middle ~= low then
                   object:AddLayer('m' .. middle)
                   trail = 'm' .. middle .. ' ' .. trail
                 end
                 object:AddLayer('m1')
                 assert(object:trail() == 'm1 ' .. trail .. ' Actor', trail)
                 if middle % 3 > 0 then object:Destroy() end
               end
               collectgarbage()
             end",
        );
    }
}

#[test]
fn a_hot_loop_sees_a_change_at_the_very_next_call() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["low", "top"]);
        host.scripts
            .patch_with::<Actor>(&mut host.world, Patch::module("top").priority(1))
            .unwrap();
        host.exec(
            "local actor, layer, trail = Spawn(Native.Actor), nil, 'top Actor'
             for i = 1, 2000 do
               if i % 600 == 300 then layer, trail = actor:AddLayer('low'), 'top low Actor' end
               if i % 600 == 0 then layer:Restore() trail = 'top Actor' end
               assert(actor:trail() == trail, i)
             end",
        );
    }
}

#[test]
fn a_change_between_finding_a_link_and_calling_it_counts() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["low"]);
        let members = "function M:trail() return 'top ' .. NEXT(self, deed()) end";
        host.write("top", &spelling.module("", "trail", members));
        host.scripts
            .patch_with::<Actor>(&mut host.world, Patch::module("top").priority(1))
            .unwrap();
        host.exec(
            "local actor = Spawn(Native.Actor)
             function deed() end
             assert(actor:trail() == 'top Actor')
             function deed() layer = actor:AddLayer('low') end
             assert(actor:trail() == 'top low Actor')
             function deed() layer:Restore() end
             assert(actor:trail() == 'top Actor')",
        );
    }
}

/// A goblin with the patches `low`, `paused` and `top`, and a call that has yielded in `paused`.
fn paused(spelling: Spelling) -> (Host, Handle<Goblin>, [Layer; 3]) {
    let mut host = Spelling::of("Super").next().unwrap().host(&["low", "top", "new"]);
    host.write("paused", &spelling.marking("paused", "if pausing then coroutine.yield() end"));
    let layers = ["low", "paused", "top"].map(|name| host.patch::<Actor>(name));
    let goblin = host.spawn::<Goblin>("goblin");
    host.trail(goblin);
    host.exec("step, pausing = coroutine.wrap(function() return goblin:trail() end), true");
    host.exec("step() pausing = false");
    (host, goblin, layers)
}

#[test]
fn a_call_that_has_yielded_goes_on_below_its_place_whatever_changed_meanwhile() {
    type Change = fn(&mut Host, &[Layer; 3]) -> Result<()>;
    let changes: [(Change, &str); 9] = [
        (|host, [low, ..]| low.restore(&mut host.world), ""),
        (|host, [low, ..]| low.suspend(&mut host.world), ""),
        (|host, [_, own, _]| own.restore(&mut host.world), "low "),
        (|host, [_, own, _]| own.suspend(&mut host.world), "low "),
        (|host, all| all.iter().try_for_each(|layer| layer.restore(&mut host.world)), ""),
        (|host, _| host.scripts.bind::<Goblin>(&mut host.world, "new").map(drop), "low new "),
        (|host, _| host.scripts.exec(&mut host.world, "goblin:AddLayer('new')"), "low "),
        (|host, _| host.reload("low", &marking("mended", None)), "mended "),
        (|host, _| host.reload("paused", &module("")), "low "),
    ];
    for spelling in Spelling::all() {
        for (index, (change, below)) in changes.iter().enumerate() {
            let (mut host, _, layers) = paused(spelling);
            change(&mut host, &layers).unwrap();
            let trail = format!("top paused {}Goblin Actor", spelling.through(below));
            let finished: String = host.eval("collectgarbage() return step()");
            assert_eq!(finished, trail, "change {index}, {spelling:?}");
        }
    }
}

#[test]
fn a_call_whose_object_died_while_it_had_yielded_fails_as_disposed() {
    for spelling in Spelling::all() {
        let (mut host, goblin, _) = paused(spelling);
        host.world.destroy(goblin).unwrap();
        let new = host.spawn::<Goblin>("new");
        host.trail(new);
        let error = host.fails("step()", &["Goblin#1 has been destroyed"]);
        assert_eq!(error.kind(), ErrorKind::Disposed, "{spelling:?}");
    }
}

#[test]
fn a_removed_layer_continues_below_the_place_that_it_had_on_each_object() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["a", "b"]);
        host.write("once", &spelling.marking("once", "self.layer:Restore()"));
        host.exec(
            "for _ = 1, 2 do
               local low, middle, top = Spawn(Native.Actor), Spawn(Native.Actor), Spawn(Native.Actor)
               low.layer = low:AddLayer('once') low:AddLayer('a') low:AddLayer('b')
               middle:AddLayer('a') middle.layer = middle:AddLayer('once') middle:AddLayer('b')
               top:AddLayer('a') top:AddLayer('b') top.layer = top:AddLayer('once')
               assert(low:trail() == 'b a once Actor')
               assert(middle:trail() == 'b once a Actor')
               assert(top:trail() == 'once b a Actor')
               assert(low:trail() == 'b a Actor' and top:trail() == 'b a Actor')
             end",
        );
    }
}

#[test]
fn a_patch_that_is_applied_again_has_its_new_place() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["a", "b"]);
        let knight = host.spawn::<Knight>("knight");
        let a = host.patch::<Actor>("a");
        host.patch::<Actor>("b");
        assert_eq!(host.trail(knight), "b a Actor");
        a.restore(&mut host.world).unwrap();
        host.patch::<Knight>("a");
        assert_eq!(host.trail(knight), "a b Actor", "{spelling:?}");
    }
}

#[test]
fn a_reloaded_module_and_its_old_functions_both_reach_its_new_parent() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["first", "second"]);
        let child = |parent, mark| {
            let members = format!("function M:trail() return '{mark} ' .. NEXT(self) end");
            spelling.module(parent, "trail", &members)
        };
        host.write("child", &child("'first'", "old"));
        host.bind::<Actor>("child");
        let actor = host.spawn::<Actor>("actor");
        assert_eq!(host.trail(actor), "old first Actor");
        host.exec("old = actor.trail");
        host.reload("child", &child("'second'", "new")).unwrap();
        assert_eq!(host.trail(actor), "new second Actor");
        assert_eq!(host.eval::<String>("return old(actor)"), "old second Actor");
        host.reload("child", &child("", "last")).unwrap();
        assert_eq!(host.trail(actor), "last Actor");
    }
}

#[test]
fn a_link_to_a_helper_follows_layers_and_reloads() {
    let helper = |word: &str| module(&format!("function M:word() return '{word}' end"));
    for spelling in Spelling::of("Super") {
        let top = spelling.module("", "word", "function M:word() return 'top ' .. NEXT(self) end");
        let mut host = Host::new(&[("top", &top), ("a", &helper("a")), ("b", &helper("b"))]);
        host.patch::<Actor>("top");
        host.spawn::<Actor>("x");
        host.fails("x:word()", &["nothing below `top` defines `word` for Actor"]);
        let a = host.bind::<Actor>("a");
        assert_eq!(host.eval::<String>("return x:word()"), "top a");
        host.reload("a", &helper("again")).unwrap();
        assert_eq!(host.eval::<String>("return x:word()"), "top again");
        a.suspend(&mut host.world).unwrap();
        host.fails("x:word()", &["nothing below"]);
        host.bind::<Actor>("b");
        assert_eq!(host.eval::<String>("return x:word()"), "top b");
    }
}

#[test]
fn a_link_without_a_receiver_follows_the_layers_of_its_class() {
    for spelling in Spelling::all().filter(|spelling| !spelling.function.contains("self")) {
        let top = spelling.module("", "bounty", "function M.bounty(n) return NEXT(n) + 1 end");
        let low = module("function M.bounty(n) return M.Super.bounty(n) * 2 end");
        let mut host = Host::new(&[("top", &top), ("low", &low)]);
        let bounty = |host: &mut Host| {
            let from_rust = Actor::bounty(&mut host.world, 1).unwrap();
            assert_eq!(host.eval::<i32>("return Native.Knight.bounty(1)"), from_rust);
            from_rust
        };
        let top = host.patch::<Actor>("top");
        assert_eq!(bounty(&mut host), 11);
        let low = host.bind::<Actor>("low");
        assert_eq!(bounty(&mut host), if spelling.link == "Super" { 21 } else { 11 });
        low.suspend(&mut host.world).unwrap();
        assert_eq!(bounty(&mut host), 11);
        top.restore(&mut host.world).unwrap();
        assert_eq!(bounty(&mut host), 10);
    }
}

#[test]
fn the_native_body_below_a_link_dispatches_from_the_top_again() {
    for spelling in Spelling::all() {
        let members = "function M:take_damage(n) return NEXT(self, n) end
            function M:armor() return 3 end";
        let mut host = Host::new(&[("m", &spelling.module("", "take_damage", members))]);
        host.bind::<Actor>("m");
        let actor = host.spawn::<Actor>("actor");
        assert_eq!(host.world.get_mut(actor).unwrap().take_damage(10).unwrap(), 7);
        host.write("plate", "return { armor = function() return 9 end }");
        assert_eq!(host.eval::<i32>("actor:AddLayer('plate') return actor:take_damage(10)"), 1);
    }
}
