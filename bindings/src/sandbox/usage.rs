//! Counting and timing the overrides of mods.

use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::Function;
use overlua_reflect::Result;

use super::meter::{Account, Meter};
use crate::runtime::{Anchor, OrError, Runtime};

/// What a mod has done since it was first loaded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) calls: u64,
    pub(crate) time: Duration,
    pub(crate) failures: u64,
}

impl Account {
    pub(super) fn record(&self, change: impl FnOnce(&mut Usage)) {
        let mut usage = self.usage.get();
        change(&mut usage);
        self.usage.set(usage);
    }
}

impl Meter {
    pub(crate) fn usage(&self, mod_name: &str) -> Usage {
        self.named(mod_name.as_bytes()).map(|account| account.usage.get()).unwrap_or_default()
    }

    /// Has the clock run for another account, or for none. Returns the one that it ran for.
    pub(super) fn switch_clock(&self, to: Option<usize>) -> Option<usize> {
        let (now, call) = (Instant::now(), self.call.get());
        let running = self.timing.replace(to.map(|index| (index, call, now)));
        // One from an earlier call has yielded, and the wait is not its time.
        let (index, _, since) = running.filter(|(_, started_in, _)| *started_in == call)?;
        self.accounts.borrow()[index].record(|usage| usage.time += now - since);
        Some(index)
    }
}

impl Runtime {
    /// A mod's override as it is to be called: counted and timed, if the host has asked for that.
    pub(crate) fn profiled(&self, owner: Option<&str>, body: Rc<Anchor>) -> Result<Rc<Anchor>> {
        let owner = owner.filter(|_| self.meter.policy.profile);
        let index =
            owner.and_then(|name| self.meter.accounts.borrow().get_index_of(name.as_bytes()));
        let Some(index) = index else { return Ok(body) };
        let runtime = self.weak();
        let switch = self.lua().create_function(move |_, (to, is_call): (Option<usize>, bool)| {
            let Some(runtime) = runtime.upgrade() else { return Ok(None) };
            if is_call {
                runtime.meter.accounts.borrow()[index].record(|usage| usage.calls += 1);
            }
            Ok(runtime.meter.switch_clock(to))
        });
        let arguments = (self.fetch::<Function>(&body)?, switch.or_error()?, index);
        self.anchor(self.run_own::<Function>(include_str!("usage.lua"), arguments)?).map(Rc::new)
    }
}
