//! Finding a mod that hoards the copies of Rust values that it is given as arguments.
//!
//! No confined code is running when such a copy is made, so no ledger has it. Once enough of them
//! have been made, and are still alive, a census finds who keeps them.

use std::rc::Rc;

use overlua_reflect::{Result, World};

use super::Meter;
use crate::scope::Account;
use crate::vm::Part;

impl Meter {
    /// The mod whose defaults take more than the limit on native memory, if it is time to look.
    pub(crate) fn find_default_hoarder(&self, world: &World) -> Option<Rc<Account>> {
        crate::binding::content::find_hoarder(&self.binder, world, self.options.native_memory)
    }

    /// The mod whose copies take more than the limit on native memory, if it is time to look.
    /// No script may be running.
    pub(crate) fn find_copy_hoarder(&self, world: &World) -> Result<Option<Rc<Account>>> {
        let limit = self.options.native_memory;
        let accounts = self.binder.scopes().accounts();
        if !accounts.native().take_unpaid(limit / 4) {
            return Ok(None);
        }
        let converter = self.binder.converter();
        converter.raw_stack().collect_garbage();
        converter.views().sweep(converter.stack())?;
        if converter.views().size_of_copies(world) <= limit {
            return Ok(None);
        }
        let copies = self.heap.census(converter.vm().raw_stack(), Some(world))?;
        let is_over = |account: &Rc<Account>| {
            self.options.mods && account.name().is_some() && copies[account.index()] > limit
        };
        Ok(accounts.all().into_iter().filter(is_over).max_by_key(|account| copies[account.index()]))
    }
}
