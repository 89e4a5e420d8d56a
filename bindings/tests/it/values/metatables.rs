//! Tables that inherit their contents, and the metatables that scripts see.

use super::*;

#[derive(Reflect, Default)]
struct Potion {
    name: String,
    #[reflect(default)]
    weight: i32,
    note: Option<String>,
}

#[derive(Reflect, Default)]
enum Brew {
    #[default]
    Water,
    Tea {
        minutes: i32,
    },
}

#[derive(Class, Default)]
struct Shelf {
    #[property]
    potion: Potion,
    #[property]
    brew: Brew,
    #[property]
    pair: (i32, i32),
    #[property]
    counts: Vec<i32>,
    #[property]
    prices: BTreeMap<String, i32>,
    #[property]
    anything: Value,
}

fn shelf() -> Host {
    let mut host = Host::with(|registry| registry.register::<Shelf>().map(drop), &[]);
    host.spawn::<Shelf>("s");
    host.exec("function heir(own, parent) return setmetatable(own, { __index = parent }) end");
    host
}

#[test]
fn a_record_takes_the_fields_that_it_inherits() {
    shelf().exec(
        "local Base = { weight = 7, name = 'base', kind = 'no field', note = function() end }
         s.potion = heir({ name = 'own' }, heir({}, Base))
         assert(s.potion.name == 'own' and s.potion.weight == 7 and s.potion.note == nil)
         s.brew = heir({ minutes = 3 }, { Variant = 'Tea' })
         assert(s.brew.minutes == 3)
         assert(Native.Brew.Tea(heir({}, { minutes = 4, kind = 'no field' })).minutes == 4)
         s.pair = heir({ 1 }, { 8, 9, 10 })
         assert(s.pair[1] == 1 and s.pair[2] == 9)
         s.pair = heir({ 3, 4 }, error)
         assert(s.pair[2] == 4)",
    );
}

#[test]
fn a_container_takes_inherited_data_and_leaves_the_workings_of_a_class() {
    shelf().exec(
        "s.counts = heir({ 1 }, { 7, 8, 9, VERSION = 2 })
         assert(table.concat(ToTable(s.counts), ' ') == '1 8 9')
         s.prices = heir({ a = 1 }, heir({ a = 2, b = 2 }, { b = 3, _c = 3 }))
         assert(#s.prices == 3 and s.prices.a == 1 and s.prices.b == 2 and s.prices._c == 3)

         local Base = { describe = print }
         Base.__index = Base
         local Prices = setmetatable({ tax = 5, _name = 'Prices', super = Base }, Base)
         Prices.__index = Prices
         s.prices = setmetatable({ a = 1 }, Prices)
         assert(#s.prices == 2 and s.prices.tax == 5)
         s.anything = setmetatable({ a = 1 }, Prices)
         assert(s.anything.tax == 5 and s.anything.describe == nil)
         s.counts = setmetatable({}, Prices)
         assert(#s.counts == 0)

         assert(Copy(heir({}, { x = 1 })).x == 1)
         assert(Spawn('Actor', { properties = heir({}, { health = 4 }) }).health == 4)",
    );
}

#[test]
fn contents_that_need_a_call_are_refused_and_the_old_value_stays() {
    let mut host = shelf();
    host.exec("s.prices, s.counts, s.potion = { a = 1 }, { 1 }, { name = 'old' }");
    for (property, own, metamethod) in [
        ("prices", "{}", "__index"),
        ("prices", "{}", "__len"),
        ("prices", "{}", "__pairs"),
        ("prices", "{ b = 2 }", "__pairs"),
        ("counts", "{}", "__index"),
        ("counts", "{}", "__pairs"),
        ("counts", "{ 5, 6 }", "__len"),
        ("potion", "{ name = 'new' }", "__index"),
        ("anything", "{}", "__pairs"),
    ] {
        host.fails(
            &format!("s.{property} = setmetatable({own}, {{ {metamethod} = print }})"),
            &[&format!("Shelf.{property} gets its contents from `{metamethod}`"), "a plain table"],
        );
    }
    host.fails("s.counts = heir({}, s.counts)", &["`__index`"]);
    host.fails("local t = {} s.prices = heir(t, t)", &["inherits from itself"]);
    host.exec("assert(s.prices.a == 1 and s.counts[1] == 1 and s.potion.name == 'old')");
}

#[test]
fn getmetatable_gives_false_for_every_object() {
    let mut host = Host::new(&[("layer", &crate::host::marking("layer", None))]);
    host.spawn::<Actor>("a");
    let check = "assert(getmetatable(a) == false)
                 assert(not (debug or {}).getmetatable and not (package.loaded.debug or {}).getmetatable)";
    for step in ["", "a.health = a.health", "a:AddLayer('layer')", "a:trail()", "a:Destroy()"] {
        host.exec(step);
        host.exec(check);
    }
}
