//! Warnings about mods that get in each other's way.

use std::collections::BTreeSet;
use std::rc::Rc;

use overlua_override::__private::{Group, Layers, Target, Unit, UnitId};
use overlua_reflect::{FunctionInfo, World};

use super::order::are_related;
use crate::modules::Module;
use crate::runtime::Runtime;

impl Runtime {
    /// Warns where a mod's helper hides that of a mod which it has never heard of.
    pub(super) fn warn_of_shared_helpers(&self, world: &mut World) {
        let mut tables = Layers::of(world).tables_under(world, None);
        tables.sort_by_key(|table| (table.class().depth(), table.class().index()));
        let (mods, mut reported) = (self.mods.all(), BTreeSet::new());
        let manifests: Vec<_> = mods.iter().map(|mod_| &mod_.manifest).collect();
        for table in tables {
            let (class, stack) = (table.class(), Group::of(&table).stack());
            let mut helpers: Vec<(String, Rc<Module>)> = Vec::new();
            for module in stack.active().iter().filter_map(|placed| Module::of(&placed.unit)) {
                let Some(owner) = module.owner() else { continue };
                for (name, value) in module.members().unwrap_or_default() {
                    if !value.is_function() || class.find_function(&name).is_some() {
                        continue;
                    }
                    for (_, upper) in helpers.iter().filter(|(other, _)| *other == name) {
                        let other = upper.owner().unwrap_or_default();
                        if !are_related(&manifests, owner, other)
                            && reported.insert((name.clone(), upper.id, module.id))
                        {
                            self.warn(format!(
                                "the unrelated mods `{other}` and `{owner}` both define `{name}` \
                                 on {}, and `{}` hides `{}`; make it a local function",
                                class.name(),
                                upper.name,
                                module.name
                            ));
                        }
                    }
                    helpers.push((name, module.clone()));
                }
            }
        }
    }

    /// Warns if a mod's call of `Overridden` passes over another mod's override.
    #[cold]
    pub(crate) fn warn_of_skipped_mods(
        &self,
        world: &World,
        module: &Module,
        target: Target,
        function: &FunctionInfo,
    ) {
        let (Some(owner), Some(slot), Ok(table)) =
            (module.owner(), function.slot(), Layers::table_of(world, target))
        else {
            return;
        };
        let (stack, name) = (Group::of(&table).stack(), function.name());
        let Some(place) = stack.place_of(UnitId::of(module)) else {
            return;
        };
        let below = stack.links(slot).iter().filter(|link| link.placed.place < place);
        for other in below.filter_map(|link| link.placed.unit.owner()).filter(|o| *o != owner) {
            self.warn(format!(
                "mod `{owner}` calls `Overridden.{name}` in `{}`, which skips the mod `{other}`; \
                 `Super.{name}` would run it",
                module.name
            ));
        }
    }
}
