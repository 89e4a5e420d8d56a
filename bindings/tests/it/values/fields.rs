//! Scalar fields and known views are reached without a crossing, and must act as the general way does.

use super::*;

#[derive(Reflect, Default)]
#[reflect(default)]
struct Kinds {
    flag: bool,
    small: u8,
    signed: i32,
    large: i64,
    single: f32,
    double: f64,
    maybe: Option<i32>,
    r#type: i32,
    a_name_that_is_too_long_for_a_short_string_of_lua: i32,
}

#[derive(Class, Default)]
struct Holder {
    #[property]
    direct: Kinds,
    #[property]
    listed: [Kinds; 1],
    #[property]
    flag: bool,
    #[property]
    small: u8,
    #[property]
    signed: i32,
    #[property]
    large: i64,
    #[property]
    single: f32,
    #[property]
    double: f64,
}

#[test]
fn a_field_takes_and_gives_the_same_values_on_every_way() {
    let mut host = Host::with(|registry| registry.register::<Holder>().map(drop), &[]);
    host.spawn::<Holder>("h");
    let compared: i32 = host.eval(
        "local values = { true, false, 0, 1, -1, 255, 256, 2.0, -0.0, 0.5, 2^31 - 1, 2^31, -2^31,
           -2^31 - 1, 2^53, 2^63, 1e39, math.huge, 0/0, '1' }
         local function outcome(write, read)
           return pcall(write) and tostring(read()) or 'refused'
         end
         local names = { 'flag', 'small', 'signed', 'large', 'single', 'double', 'maybe', 'type',
           'a_name_that_is_too_long_for_a_short_string_of_lua' }
         local compared = 0
         for position, name in ipairs(names) do
           for _, value in ipairs(values) do
             local wanted = outcome(
               function() h.listed[1] = { [name] = value } end,
               function() return h.listed[1][name] end)
             for _, place in ipairs{ h.direct, Copy(h.direct), position <= 6 and h or nil } do
               local before = tostring(place[name])
               local got = outcome(
                 function() place[name] = value end,
                 function() return place[name] end)
               assert(got == wanted, name .. ' = ' .. tostring(value) .. ' gives ' .. got)
               assert(got ~= 'refused' or tostring(place[name]) == before)
               compared = compared + 1
             end
           end
         end
         return compared",
    );
    assert_eq!(compared, 20 * (6 * 3 + 3 * 2));
}

#[test]
fn each_of_many_objects_gives_its_own_view_also_after_a_collection() {
    let (mut host, _) = hero(&[]);
    let heroes: Vec<_> = (0..40).map(|at| host.spawn::<Hero>(&format!("h{at}"))).collect();
    host.exec(
        "local kept = {}
         for round = 1, 4 do
           for at = 0, 39 do
             local hero = _G['h' .. at]
             hero.cell.x = hero.cell.x + at
             if at % 3 == 0 then kept[at] = kept[at] or hero.cell end
             assert(not kept[at] or rawequal(kept[at], hero.cell))
           end
           collectgarbage()
         end",
    );
    for (at, hero) in (0..).zip(heroes) {
        assert_eq!(host.world.get(hero).unwrap().cell, glam::IVec2::new(at * 4, 0));
    }
}

#[test]
fn a_property_with_a_live_view_still_reads_as_what_rust_has_made_of_it() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.goal, h.order = { x = 1, y = 2 }, Native.Order.Walk(Native.Point(1, 2))
         goal, order = h.goal, h.order",
    );
    let mut this = host.world.get_mut(hero).unwrap();
    (this.goal, this.order) = (None, Order::Rest);
    drop(this);
    host.exec("assert(h.goal == nil and h.order == 'Rest')");
}

#[test]
fn a_replaced_view_leaves_its_property_and_a_read_only_one_refuses_a_scalar() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "local old = h.cell
         old.x = 1
         h.cell = { x = 2, y = 0 }
         old.y = 5
         assert(old.x == 1 and old.y == 5 and h.cell.x == 2 and not rawequal(old, h.cell))",
    );
    host.fails("h.born.speed = 1", &["Hero.born is read-only"]);
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.cell, hero.born.speed), (glam::IVec2::new(2, 0), 0.0));
}
