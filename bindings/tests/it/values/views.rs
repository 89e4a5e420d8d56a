use std::collections::BTreeSet;

use super::*;

#[test]
fn a_nested_write_reaches_rust_and_a_change_by_rust_shows_through() {
    let (mut host, hero) = hero(&[]);
    host.exec("pos = h.stats.pos; h.stats.pos.x = 3; pos.y = 4.0; h.stats.title = 'Sir'");
    let stats = &host.world.get(hero).unwrap().stats;
    assert_eq!((stats.pos, stats.title.as_str()), (Point { x: 3, y: 4 }, "Sir"));
    host.world.get_mut(hero).unwrap().stats = Stats { pos: Point::new(8, 9), ..Stats::default() };
    assert_eq!(host.eval::<i32>("return pos.x"), 8);
}

#[test]
fn a_view_of_what_lua_replaces_becomes_a_copy_of_the_old_value() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.stats.pos.x = 1
         local stats, pos = h.stats, h.stats.pos
         h.stats = { pos = { x = 2, y = 0 } }
         pos.y = 5
         assert(stats.pos.x == 1 and stats.pos.y == 5 and h.stats.pos.y == 0)
         h.corners = { { x = 1, y = 1 }, { x = 2, y = 2 } }
         h.corners[1], h.corners[2] = h.corners[2], h.corners[1]
         h.goal = h.corners[1]
         local goal = h.goal
         h.goal = nil
         assert(goal.x == 2 and h.goal == nil)",
    );
    assert_eq!(host.world.get(hero).unwrap().corners, [Point::new(2, 2), Point::new(1, 1)]);
}

#[test]
fn a_failed_write_leaves_the_value_and_its_views_attached() {
    let (mut host, hero) = hero(&[]);
    host.exec("h.bag = { { weight = 1 } }; first = h.bag[1]");
    for (text, message) in [
        ("h.bag = { first, first, { weight = -1 } }", "Hero.bag[3].weight must be a u32, got -1"),
        ("h.bag[1] = { wieght = 1 }", "Hero.bag[1] has no field `wieght`; did you mean `weight`?"),
        ("first.weight = 1.5", "Hero.bag[1].weight must be a u32, got 1.5"),
        ("first.marks = { 1, 2^31 }", "Hero.bag[1].marks[2] must be an i32"),
        ("first.marks = { 1, nil, 3 }", "Hero.bag[1].marks[2] must be an i32, got nil"),
        ("h.stats.title = '\\xff'", "Hero.stats.title must be UTF-8"),
        ("table.insert(h.bag, 1, 5)", "Hero.bag[1] must be an Item, got 5"),
        ("h.bag:Add(h.stats)", "Hero.bag[2] must be an Item, got a Stats"),
        ("h.bag[3] = first", "a position in Hero.bag must be from 1 to 2, got 3"),
        ("h.bag:Remove(0)", "must be from 1 to 1, got 0"),
        ("h.bag.Add(first)", "call it with a colon"),
        ("h.bag:add(first)", "did you mean `Add`?"),
        ("return first.wieght", "did you mean `weight`?"),
        ("table.remove(h.corners, 1)", "Hero.corners always has 2 items"),
        ("h.stash[1] = first", "a key of Hero.stash must be a string, got 1"),
    ] {
        host.fails(text, &[message]);
    }
    host.exec("first.weight = 9");
    assert_eq!(host.world.get(hero).unwrap().bag, [item(9)]);
}

#[test]
fn an_integer_too_wide_for_lua_is_an_error_that_names_the_item() {
    let (mut host, hero) = hero(&[]);
    host.world.get_mut(hero).unwrap().wide = vec![1, u64::MAX];
    host.fails("return h.wide[2]", &["Hero.wide[2] is 18446744073709551615"]);
    host.fails("return ToTable(h.wide)", &["[2] is 18446744073709551615"]);
    host.fails("table.remove(h.wide)", &["Hero.wide[2] is 18446744073709551615"]);
    assert_eq!(host.world.get(hero).unwrap().wide.len(), 2);
}

#[test]
fn keys_with_parts_lead_to_their_own_values() {
    let (mut host, _) = hero(&[]);
    let keys = [["a"], ["b"]].map(|key| BTreeSet::from(key.map(String::from)));
    let map = BTreeMap::from_iter(keys.into_iter().zip([item(1), item(2)]));
    host.scripts.set_global(&mut host.world, "map", map).unwrap();
    host.exec("local a, b = map[{ 'a' }], map[{ 'b' }]; assert(a.weight == 1 and b.weight == 2)");
}

#[test]
fn a_view_of_an_item_is_an_error_once_rust_has_resized_the_list() {
    let (mut host, hero) = hero(&[]);
    host.exec("h.bag = { { weight = 1 }, { weight = 2 } }; first = h.bag[1]; marks = first.marks");
    host.world.get_mut(hero).unwrap().bag.insert(0, item(7));
    let stale = ["Hero.bag[1] is out of date", "length"];
    for text in ["return first.weight", "first.weight = 0", "marks:Add(1)", "h.bag:Add(first)"] {
        host.fails(text, &stale);
    }
    host.exec("assert(h.bag[1].weight == 7); h.bag:Remove(3)");
    host.fails("return first.weight", &stale);
    assert!(host.eval::<String>("return tostring(first)").contains("out of date"));
}

#[test]
fn a_view_is_an_error_once_rust_has_taken_its_value_away() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.order = Native.Order.Walk(Native.Point(1, 2)); target = h.order[1]
         h.stash.gem = { weight = 1 }; gem = h.stash.gem
         h.goal = target; goal = h.goal; stats = h.stats",
    );
    let mut this = host.world.get_mut(hero).unwrap();
    (this.order, this.goal) = (Order::Guard { post: Point::ORIGIN, radius: 1 }, None);
    this.stash.clear();
    drop(this);
    host.fails("return target.x", &["Hero.order[1] is out of date", "variant"]);
    host.fails("return goal.x", &["Hero.goal is out of date", "nil"]);
    host.fails("h.stash.gem = { weight = 2 }; return gem.weight", &["[\"gem\"] is out of date"]);
    host.world.destroy(hero).unwrap();
    host.spawn::<Hero>("next_in_slot");
    for text in ["return stats.speed", "stats.speed = 1", "next_in_slot.stats = stats"] {
        assert_eq!(host.fails(text, &["Hero#"]).kind(), ErrorKind::Disposed);
    }
}

#[test]
fn readonly_reaches_all_the_way_down_but_not_into_copies() {
    let (mut host, hero) = hero(&[]);
    host.world.get_mut(hero).unwrap().relics = vec![item(2), item(1)];
    for text in [
        "h.born.pos.x = 1",
        "local _ = h.born; h.born = {}",
        "h.born.pos:nudge({ x = 1, y = 1 })",
        "h:train(h.born, 1, {})",
        "h.relics[1].marks:Add(1)",
        "h.relics:Clear()",
        "table.remove(h.relics)",
        "table.sort(h.relics, function(a, b) return a.weight < b.weight end)",
        "for _, relic in pairs(h.relics) do relic.weight = 0 end",
        "Native.Point.ORIGIN.x = 1",
    ] {
        host.fails(text, &["read-only"]);
    }
    host.exec("Copy(h.born).pos.x = 1; ToTable(h.relics)[1].weight = 5; h.stats = h.born");
    let hero = host.world.get(hero).unwrap();
    assert_eq!((&hero.born, &hero.relics[..]), (&Stats::default(), &[item(2), item(1)][..]));
}

#[test]
fn maps_and_sets_act_as_tables_and_iterate_in_one_order() {
    let (mut host, hero) = hero(&[]);
    let order: String = host.eval(
        "h.stash = { c = { weight = 3 }, a = { weight = 1 }, Add = { weight = 0 }, b = { weight = 2 } }
         local seen = ''
         for name, item in pairs(h.stash) do
           h.stash.b = nil
           item.weight = item.weight + 10
           seen = seen .. name
         end
         assert(#h.stash == 3 and h.stash.b == nil and h.stash[5] == nil)
         h.grid[{ 1, 2 }] = '敌'
         for cell, sign in pairs(h.grid) do assert(cell[2] == 2 and #cell == 2 and sign == '敌') end
         h.foes = { 'Red', 'Blue' }
         h.foes.Red = nil
         assert(h.foes.Blue == true and h.foes.Red == nil and #h.foes == 1)
         return seen",
    );
    assert_eq!(order, "Addac");
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.stash["c"].weight, hero.grid[&(1, 2)]), (13, '敌'));
    assert_eq!(hero.foes, [Team::Blue].into());
}

#[test]
fn a_list_of_options_keeps_its_length_when_an_item_becomes_nil() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.queue = { 1, nil, 3, 4 }; h.queue[4] = nil; assert(table.remove(h.queue, 1) == 1)",
    );
    assert_eq!(host.world.get(hero).unwrap().queue, [None, Some(3), None]);
}

#[test]
fn reading_and_writing_through_views_makes_no_garbage() {
    let (mut host, _) = hero(&[]);
    let grown: f64 = host.eval(
        "h.bag = { { weight = 1 } }
         local function step()
           h.stats.pos.x = h.stats.pos.x + h.bag[1].weight + #h.bag
         end
         if jit then jit.off() end -- Its compiled code counts as Lua's memory.
         collectgarbage('stop')
         step()
         local before = collectgarbage('count')
         for _ = 1, 10000 do step() end
         return collectgarbage('count') - before",
    );
    assert_eq!(grown, 0.0);
}

#[test]
#[cfg(not(feature = "luajit"))] // Its scripts have no finalizers.
fn a_view_that_a_finalizer_brings_back_still_works() {
    let (mut host, _) = hero(&[]);
    host.exec(
        "setmetatable({ Native.Point(1, 2), h.stats }, { __gc = function(t) saved = t end })
         for _ = 1, 4 do
           collectgarbage()
           for i = 1, 100 do Native.Point(i, i) end
         end
         saved[2].speed = 3
         assert(saved[1].y == 2 and h.stats.speed == 3)",
    );
}

#[test]
fn a_view_keeps_its_managed_owner_and_a_copy_keeps_its_handles() {
    let (mut host, _) = hero(&[]);
    host.exec(
        "view = Spawn(Native.Hero, { lifetime = 'managed' }).stats.pos
         copy = Native.Stats{ friend = Spawn(Native.Hero, { lifetime = 'managed' }) }",
    );
    host.world.collect().unwrap();
    host.exec(
        "view.x = 1; assert(IsValid(copy.friend)); copy.friend.kept = copy; view, copy = nil",
    );
    host.world.collect().unwrap();
    assert_eq!(host.world.object_count(), 1);
}

#[test]
fn a_view_that_is_assigned_to_its_own_place_stays_a_view() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.bag, h.stash = { { weight = 1 }, { weight = 2 } }, { a = { weight = 3 } }
        local bag, first, last, kept, pos = h.bag, h.bag[1], h.bag[2], h.stash.a, h.stats.pos
        h.bag = h.bag or {}
        bag[1], bag[2], h.stash.a, h.stats.pos = first, last, kept, pos
        first.weight, last.weight, kept.weight, pos.x = 4, 5, 6, 7
        bag:Add(kept)
        assert(h.stash.a.weight == 6 and h.stats.pos.x == 7)",
    );
    assert_eq!(host.world.get(hero).unwrap().bag, [item(4), item(5), item(6)]);
}

#[test]
fn a_held_item_follows_a_sort_and_a_failed_sort_changes_nothing() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.bag = { { weight = 9 }, { weight = 3 }, { weight = 1 }, { weight = 2 } }
        local held, marks = h.bag[2], h.bag[3].marks
        h.bag:Remove(1)
        table.sort(h.bag, function(a, b) return a.weight < b.weight end)
        held.weight = 7
        marks:Add(1)
        assert(table.remove(h.bag[1].marks) == 1)",
    );
    host.fails(
        "local calls = 0
        table.sort(h.bag, function(a, b)
          calls = calls + 1
          return assert(calls < 3, 'tired') and a.weight > b.weight
        end)",
        &["tired"],
    );
    host.fails("table.sort(h.bag, 1)", &["function expected"]);
    assert_eq!(host.world.get(hero).unwrap().bag, [item(1), item(2), item(7)]);
    host.fails(
        "table.sort(h.bag, function(a, b) table.remove(h.bag) return a.weight < b.weight end)",
        &["Hero.bag has changed its length while it was being sorted"],
    );
}

#[test]
fn an_item_that_has_moved_is_named_by_its_position() {
    let (mut host, hero) = hero(&[]);
    host.exec("h.bag = { { weight = 1 }, { weight = 2 }, { weight = 3 } } held = h.bag[3]");
    host.fails("h.bag:Remove(1) held.weight = 'x'", &["Hero.bag[2].weight"]);
    host.world.get_mut(hero).unwrap().bag.push(item(4));
    host.fails("return held.weight", &["Hero.bag[2] is out of date"]);
}
