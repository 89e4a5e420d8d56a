//! Charging running code, and deciding whom to stop.
//!
//! Each sample is charged to every confined mod on the stack, so a mod also pays for the host's
//! functions that it calls. A stopped mod stays stopped until the host's call ends.

use std::cell::RefMut;
use std::rc::Rc;
use std::time::Instant;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind};

use super::meter::{Account, Meter};
use crate::runtime::Stack;
use crate::runtime::backend::IS_JIT;

/// How many bytes of the thread's stack one call may take. LuaJIT has no limit on nested C calls.
const MOST_NATIVE_DEPTH: usize = 1 << 20;

/// How many bytes the collector or a copy gets through in the time of one instruction.
const BYTES_PER_STEP: usize = 32;

/// What an account has used in one of the host's calls.
#[derive(Default)]
pub(super) struct Spending {
    call: u64,
    steps: u64,
    /// The last sample that it was on the stack for.
    sample: u64,
    /// The steps, and the start, of the unbroken run of samples up to that one.
    streak: u64,
    since: Option<Instant>,
    /// Whether a cycle of the collector has ended under it. The first may be others' doing.
    has_collected: bool,
    stopped: Option<Error>,
}

fn out_of_instructions(budget: u64) -> String {
    format!("used up its budget of {budget} instructions in one call")
}

impl Meter {
    fn spending<'a>(&self, account: &'a Account) -> RefMut<'a, Spending> {
        let (mut spending, call) = (account.spending.borrow_mut(), self.call.get());
        if spending.call != call {
            *spending = Spending { call, ..Spending::default() };
        }
        spending
    }

    /// How far the thread's stack has moved since the first sample of this call.
    fn native_depth(&self) -> usize {
        let call = self.call.get();
        let here = std::ptr::from_ref(&call).addr();
        if self.first_sample.get().0 != call {
            self.first_sample.set((call, here));
        }
        self.first_sample.get().1.abs_diff(here)
    }

    /// Starts to unwind again if the account has been stopped in this call.
    pub(super) fn insist(&self, account: &Account) -> bool {
        let Some(error) = self.spending(account).stopped.clone() else { return false };
        if self.stopping.replace(self.call.get()) != self.call.get() {
            self.stop.replace(Some(error));
        }
        true
    }

    pub(super) fn stop_for_memory(&self, account: &Rc<Account>, stack: Option<Stack<'_>>) -> Error {
        self.hoarder.replace(Some(account.clone()));
        let limit = self.policy.sandbox.memory;
        self.stop(account, format!("passed the memory limit of {limit} bytes"), stack)
    }

    fn stop(&self, account: &Rc<Account>, cause: String, stack: Option<Stack<'_>>) -> Error {
        let who = account.name.as_ref().map_or("a script".into(), |name| format!("mod `{name}`"));
        let mut error = Error::new(ErrorKind::Limit, format!("{who} was stopped: it {cause}"));
        if let Some((place, layer)) = stack.and_then(|stack| stack.place_of(account)) {
            error = layer.iter().fold(error.located(place), |error, layer| error.in_layer(layer));
        }
        self.spending(account).stopped = Some(error.clone());
        self.insist(account);
        error
    }
}

impl Stack<'_> {
    /// Charges `steps` to the running code, and checks that the heap has room for `bytes` more.
    /// Returns whether that code must stop.
    pub(super) fn charge(self, steps: u64, bytes: usize) -> bool {
        let meter = &self.runtime.meter;
        let (sandbox, sample) = (&meter.policy.sandbox, meter.samples.get() + 1);
        meter.samples.set(sample);
        let collected = meter.collected.replace(false);
        let Some(innermost) = self.find_account(|account| account.confined.then_some(account))
        else {
            return self.charge_stray(steps);
        };
        if meter.insist(&innermost) || meter.is_stopping() {
            return true;
        }
        meter.last_seen.replace(Some((meter.call.get(), innermost.clone())));
        if IS_JIT && meter.native_depth() > MOST_NATIVE_DEPTH {
            meter.stop(&innermost, "nested its calls too deeply".into(), Some(self));
            return true;
        }
        let is_full = || self.heap_size().saturating_add(bytes) > sandbox.memory;
        let was_full = is_full();
        if was_full {
            self.collect_garbage();
            meter.collected.set(false);
            if is_full() {
                meter.stop_for_memory(&innermost, Some(self));
                return true;
            }
        }
        let (now, sweep) = (Instant::now(), (self.heap_size() / BYTES_PER_STEP) as u64);
        let steps = steps.saturating_add((bytes / BYTES_PER_STEP) as u64);
        let mut overrun = None;
        self.find_account(|account| {
            let mut spending = meter.spending(&account);
            if account.confined && spending.sample != sample {
                if spending.sample + 1 != sample || spending.since.is_none() {
                    (spending.streak, spending.since) = (0, Some(now));
                }
                let again =
                    (collected || was_full) && std::mem::replace(&mut spending.has_collected, true);
                let steps = steps.saturating_add(if again { sweep } else { 0 });
                spending.sample = sample;
                spending.steps = spending.steps.saturating_add(steps);
                spending.streak = spending.streak.saturating_add(steps);
                let is_late = spending.since.is_some_and(|since| now - since > sandbox.time);
                if is_late || spending.steps > sandbox.instructions {
                    overrun.get_or_insert((account.clone(), is_late, spending.streak));
                }
            }
            None::<()>
        });
        let Some((spender, is_late, streak)) = overrun else { return false };
        // The loop is in the innermost mod that has stayed on the stack, not in those that it
        // keeps calling, nor in those that wait for it.
        let enough = streak.max(if is_late { 0 } else { sandbox.instructions }) / 2;
        let has_stayed =
            |account: &Account| account.confined && meter.spending(account).streak > enough;
        let culprit = self.find_account(|account| has_stayed(&account).then_some(account));
        let culprit = culprit.unwrap_or(spender);
        self.find_account(|account| {
            if !Rc::ptr_eq(&account, &culprit) {
                let mut spending = meter.spending(&account);
                (spending.steps, spending.since) = (0, None);
            }
            None::<()>
        });
        let cause = match is_late {
            true => format!("ran for more than {:?} in one call", sandbox.time),
            false => out_of_instructions(sandbox.instructions),
        };
        meter.stop(&culprit, cause, Some(self));
        true
    }

    /// A mod can leave the stack by a tail call to a loop in Overlua's shared Lua. So an unbroken
    /// run there has the same budget, whoever has started it.
    fn charge_stray(self, steps: u64) -> bool {
        let meter = &self.runtime.meter;
        let is_stray = self.find_any_frame(0, |frame| match meter.author(frame.chunk) {
            Some(_) => Some(false),
            None => frame.is_tail_call().then_some(true),
        });
        if is_stray != Some(true) {
            return false;
        }
        let (stray, sample) =
            (meter.stray.get_or_init(|| Account::new(None, true)), meter.samples.get());
        let (mut spending, budget) = (meter.spending(stray), meter.policy.sandbox.instructions);
        let earlier = if spending.sample + 1 == sample { spending.streak } else { 0 };
        (spending.sample, spending.streak) = (sample, earlier.saturating_add(steps));
        let is_over = spending.streak > budget;
        drop(spending);
        if is_over {
            meter.stop(stray, out_of_instructions(budget), None);
        }
        is_over
    }

    /// The line that an account's code is at, and the layer that it is in.
    fn place_of(self, account: &Rc<Account>) -> Option<(String, Option<String>)> {
        let is_its = |chunk: &[u8]| {
            self.runtime.meter.author(chunk).flatten().is_some_and(|a| Rc::ptr_eq(&a, account))
        };
        let place = self.find_frame_from(0, |frame| is_its(frame.chunk).then(|| frame.place()))?;
        let layer = self.find_frame_from(0, |frame| {
            frame.module().filter(|module| module.is_layer() && is_its(frame.chunk))
        });
        Some((place, layer.map(|module| module.name.clone())))
    }

    /// Visits the accounts of the running functions from the innermost out.
    fn find_account<R>(self, mut visit: impl FnMut(Rc<Account>) -> Option<R>) -> Option<R> {
        self.find_any_frame(0, |frame| visit(self.runtime.meter.author(frame.chunk)??))
    }

    /// The account of the innermost script function, unless that is the trusted host's.
    pub(super) fn calling_account(self) -> Option<Rc<Account>> {
        self.find_any_frame(1, |frame| self.runtime.meter.author(frame.chunk))?
    }

    /// The mod that the innermost script function belongs to.
    pub(crate) fn calling_mod_name(self) -> Option<Rc<str>> {
        self.calling_account()?.name.clone()
    }
}
