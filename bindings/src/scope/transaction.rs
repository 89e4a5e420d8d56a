//! Taking back a spawn, bind, reload or load that has failed.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Scopes, Started};
use crate::vm::contain;

type Undo<'a> = Box<dyn FnOnce(&mut World) -> Result<()> + 'a>;

/// Work that either succeeds whole, or is taken back.
///
/// The work says as it goes what must be undone. It names the listeners, timers and tasks that are
/// its own, since a nested spawn or `require` that has succeeded keeps what it has started. Dropping
/// a transaction commits it. It allocates nothing unless it has more to undo than one such name.
pub(crate) struct Transaction<'a> {
    /// What `Vm::next_number` gave at its start.
    first: u64,
    started: Started,
    more: Option<Box<More<'a>>>,
}

#[derive(Default)]
struct More<'a> {
    started: Vec<Started>,
    undo: Vec<Undo<'a>>,
    reports_undo_failures: bool,
}

impl<'a> Transaction<'a> {
    #[inline]
    pub(crate) fn begin(scopes: &Scopes) -> Self {
        // No script has the id zero.
        Self::covering(scopes, Started::ByFile(0))
    }

    /// Begins one that ends these subscriptions if it fails.
    #[inline]
    pub(crate) fn covering(scopes: &Scopes, started: Started) -> Self {
        Self { first: scopes.vm.next_number(), started, more: None }
    }

    /// Whether the script or subscription with this id has been made during it.
    #[inline]
    pub(crate) fn has_made(&self, id: u64) -> bool {
        id > self.first
    }

    /// What `Vm::next_number` gave at its start.
    pub(crate) fn first_number(&self) -> u64 {
        self.first
    }

    /// If it fails, it ends these subscriptions too, as far as they were made during it.
    pub(crate) fn cover(&mut self, started: Started) {
        self.more.get_or_insert_default().started.push(started);
    }

    /// If it fails, it runs `undo`, before the steps that were added earlier.
    pub(crate) fn on_failure(&mut self, undo: impl FnOnce(&mut World) -> Result<()> + 'a) {
        self.more.get_or_insert_default().undo.push(Box::new(undo));
    }

    /// Adds what fails while undoing to the error of [`run`](Self::run). Otherwise that is logged.
    pub(crate) fn report_undo_failures(&mut self) {
        self.more.get_or_insert_default().reports_undo_failures = true;
    }

    /// Runs `work`, and rolls back if that fails or panics.
    #[inline(always)]
    pub(crate) fn run<R>(
        self,
        scopes: &Scopes,
        world: &mut World,
        work: impl FnOnce(&mut World, &mut Self) -> Result<R>,
    ) -> Result<R> {
        self.run_or(scopes, world, work, |_| Ok(()))
    }

    /// Like [`run`](Self::run), with a step to undo first that costs nothing unless it is needed.
    #[inline(always)]
    pub(crate) fn run_or<R>(
        mut self,
        scopes: &Scopes,
        world: &mut World,
        work: impl FnOnce(&mut World, &mut Self) -> Result<R>,
        undo: impl FnOnce(&mut World) -> Result<()> + 'a,
    ) -> Result<R> {
        match catch_unwind(AssertUnwindSafe(|| work(world, &mut self))) {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) => {
                self.on_failure(undo);
                Err(self.fail(scopes, world, error))
            }
            Err(panic) => {
                self.on_failure(undo);
                self.roll_back(scopes, world);
                resume_unwind(panic)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(self, scopes: &Scopes, world: &mut World, error: Error) -> Error {
        if !self.more.as_ref().is_some_and(|more| more.reports_undo_failures) {
            self.roll_back(scopes, world);
            return error;
        }
        let mut failures = self.undo(scopes, world);
        failures.insert(0, error.clone());
        Error::gather(failures).err().unwrap_or(error)
    }

    /// Takes the work back, and logs what fails on the way.
    #[cold]
    #[inline(never)]
    pub(crate) fn roll_back(self, scopes: &Scopes, world: &mut World) {
        for error in self.undo(scopes, world) {
            scopes.vm.warn(format!("while a failed change was taken back: {}", error.message()));
        }
    }

    /// Every step runs, whatever the others do.
    fn undo(self, scopes: &Scopes, world: &mut World) -> Vec<Error> {
        let More { mut started, undo, .. } = *self.more.unwrap_or_default();
        started.push(self.started);
        scopes.subscriptions.end_since(self.first, |found| started.iter().any(|by| found.was(*by)));
        let panicked = || Error::new(ErrorKind::Script, "a Rust function has panicked");
        let outcomes = undo.into_iter().rev().map(|step| contain(|| step(world)));
        outcomes
            .filter_map(|outcome| outcome.map_or_else(|| Some(panicked()), Result::err))
            .collect()
    }
}
