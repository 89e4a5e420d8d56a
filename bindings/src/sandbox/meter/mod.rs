//! Charging running code, and deciding whom to stop.
//!
//! Each sample is charged to every confined mod on the stack, so a mod also pays for the host's
//! functions that it calls. A stopped mod stays stopped until the host's call ends.

mod copies;
mod memory;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind};

use super::Sandbox;
use super::heap_limit::HeapLimit;
use crate::binding::Binder;
use crate::loader::Loader;
use crate::scope::{Account, Allowance};
use crate::vm::{Failures, Part, Sampler, Stack, backend};

/// How many bytes of the thread's stack one call may take, if Lua has no limit on nested C calls.
const MOST_NATIVE_DEPTH: usize = 1 << 20;

/// How many bytes a library function writes, piece by piece, in the time of one instruction.
const BYTES_PER_STEP: usize = 32;

/// How many bytes of the heap cost one instruction in each cycle of the collector. Small values
/// have paid with the instructions that made them, and a large string is one block copy.
const SWEPT_BYTES_PER_STEP: usize = 1024;

/// The budget of each call to a mod that has had all its stops for this tick, unload or reload.
const SHORT_BUDGET: u64 = 20_000;

/// What an account has used in one of the host's calls.
#[derive(Default)]
struct Spending {
    call: u64,
    steps: u64,
    /// The Lua thread on which the first of those steps ran.
    thread: usize,
    /// The last sample that the account was on the stack for.
    sample: u64,
    /// The steps, and the start, of the unbroken run of samples up to that one.
    streak: u64,
    since: Option<Duration>,
    /// Whether a cycle of the collector has ended under it. The first may be others' doing.
    has_collected: bool,
    stopped: Option<Error>,
}

/// The limits of one world's confined scripts.
pub(crate) struct Meter {
    binder: Rc<Binder>,
    options: Sandbox,
    /// By the index of the account.
    spending: RefCell<Vec<Spending>>,
    /// The indexes of the accounts that have steps to their name.
    spenders: RefCell<Vec<usize>>,
    /// Pays for Overlua's shared Lua when a tail call has erased its caller.
    stray: RefCell<Spending>,
    /// How many times running code has been looked at.
    samples: Cell<u64>,
    /// A call, and where on the thread's stack its first sample was taken.
    first_sample: Cell<(u64, usize)>,
    /// The confined code that was seen last, and in which call.
    last_seen: RefCell<Option<(u64, Rc<Account>)>>,
    heap: HeapLimit,
}

fn out_of_instructions(budget: u64) -> String {
    format!("used up its budget of {budget} instructions in one call")
}

fn stop_error(mod_name: Option<&Rc<str>>, cause: &str) -> Error {
    let Some(name) = mod_name else {
        return Error::new(ErrorKind::Limit, format!("a script was stopped: it {cause}"));
    };
    Error::new(ErrorKind::Limit, format!("mod `{name}` was stopped: it {cause}")).showing_mod(name)
}

impl Meter {
    pub(crate) fn new(binder: &Rc<Binder>, loader: &Rc<Loader>, options: Sandbox) -> Rc<Self> {
        binder.scopes().accounts().allowance().limit(options.time, options.mods);
        Rc::new(Self {
            binder: binder.clone(),
            heap: HeapLimit::new(binder, loader, &options),
            options,
            spending: RefCell::default(),
            spenders: RefCell::default(),
            stray: RefCell::default(),
            samples: Cell::new(0),
            first_sample: Cell::default(),
            last_seen: RefCell::default(),
        })
    }

    pub(super) fn options(&self) -> &Sandbox {
        &self.options
    }

    /// The host has an account only if its scripts are confined.
    pub(super) fn is_confined(&self, account: &Account) -> bool {
        account.name().is_none() || self.options.mods
    }

    fn failures(&self) -> &Failures {
        self.binder.vm().failures()
    }

    fn allowance(&self) -> &Allowance {
        self.binder.scopes().accounts().allowance()
    }

    /// How many instructions an account may use in one call.
    fn budget(&self, account: &Account) -> u64 {
        let whole = self.options.instructions;
        if self.allowance().is_out_of_stops(account) { whole.min(SHORT_BUDGET) } else { whole }
    }

    fn spending(&self, account: &Account) -> RefMut<'_, Spending> {
        let call = self.failures().call();
        RefMut::map(self.spending.borrow_mut(), |all| {
            all.resize_with(all.len().max(account.index() + 1), Spending::default);
            let spending = &mut all[account.index()];
            if spending.call != call {
                *spending = Spending { call, ..Spending::default() };
            }
            spending
        })
    }

    /// How far the thread's stack has moved since the first sample of this call.
    fn native_depth(&self) -> usize {
        let call = self.failures().call();
        let here = std::ptr::from_ref(&call).addr();
        if self.first_sample.get().0 != call {
            self.first_sample.set((call, here));
        }
        self.first_sample.get().1.abs_diff(here)
    }

    /// The confined account with the most frames. The innermost may only have been called by that.
    fn most_nested(&self, stack: Stack<'_>) -> Option<Rc<Account>> {
        let mut frames = Vec::new();
        self.find_account(stack, |account| {
            frames.extend(self.is_confined(&account).then_some(account));
            None::<()>
        });
        frames.sort_by_key(|account| account.index());
        frames.chunk_by(Rc::ptr_eq).max_by_key(|own| own.len()).map(|own| own[0].clone())
    }

    /// Starts to unwind again and returns true, if the account has been stopped in this call.
    pub(super) fn rethrow_stop(&self, account: &Account) -> bool {
        let stopped = self.spending(account).stopped.clone();
        stopped.map(|error| self.failures().stop(error)).is_some()
    }

    fn stop(&self, account: &Rc<Account>, cause: &str, stack: Option<Stack<'_>>) {
        let mut error = stop_error(account.name(), cause);
        if let Some((place, layer)) = stack.and_then(|stack| self.place_of(stack, account)) {
            error = layer.iter().fold(error.located(place), |error, layer| error.in_layer(layer));
        }
        if self.spending(account).stopped.replace(error).is_none() {
            self.allowance().count_stop(account);
            self.refund_others(stack.unwrap_or_else(|| self.binder.vm().raw_stack()), account);
        }
        self.rethrow_stop(account);
    }

    /// Gives the other accounts on the stack a new budget, as they have been paying for `culprit`.
    fn refund_others(&self, stack: Stack<'_>, culprit: &Rc<Account>) {
        self.find_account(stack, |account| {
            if !Rc::ptr_eq(&account, culprit) {
                let mut spending = self.spending(&account);
                (spending.steps, spending.since) = (0, None);
            }
            None::<()>
        });
    }

    /// Charges `steps` to each confined account on the stack. Gives the first that is over a limit,
    /// whether that is the time limit, and the steps of its unbroken run.
    fn charge(
        &self,
        stack: Stack<'_>,
        steps: u64,
        has_collected: bool,
    ) -> Option<(Rc<Account>, bool, u64)> {
        self.allowance().clock().count(steps);
        let now = self.allowance().clock().now();
        let sample = self.samples.get();
        let sweep = stack.heap_size().map_or(0, |size| size / SWEPT_BYTES_PER_STEP) as u64;
        let mut overrun = None;
        self.find_account(stack, |account| {
            let mut spending = self.spending(&account);
            if self.is_confined(&account) && spending.sample != sample {
                if spending.sample + 1 != sample || spending.since.is_none() {
                    (spending.streak, spending.since) = (0, Some(now));
                }
                let again = has_collected && std::mem::replace(&mut spending.has_collected, true);
                let steps = steps.saturating_add(if again { sweep } else { 0 });
                if spending.steps == 0 {
                    spending.thread = stack.thread_address();
                    let mut spenders = self.spenders.borrow_mut();
                    if !spenders.contains(&account.index()) {
                        spenders.push(account.index());
                    }
                }
                spending.sample = sample;
                spending.steps = spending.steps.saturating_add(steps);
                spending.streak = spending.streak.saturating_add(steps);
                let is_late = spending.since.is_some_and(|since| now - since > self.options.time);
                if is_late || spending.steps > self.budget(&account) {
                    overrun.get_or_insert((account.clone(), is_late, spending.streak));
                }
            }
            None::<()>
        });
        overrun
    }

    /// Stops whoever has taken `spender` over a limit. The loop is in the innermost mod that has
    /// stayed on the stack, not in those that it keeps calling, nor in those that wait for it.
    fn stop_culprit(&self, stack: Stack<'_>, spender: Rc<Account>, is_late: bool, streak: u64) {
        let budget = self.budget(&spender);
        let enough = streak.max(if is_late { 0 } else { budget }) / 2;
        let has_stayed =
            |account: &Account| self.is_confined(account) && self.spending(account).streak > enough;
        let culprit = self.find_account(stack, |account| has_stayed(&account).then_some(account));
        let culprit = culprit.unwrap_or(spender);
        self.refund_others(stack, &culprit);
        let cause = if is_late {
            format!("ran for more than {:?} in one call", self.options.time)
        } else if budget < self.options.instructions {
            out_of_instructions(budget) + ", which is all that it has after three stops"
        } else {
            out_of_instructions(budget)
        };
        self.stop(&culprit, &cause, Some(stack));
    }

    /// Gives a new budget to each mod that has returned to a trusted script, so that such a script
    /// can call it in a loop, as Rust can. No confined code is on `stack`. A mod that began on
    /// another thread may only be waiting for this one, and keeps its steps.
    fn renew_budgets(&self, stack: Stack<'_>) {
        let mut spenders = self.spenders.borrow_mut();
        if spenders.is_empty() || stack.has_unseen_frames() {
            return;
        }
        let accounts = self.binder.scopes().accounts();
        let is_trusted = stack.find_any_frame(0, |frame| match accounts.author(frame.chunk) {
            _ if frame.is_tail_call() => Some(false),
            author => author.map(|_| true),
        });
        if is_trusted == Some(true) {
            let mut all = self.spending.borrow_mut();
            spenders.retain(|&index| {
                let spending = &mut all[index];
                if spending.thread == stack.thread_address() {
                    (spending.steps, spending.has_collected) = (0, false);
                }
                spending.steps > 0 && spending.call == self.failures().call()
            });
        }
    }

    /// A mod can leave the stack by a tail call to a loop in Overlua's shared Lua. So an unbroken
    /// run there has the same budget, whoever has started it.
    fn charge_stray(&self, stack: Stack<'_>, steps: u64) -> bool {
        let accounts = self.binder.scopes().accounts();
        let is_stray = stack.find_any_frame(0, |frame| match accounts.author(frame.chunk) {
            Some(_) => Some(false),
            None => frame.is_tail_call().then_some(true),
        });
        if is_stray != Some(true) {
            return false;
        }
        let call = self.failures().call();
        let sample = self.samples.get();
        let before = self.stray.take();
        let is_unbroken = before.call == call && before.sample + 1 == sample;
        let streak = steps.saturating_add(if is_unbroken { before.streak } else { 0 });
        self.stray.replace(Spending { call, sample, streak, ..Spending::default() });
        let is_over = streak > self.options.instructions;
        if is_over {
            self.failures().stop(stop_error(None, &out_of_instructions(self.options.instructions)));
        }
        is_over
    }

    /// The line that an account's code is at, and the layer that it is in.
    fn place_of(
        &self,
        stack: Stack<'_>,
        account: &Rc<Account>,
    ) -> Option<(String, Option<String>)> {
        let scopes = self.binder.scopes();
        let is_its = |chunk: &[u8]| {
            scopes.accounts().author(chunk).flatten().is_some_and(|a| Rc::ptr_eq(&a, account))
        };
        let place = stack.find_frame_from(0, |frame| is_its(frame.chunk).then(|| frame.place()))?;
        let layer = stack.find_frame_from(0, |frame| {
            let script = scopes.scripts().by_chunk(frame.chunk)?;
            (script.is_layer() && is_its(frame.chunk)).then(|| script.name().to_owned())
        });
        Some((place, layer))
    }

    /// Visits the accounts of the running functions from the innermost out.
    fn find_account<R>(
        &self,
        stack: Stack<'_>,
        mut visit: impl FnMut(Rc<Account>) -> Option<R>,
    ) -> Option<R> {
        let accounts = self.binder.scopes().accounts();
        stack.find_any_frame(0, |frame| visit(accounts.author(frame.chunk)??))
    }
}

impl Sampler for Meter {
    fn sample(&self, stack: Stack<'_>, steps: u64, bytes: usize) -> bool {
        self.samples.set(self.samples.get() + 1);
        let hook = stack.vm().hook();
        let has_collected = hook.take_collected();
        let confined = |account: Rc<Account>| self.is_confined(&account).then_some(account);
        let Some(innermost) = self.find_account(stack, confined) else {
            self.renew_budgets(stack);
            return self.charge_stray(stack, steps);
        };
        if self.rethrow_stop(&innermost) || self.failures().is_stopping() {
            return true;
        }
        self.last_seen.replace(Some((self.failures().call(), innermost.clone())));
        if !backend::LIMITS_C_CALLS && self.native_depth() > MOST_NATIVE_DEPTH {
            let culprit = self.most_nested(stack).unwrap_or(innermost);
            self.stop(&culprit, "nested its calls too deeply", Some(stack));
            return true;
        }
        let inspection = self.check_heap(stack, &innermost, bytes);
        if inspection == Some(true) {
            return true;
        }
        let steps = steps.saturating_add((bytes / BYTES_PER_STEP) as u64);
        let overrun = self.charge(stack, steps, has_collected || inspection.is_some());
        overrun
            .map(|(spender, is_late, streak)| self.stop_culprit(stack, spender, is_late, streak))
            .is_some()
    }
}
