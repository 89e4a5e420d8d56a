//! Stopping confined code for what it holds, in Lua's heap or in Rust's.

use std::rc::{Rc, Weak};

use mlua::Lua;
use overlua_reflect::{Error, Result, World};

use super::{Meter, stop_error};
use crate::scope::{Account, NativeLimit};
use crate::vm::{Part, Stack, backend};

impl Meter {
    /// Puts both limits in force.
    pub(in crate::sandbox) fn limit_memory(self: &Rc<Self>, lua: &Lua) -> Result<()> {
        let native = self.binder.scopes().accounts().native();
        native.start(Rc::downgrade(self) as Weak<dyn NativeLimit>);
        backend::limit_heap(lua, self.heap.start(lua.used_memory()))
    }

    pub(in crate::sandbox) fn stop_for_memory(
        &self,
        account: &Rc<Account>,
        stack: Option<Stack<'_>>,
    ) {
        self.heap.suspect(account);
        let limit = self.options.memory;
        self.stop(account, &format!("passed the memory limit of {limit} bytes"), stack);
    }

    /// Stops whoever has filled Lua's heap, and returns true, if their code is running. Otherwise
    /// they are left for [`take_hoarder`](Self::take_hoarder).
    pub(super) fn stop_hoarder(
        &self,
        stack: Stack<'_>,
        innermost: &Rc<Account>,
        bytes: usize,
    ) -> bool {
        let culprit = self.heap.inspect(stack, Some(innermost), bytes);
        stack.vm().hook().take_collected();
        let running = culprit.and_then(|culprit| {
            self.find_account(stack, |account| Rc::ptr_eq(&account, &culprit).then_some(account))
        });
        running.map(|culprit| self.stop_for_memory(&culprit, Some(stack))).is_some()
    }

    /// The error for an allocation that has failed in the code of `suspect`, or of the confined code
    /// that was seen last in this call. If the heap is still full, it names whoever holds that.
    pub(crate) fn blame_for_memory(&self, suspect: Option<&Rc<Account>>) -> Option<Error> {
        let seen = || self.last_seen.take().filter(|(call, _)| *call == self.failures().call());
        let suspect = suspect.cloned().or_else(|| Some(seen()?.1));
        let culprit = self.heap.blame(suspect.filter(|account| self.is_confined(account)))?;
        self.stop_for_memory(&culprit, None);
        self.failures().take_stop()
    }

    /// Looks for a mod that has filled Lua's heap, between calls.
    pub(crate) fn review_heap(&self) {
        self.heap.review();
    }

    /// The mod that has been found to fill Lua's heap, if it still does.
    pub(crate) fn take_hoarder(&self) -> Option<Rc<Account>> {
        self.heap.take_hoarder()
    }
}

impl NativeLimit for Meter {
    fn running(&self) -> Option<Rc<Account>> {
        let stack = self.binder.vm().raw_stack();
        self.find_account(stack, |account| self.is_confined(&account).then_some(account))
    }

    fn reserve(&self, account: &Rc<Account>, world: &World, bytes: usize) -> Result<()> {
        let limit = self.options.native_memory;
        let ledger = account.ledger();
        if ledger.borrow().has_room(bytes, limit) {
            return Ok(());
        }
        let converter = self.binder.converter();
        let stack = converter.vm().raw_stack();
        if ledger.borrow().may_have_garbage() {
            stack.collect_garbage();
            converter.views().sweep(converter.stack())?;
        }
        if ledger.borrow_mut().recount(world, bytes, limit) {
            return Ok(());
        }
        let cause = format!("passed the limit of {limit} bytes on native memory");
        self.stop(account, &cause, Some(stack));
        Err(stop_error(account.name(), &cause))
    }
}
