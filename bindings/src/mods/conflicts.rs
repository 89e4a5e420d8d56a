//! Warnings about mods that get in each other's way.

use std::collections::BTreeSet;
use std::rc::Rc;

use overlua_override::__private::{Group, LayerSource, Layers};
use overlua_reflect::World;
use rustc_hash::FxHashMap;

use super::Mod;
use super::relations::{MOST_CLASHES, Relations};
use crate::binding::Module;
use crate::vm::Vm;

/// Warns where a mod's helper hides that of a mod which it has never heard of.
pub(super) fn warn_of_shared_helpers(vm: &Vm, world: &mut World, mods: &[Rc<Mod>]) {
    let mut tables = Layers::of(world).tables_under(world, None);
    tables.sort_by_key(|table| (table.class().depth(), table.class().index()));
    let mut reported = BTreeSet::new();
    let mut relations = Relations::new(mods.iter().map(|mod_| &mod_.manifest));
    for table in tables {
        let (class, stack) = (table.class(), Group::of(&table).stack());
        let mut helpers = FxHashMap::<String, Vec<Rc<Module>>>::default();
        for module in stack.active().iter().filter_map(|placed| Module::of(&placed.source)) {
            let Some(owner) = module.owner() else { continue };
            for (name, value) in module.members().unwrap_or_default() {
                if !value.is_function() || class.find_function(&name).is_some() {
                    continue;
                }
                let uppers = helpers.entry(name.clone()).or_default();
                let is_unrelated = |upper: &&Rc<Module>| {
                    !relations.are_related(owner, upper.owner().unwrap_or_default())
                };
                for upper in uppers.iter().rev().filter(is_unrelated).take(MOST_CLASHES) {
                    let other = upper.owner().unwrap_or_default();
                    if reported.insert((name.clone(), upper.id(), module.id())) {
                        vm.warn(format!(
                            "the unrelated mods `{other}` and `{owner}` both define `{name}` \
                                 on {}, and `{}` hides `{}`; make it a local function",
                            class.name(),
                            upper.name(),
                            module.name()
                        ));
                    }
                }
                uppers.push(module.clone());
            }
        }
    }
}
