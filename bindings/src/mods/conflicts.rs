//! Warnings about mods that get in each other's way.

use std::collections::BTreeSet;
use std::rc::Rc;

use overlua_override::__private::{Group, LayerSource, Layers};
use overlua_reflect::World;

use super::Mod;
use super::order::are_related;
use crate::binding::Module;
use crate::vm::Vm;

/// Warns where a mod's helper hides that of a mod which it has never heard of.
pub(super) fn warn_of_shared_helpers(vm: &Vm, world: &mut World, mods: &[Rc<Mod>]) {
    let mut tables = Layers::of(world).tables_under(world, None);
    tables.sort_by_key(|table| (table.class().depth(), table.class().index()));
    let mut reported = BTreeSet::new();
    let manifests: Vec<_> = mods.iter().map(|mod_| &mod_.manifest).collect();
    for table in tables {
        let (class, stack) = (table.class(), Group::of(&table).stack());
        let mut helpers: Vec<(String, Rc<Module>)> = Vec::new();
        for module in stack.active().iter().filter_map(|placed| Module::of(&placed.source)) {
            let Some(owner) = module.owner() else { continue };
            for (name, value) in module.members().unwrap_or_default() {
                if !value.is_function() || class.find_function(&name).is_some() {
                    continue;
                }
                for (_, upper) in helpers.iter().filter(|(other, _)| *other == name) {
                    let other = upper.owner().unwrap_or_default();
                    if !are_related(&manifests, owner, other)
                        && reported.insert((name.clone(), upper.id(), module.id()))
                    {
                        vm.warn(format!(
                            "the unrelated mods `{other}` and `{owner}` both define `{name}` \
                                 on {}, and `{}` hides `{}`; make it a local function",
                            class.name(),
                            upper.name(),
                            module.name()
                        ));
                    }
                }
                helpers.push((name, module.clone()));
            }
        }
    }
}
