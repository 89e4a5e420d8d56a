//! Giving each module its `State`.

use std::rc::Rc;

use overlua_reflect::Result;

use super::modules::Found;
use super::values::{Restorer, UNMADE};
use crate::binding::Module;
use crate::save::Loss;
use crate::save::format::{Item, word};
use crate::vm::{OrError, Part};

impl Restorer<'_, '_> {
    /// Empties each module's `State`, to be filled in place. Gives the modules for which that cannot be.
    pub(super) fn claim_states(&mut self) -> Result<Vec<(Rc<Module>, Item)>> {
        let document = self.document;
        let binder = self.runtime.binder;
        let stack = self.stack;
        let mut claimed = foldhash::HashSet::default();
        let mut others = Vec::new();
        for [name, record] in document.map(document.get(document.root, word::MODULES)) {
            let saved = document.get(*record, word::STATE);
            let module = match self.modules.find(*name) {
                Found::Loaded(module) if saved.is_nil() || module.table().is_ok() => module,
                Found::Absent(_) => {
                    self.values.unread.push(*record);
                    continue;
                }
                _ => {
                    let name = document.as_str(*name).unwrap_or_default();
                    let loss = Loss::new(
                        name,
                        "is gone, with its state, its data and its layers on objects",
                    );
                    self.objects.note(loss.within(name));
                    continue;
                }
            };
            if saved.is_nil() {
                continue;
            }
            let state = module.state()?;
            let _mark = stack.mark();
            stack.push_value(&state)?;
            let is_plain = state.is_table()
                && stack.object_at(stack.top()).is_none()
                && !self.runtime.loader.files().is_made_by_set_up(binder.vm(), &state)?
                && !binder
                    .scopes()
                    .stand_ins()
                    .originals(binder.vm())?
                    .raw_get::<bool>(&state)
                    .or_error()?;
            match saved {
                Item::Shared(index)
                    if is_plain
                        && matches!(document.shared(index), Item::List(_))
                        && self.values.shared[index as usize] == UNMADE
                        && claimed.insert(state.to_pointer()) =>
                {
                    self.clear(stack.top())?;
                    self.adopt_table(index)?;
                }
                _ => others.push((module.clone(), saved)),
            }
        }
        Ok(others)
    }

    pub(super) fn set_states(&mut self, states: Vec<(Rc<Module>, Item)>) -> Result<()> {
        states.into_iter().try_for_each(|(module, state)| module.set_state(self.value(state)?))
    }
}
