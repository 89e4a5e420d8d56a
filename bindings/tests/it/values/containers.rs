//! Each kind of container as a property.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::*;

#[derive(Class, Default)]
struct Shelf {
    #[property]
    hash_map: HashMap<String, i32>,
    #[property]
    btree_map: BTreeMap<String, i32>,
    #[property]
    index_map: IndexMap<String, i32>,
    #[property]
    hash_set: HashSet<String>,
    #[property]
    btree_set: BTreeSet<String>,
    #[property]
    index_set: IndexSet<String>,
    #[property]
    list: Vec<i32>,
    #[property]
    deque: VecDeque<i32>,
    #[property]
    array: [i32; 3],
    #[property]
    pair: (i32, String),
}

fn shelf() -> (Host, Handle<Shelf>) {
    let mut host = Host::with(|registry| registry.register::<Shelf>().map(drop), &[]);
    let shelf = host.spawn::<Shelf>("shelf");
    host.exec("function keys(t) local s = '' for key in pairs(t) do s = s .. key end return s end");
    (host, shelf)
}

#[test]
fn every_map_reads_writes_counts_and_removes_by_nil() {
    let (mut host, _) = shelf();
    for (name, order) in [("hash_map", "acd"), ("btree_map", "acd"), ("index_map", "cda")] {
        host.exec(&format!(
            "shelf.{name} = {{ d = 4, c = 3, b = 2 }}
             map = shelf.{name}
             map.a, map.b, map.missing = 1, nil, nil
             assert(#map == 3 and map.a == 1 and map.b == nil and keys(map) == '{order}')"
        ));
        host.fails("map.c = 'x'", &[name, "must be an i32"]);
        host.fails(&format!("shelf.{name} = {{ a = 1, e = 0.5 }}"), &[name, "[\"e\"]"]);
        host.exec("assert(#map == 3 and ToTable(map).c == 3)");
    }
}

#[test]
fn every_set_has_true_for_its_values_and_takes_keys_or_a_list() {
    let (mut host, _) = shelf();
    for (name, order) in [("hash_set", "ac"), ("btree_set", "ac"), ("index_set", "ca")] {
        for given in ["{ b = true, c = true }", "{ 'b', 'c', 'b' }"] {
            host.exec(&format!(
                "shelf.{name} = {given}
                 set = shelf.{name}
                 set.a, set.b = true, nil
                 assert(#set == 2 and set.a == true and set.b == nil and keys(set) == '{order}')
                 for _, value in pairs(set) do assert(value == true) end"
            ));
        }
        host.fails("set.d = 1", &[name]);
    }
}

#[test]
fn every_list_works_with_the_table_library_and_stops_at_its_ends() {
    let (mut host, shelf) = shelf();
    for name in ["list", "deque", "array"] {
        host.exec(&format!(
            "shelf.{name} = {{ 3, 1, 2 }}
             list = shelf.{name}
             table.sort(list)
             assert(table.concat(list, ',') == '1,2,3' and select(3, table.unpack(list)) == 3)
             assert(list[0] == nil and list[4] == nil and list[-1] == nil and list[2.0] == 2)
             assert(keys(list) == '123' and list:Find(2) == 2 and list:Find(9) == nil)
             for i, item in ipairs(list) do list[i] = item * 2 end"
        ));
        for wrong in ["list[0] = 1", "list[5] = 1", "list[1] = nil", "list[1.5] = 1"] {
            host.fails(wrong, &[name]);
        }
    }
    host.exec("shelf.list[3] = nil shelf.deque[4] = 8");
    for wrong in ["list[3] = nil", "list:Add(1)", "list:Clear()", "shelf.array = { 1, 2 }"] {
        host.fails(wrong, &["Shelf.array"]);
    }
    let shelf = host.world.get(shelf).unwrap();
    assert_eq!((&shelf.list[..], shelf.array), (&[2, 4][..], [2, 4, 6]));
    assert_eq!(shelf.deque, [2, 4, 6, 8]);
}

#[test]
fn a_tuple_in_a_property_has_its_fields_by_position() {
    let (mut host, shelf) = shelf();
    host.exec("shelf.pair = { 1, 'a' } shelf.pair[1] = 2 assert(shelf.pair[2] == 'a')");
    host.fails("shelf.pair = { 1 }", &["Shelf.pair[2]"]);
    assert_eq!(host.world.get(shelf).unwrap().pair, (2, "a".into()));
}

#[test]
fn assigning_stores_a_copy_and_copy_and_to_table_detach() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "local given = { { weight = 1, marks = { 1 } } }
         h.bag = given
         given[1].marks[1] = 2
         other = Spawn(Native.Hero, { properties = { bag = h.bag } })
         other.bag[1].marks:Add(3)
         copy, plain = Copy(h.bag), ToTable(h.bag)
         copy[1].weight, plain[1].weight = 4, 5",
    );
    assert_eq!(host.world.get(hero).unwrap().bag, [Item { weight: 1, marks: vec![1] }]);
    host.world.destroy(hero).unwrap();
    host.exec(
        "assert(copy[1].marks[1] == 1 and type(plain[1].marks) == 'table')
         assert(#other.bag[1].marks == 2)",
    );
}
