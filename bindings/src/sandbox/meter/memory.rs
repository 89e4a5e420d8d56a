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
        self.binder.scopes().blame().collect_after_stop();
        let limit = self.options.memory;
        self.stop(account, &format!("passed the memory limit of {limit} bytes"), stack);
    }

    /// Looks at the heap's size for a sample. Gives `None` if nothing was due, and otherwise whether
    /// whoever has filled the heap is being stopped. If their own code is not on top, they are left
    /// for a later sample, or for [`take_hoarder`](Self::take_hoarder).
    pub(super) fn check_heap(
        &self,
        stack: Stack<'_>,
        innermost: &Rc<Account>,
        bytes: usize,
    ) -> Option<bool> {
        let is_spared = self.heap.is_hoarder(Some(innermost)) && !self.is_on_top(stack, innermost);
        let running = (!is_spared).then_some(innermost);
        self.heap.is_due(stack, running, bytes).then_some(())?;
        let culprit = self.heap.inspect(stack, running, bytes);
        stack.vm().hook().take_collected();
        let culprit = culprit.filter(|culprit| self.is_on_top(stack, culprit));
        Some(culprit.map(|culprit| self.stop_for_memory(&culprit, Some(stack))).is_some())
    }

    /// Whether only C functions and trusted scripts lie above an account's code. A stop in another
    /// mod, or in Overlua's shared Lua, could cut a call of `Super` in two.
    fn is_on_top(&self, stack: Stack<'_>, account: &Rc<Account>) -> bool {
        let accounts = self.binder.scopes().accounts();
        let found = stack.find_any_frame(0, |frame| match accounts.author(frame.chunk) {
            Some(author) => author.map(|author| Rc::ptr_eq(&author, account)),
            None => (frame.chunk != b"=[C]").then_some(false),
        });
        found == Some(true)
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

    fn limit_of(&self, account: &Account) -> Option<usize> {
        self.is_confined(account).then_some(self.options.native_memory)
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
