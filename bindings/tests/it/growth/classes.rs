use overlua::prelude::*;
use overlua::{MemorySource, ModSet};

use super::is_linear;
use crate::heap::{self, turnover_of};
use crate::host::{Actor, Host};

/// A class with a property, an event, a default and an override. It extends the one with a tenth of
/// its number.
fn class(number: usize) -> String {
    let base = if number == 0 { "Actor".into() } else { format!("C{}", number / 10) };
    format!(
        "local M = Class{{ name = 'C{number}', extends = '{base}',
           properties = {{ p{number} = 'string[]', on_{number} = 'Event<C{number}>' }},
           defaults = {{ health = function(h) return h + 1 end }} }}
         function M:armor() return M.Super.armor(self) + 1 end
         return M"
    )
}

fn mod_with(count: usize) -> ModSet {
    let names = Vec::from_iter((0..count).rev().map(|number| format!("c{number}")));
    let manifest = format!(r#"{{ "name": "m", "version": "1.0.0", "classes": {names:?} }}"#);
    let files = MemorySource::new().with("mod.json", manifest);
    (0..count).for_each(|number| files.set(format!("c{number}.lua"), class(number)));
    let mut set = ModSet::new();
    set.add_source("m", files).unwrap();
    set
}

fn load(host: &mut Host, set: &ModSet) {
    host.scripts.load_mod_set(&mut host.world, set).unwrap().into_result().unwrap();
}

#[test]
fn a_mods_thousand_classes_load_reload_and_unload_in_linear_work() {
    is_linear(250, |count| {
        let (set, mut host) = (mod_with(count), Host::new(&[]));
        let loading = turnover_of(|| load(&mut host, &set));
        host.exec(
            "local o = Spawn('m:C249') assert(o.health == 4 and o:armor() == 5 and #o.p24 == 0)",
        );
        assert_eq!(host.scripts.classes(&host.world, "m:C0").unwrap().len(), count);
        let Host { world, scripts, .. } = &mut host;
        loading
            + turnover_of(|| drop(scripts.reload_mod(world, "m").unwrap()))
            + turnover_of(|| drop(scripts.unload_mod(world, "m").unwrap()))
    });
}

#[test]
fn the_hosts_thousand_classes_load_in_linear_work() {
    is_linear(250, |count| {
        let mut host = Host::new(&[]);
        (0..count).for_each(|number| host.write(&format!("c{number}"), &class(number)));
        let load =
            |number| _ = host.scripts.load_class(&mut host.world, &format!("c{number}")).unwrap();
        turnover_of(|| (0..count).for_each(load))
    });
}

/// Fails if `cycle`, which loads a class, uses it and unloads it, leaves a few bytes each time.
fn stays_flat(host: &mut Host, cycles: u64, cycle: impl Fn(&mut Host)) {
    host.exec("if jit then jit.off() end");
    let mut measure = |cycles| {
        (0..cycles).for_each(|_| cycle(host));
        host.exec("collectgarbage() collectgarbage()");
        heap::bytes()
    };
    // A leak shows in both halves. The size of a weak table follows the collector's timing, and
    // may step up in one.
    let [before, halfway, after] = [500, cycles / 2, cycles / 2].map(&mut measure);
    let grown = [halfway - before, after - halfway];
    assert!(grown[0].min(grown[1]) < 2_000, "{cycles} loads have left {grown:?} bytes");
}

fn use_and_unload(host: &mut Host, class: &str, unload: impl FnOnce(&mut World, &Scripts)) {
    let object = host.world.spawn_by_name(class, Spawn::new()).unwrap();
    let object = host.world.downcast::<Actor>(object).unwrap();
    assert_eq!(host.world.call::<i32>(object, "armor", ()).unwrap(), 2);
    unload(&mut host.world, &host.scripts);
    host.world.destroy(object).unwrap();
}

#[test]
fn ten_thousand_loads_of_the_hosts_class_leave_memory_flat() {
    stays_flat(&mut Host::new(&[("c0", &class(0))]), 10_000, |host| {
        host.scripts.load_class(&mut host.world, "c0").unwrap();
        use_and_unload(host, "C0", |world, scripts| scripts.unload_class(world, "C0").unwrap());
    });
}

/// Each load makes a sandbox, so it takes `OVERLUA_STRESS=10` to reach ten thousand.
#[test]
fn many_loads_of_a_mods_class_leave_memory_flat() {
    let set = mod_with(1);
    stays_flat(&mut Host::new(&[]), crate::stress::rounds(1_000), |host| {
        load(host, &set);
        use_and_unload(host, "m:C0", |world, scripts| _ = scripts.unload_mod(world, "m").unwrap());
    });
}
