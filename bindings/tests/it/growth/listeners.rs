use overlua::prelude::*;

use super::is_linear;
use crate::heap::turnover_of;
use crate::host::{Host, module};

#[derive(Class, Default)]
struct Bell {
    #[property]
    rung: Event,
}

fn host(modules: &[(&str, &str)]) -> Host {
    let mut host = Host::with(|registry| registry.register::<Bell>().map(drop), modules);
    host.spawn::<Bell>("bell");
    host
}

#[test]
fn adding_and_removing_the_listeners_of_one_owner_or_none_is_linear() {
    for owner in ["bell", "nil"] {
        is_linear(500, |count| {
            let mut host = host(&[]);
            let text = format!(
                "local all, heard = {{}}, 0
                for i = 1, {count} do all[i] = function() heard = heard + 1 return i end end
                for _ = 1, 2 do
                  for i = 1, {count} do bell.rung:Add({owner}, all[i]) end
                end
                bell.rung:Broadcast()
                for i = 1, {count} do bell.rung:Remove({owner}, all[i]) end
                assert(heard == {count} and not bell.rung:IsBound())"
            );
            turnover_of(|| host.exec(&text))
        });
    }
}

#[test]
fn a_listener_is_found_by_its_new_function_after_a_reload() {
    let version = |word: &str| module(&format!("function M.hear() print('{word}') end"));
    let mut host = host(&[("ear", &version("old"))]);
    host.exec("bell.rung:Add(nil, require('ear').hear)");
    host.reload("ear", &version("new")).unwrap();
    host.exec("bell.rung:Add(nil, require('ear').hear) bell.rung:Broadcast()");
    assert_eq!(host.printed(), ["new"]);
    host.exec("bell.rung:Remove(nil, require('ear').hear) assert(not bell.rung:IsBound())");
}
