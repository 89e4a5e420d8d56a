//! Seeded, random use of views while both sides change the world. `OVERLUA_STRESS=100` makes it a
//! hundred times longer.

use crate::support::*;

/// Each step may fail, but only with an error. The views that it keeps grow stale in every way.
const MONKEY: &str = "
    kept = kept or {}
    local function pick(list) return list[math.random(#list)] end
    local entities = Native.Entity.GetObjects()
    local names = { 'Health', 'Marker', 'Team', 'Mood', 'Bag', 'Transform' }
    local keys = { 'hp', 'items', 'held', 'charge', 'prices', 'tiles', 'tags', 'corner', 'slots', 'friends',
      'found', 'name', 'count', 'prey', 'translation', 'x', 1, 2, 3, { 1, 2 } }
    local function view() return kept[math.random(40)] end
    local function value()
      local all = { 1, -1, 0.5, 'Idle', true, {}, { 1, 2, 3 }, { 1, 'a' }, { hp = 1 }, { name = 'a', count = 1 },
        { Variant = 'Flee', 1 }, pick(entities), view() }
      return all[math.random(14)]
    end
    local function keep(it) if type(it) == 'userdata' then kept[math.random(40)] = it end end
    local steps = {
      function() keep(pick(entities)[pick(names)]) end,
      function() keep(pick(entities).Bag[pick(keys)]) end,
      function() keep(view()[pick(keys)]) end,
      function() view()[pick(keys)] = value() end,
      function() pick(entities).Bag[pick(keys)] = value() end,
      function() pick(entities)[pick(names)] = value() end,
      function() table.insert(view(), value()) end,
      function() keep(table.remove(view())) end,
      function() table.sort(view(), function() return math.random(2) == 1 end) end,
      function() keep(Copy(view())) end,
      function() return ToTable(view()), tostring(view()), view() == view() end,
      function() for _, part in pairs(view()) do keep(part) end end,
      function() for _, bag in overlua.Query(Native.Bag) do keep(bag) end end,
      function() overlua.GetMessages().Hit:Broadcast{ victim = value(), amount = 1 } end,
      function() if math.random(20) == 1 then pick(entities):Destroy() Spawn(Native.Entity).Bag = {} end end,
    }
    for _ = 1, 60 do
      if pcall(pick(steps)) then passed = (passed or 0) + 1 end
    end";

#[test]
fn random_steps_on_both_sides_keep_objects_and_entities_in_step() {
    let factor = std::env::var("OVERLUA_STRESS").map_or(1.0, |factor| factor.parse().unwrap());
    let rounds = (300.0_f64 * factor).ceil() as usize;
    let mut random = fastrand::Rng::with_seed(1);
    let mut app = game(&[]);
    app.lua("math.randomseed(1)");
    for _ in 0..rounds {
        let world = app.world_mut();
        let all: Vec<_> = world.query_filtered::<Entity, With<Bag>>().iter(world).collect();
        let items = (0..random.usize(..5)).map(|_| Item::default()).collect();
        let bag = Bag { items, friends: all.clone(), ..Bag::default() };
        match (random.choice(&all).filter(|_| all.len() > 3), random.u8(..3)) {
            (Some(entity), 0) => _ = world.despawn(*entity),
            (Some(entity), _) => _ = world.entity_mut(*entity).insert((bag, State::Flee(1.0))),
            (None, _) => _ = world.spawn((bag, Health { hp: 1 }, Transform::IDENTITY)),
        }
        app.lua(MONKEY);
        app.frames(1);
        let bags = app.world_mut().query::<&Bag>().iter(app.world()).count();
        app.lua(&format!(
            "local count = 0
            for _, bag in overlua.Query(Native.Bag) do count = count + 1 ToTable(bag) end
            assert(count == {bags})"
        ));
    }
    app.lua(&format!("assert(passed > {rounds} * 10)"));
    app.assert_no_errors();
}
