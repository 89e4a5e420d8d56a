use overlua::prelude::*;

use super::is_linear;
use crate::heap::turnover_of;
use crate::host::Host;

#[derive(Reflect)]
struct Crate {
    weight: i32,
}

#[derive(Class, Default)]
struct Ship {
    #[property]
    hold: Vec<Crate>,
}

/// Runs `edits` on a list of `count` items, each of which has a view in `held`.
fn edit(count: usize, edits: &str) -> usize {
    let mut host = Host::with(|registry| registry.register::<Ship>().map(drop), &[]);
    host.spawn::<Ship>("ship");
    host.exec(&format!(
        "count, hold, held = {count}, ship.hold, {{}}
        for i = 1, count do hold:Add({{ weight = i }}) held[i] = hold[i] end"
    ));
    let cost = turnover_of(|| host.exec(edits));
    host.exec(
        "for i = 1, count do assert(held[i].weight == i) held[i].weight = -i end
        for i = 1, #hold do assert(hold[i].weight <= 0) end",
    );
    cost
}

#[test]
fn a_loop_of_edits_does_not_visit_the_view_of_every_later_item() {
    for edits in [
        "for i = #hold, 1, -1 do if hold[i].weight % 2 == 0 then table.remove(hold, i) end end",
        "for i = 1, count / 2 do hold:Remove(i) end",
        "for _ = 1, count do hold:Remove(1) hold:Add({ weight = 0 }) end",
        "for _ = 1, count do hold:Insert(1, { weight = 0 }) end",
    ] {
        is_linear(400, |count| edit(count, edits));
    }
}
