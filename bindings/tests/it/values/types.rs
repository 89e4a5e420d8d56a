use super::*;

#[test]
fn a_struct_has_constructors_methods_constants_and_operators() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "local P = Native.Point
         local a, b = P{ x = 1, y = 2 }, P(3)
         assert(b == P.new(3, 7) and a ~= b and a ~= Native.Stats{} and P.ORIGIN == P(0, 0))
         assert(a + b == P(4, 9) and a + { x = 1, y = 1 } == P(2, 3) and -a == P(-1, -2))
         assert(a * 2 == 2 * a and a < b and a <= a and not (b < a))
         assert(a:dot(b) == 17 and P.dot({ x = 1, y = 0 }, b) == 3 and select(2, a:split()) == 2)
         assert(Native.Item(4, { 1 }).marks[1] == 1)
         h.stats.pos:nudge(a)
         h.stats.pos:nudge(h.stats.pos)
         h.goal = a
         h.goal:nudge(a)",
    );
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.stats.pos, hero.goal.as_deref()), (Point::new(2, 4), Some(&Point::new(2, 4))));
    host.fails("return h.stats.pos - h.stats.pos", &["there is no `-` for a Point and a Point"]);
    host.fails("return h.stats.pos * 1.5", &["the right operand must be an i32, got 1.5"]);
    host.fails("return h.stats.pos.dot(1)", &["Point.dot", "colon"]);
    host.fails("return Native.Point{ x = 1 }", &["Point.y must be an i32, got nil"]);
    host.fails("return Native.Point.nwe", &["Point has no `nwe`"]);
    host.fails("return Native.Piont", &["did you mean `Point`?"]);
}

#[test]
fn tostring_uses_display_or_spells_the_value_out() {
    let (mut host, _) = hero(&[]);
    let shown: (String, String) = host.eval(
        "h.stats.speed = 0.1; h.stash = { b = { weight = 1, marks = { 2 } } }
         return tostring(h.stats), tostring(h.stash)",
    );
    assert_eq!(shown.0, "Stats{pos = <0, 0>, speed = 0.1, title = \"\", friend = nil}");
    assert_eq!(shown.1, "{[\"b\"] = Item{weight = 1, marks = {2}}}");
}

#[test]
fn a_unit_variant_is_its_name_and_one_with_data_is_a_struct() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "assert(h.team == 'Red' and Native.Team.Red == 'Red' and h.order == 'Rest')
         h.team = Native.Team.enemy(h.team)
         h.order = { Variant = 'Walk', { x = 1, y = 2 } }
         local walk = h.order
         assert(walk.Variant == 'Walk' and walk[1].y == 2 and walk.radius == nil)
         h.order = Native.Order.Guard{ post = walk[1], radius = 2 }
         h.order.radius = 3
         assert(walk.Variant == 'Walk' and ToTable(h.order).Variant == 'Guard')
         local guard = h.order
         h.order = 'Rest'
         h.order = guard",
    );
    host.fails("h.team = 'Bleu'", &["Hero.team must be a Team (Red, Blue)", "`Blue`?"]);
    host.fails("h.order = 'Guard'", &["needs the fields of Guard"]);
    host.fails("h.order = { radius = 1 }", &["Hero.order.Variant must be an Order"]);
    host.fails("h.order.Variant = 'Rest'", &["assign it whole"]);
    let hero = host.world.get(hero).unwrap();
    assert_eq!(hero.team, Team::Blue);
    assert_eq!(hero.order, Order::Guard { post: Point::new(1, 2), radius: 3 });
}

#[test]
fn durations_bytes_classes_and_serde_types_are_plain_values() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "h.rest, h.blob = 1.5, '\\xff\\0'
         assert(h.rest == 1.5 and h.blob == '\\xff\\0' and h.summons == Native.Actor)
         h.summons = Native.Goblin
         local config = h.config
         assert(type(config) == 'table' and getmetatable(config) == nil)
         config.volume, config.keys[9] = 3.0, 'nine'
         h.config = config
         assert(h.config.keys[9] == 'nine')
         h.anything = { h, h.stats.pos, { deep = true } }
         assert(h.anything[1] == h and h.anything[2].x == 0 and h.anything[3].deep)",
    );
    host.fails("h.summons = Native.Hero", &["derives from Actor, got the class Hero"]);
    host.fails("h.rest = 0 / 0", &["Hero.rest must be a number of seconds"]);
    host.fails("h.config = { volume = 256, keys = {} }", &["Hero.config.volume must be a u8"]);
    host.fails("h.anything = { print }", &["Hero.anything[1]", "got a function"]);
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.rest, hero.summons.name()), (Duration::from_millis(1500), "Goblin"));
    assert_eq!(hero.config.0, Config { volume: 3, keys: [(9, "nine".into())].into() });
}

#[test]
fn glam_vectors_and_quaternions_have_their_arithmetic() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "local V = Native.Vec3
         h.velocity = (V(1, 2, 2) * 2 + V.ONE - { x = 1, y = 1, z = 1 }) / 2
         assert(h.velocity:length() == 3 and V.X:cross(V.Y) == V.Z and -V.X == -1 * V.X)
         h.facing = Native.Quat.from_rotation_z(math.pi / 2) * Native.Quat.IDENTITY
         assert((h.facing * V.X):distance(V.Y) < 1e-6 and V.ZERO:try_normalize() == nil)
         h.velocity.z = 5
         h.cell = Native.IVec2(2147483647, 1) + Native.IVec2.ONE",
    );
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.velocity, hero.cell), (glam::vec3(1., 2., 5.), glam::ivec2(i32::MIN, 2)));
}
