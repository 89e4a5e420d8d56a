//! The failures of work that has to go on to its end.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::error::{Error, ErrorExt, Result};

/// Keeps errors and the first panic until the work is done.
#[derive(Default)]
pub struct ErrorCollector(Option<Box<Collected>>);

#[derive(Default)]
struct Collected {
    failures: Vec<Error>,
    panic: Option<Box<dyn Any + Send>>,
}

impl ErrorCollector {
    /// Gives the step's result, unless it panics.
    #[inline]
    pub fn run<R>(&mut self, step: impl FnOnce() -> R) -> Option<R> {
        catch_unwind(AssertUnwindSafe(step)).map_err(|panic| self.keep(panic)).ok()
    }

    #[cold]
    fn keep(&mut self, panic: Box<dyn Any + Send>) {
        self.0.get_or_insert_default().panic.get_or_insert(panic);
    }

    /// Returns whether the step succeeds.
    #[inline]
    pub fn attempt(&mut self, step: impl FnOnce() -> Result<()>) -> bool {
        self.run(step).is_some_and(|result| result.map_err(|error| self.fail(error)).is_ok())
    }

    /// Keeps an error.
    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.0.get_or_insert_default().failures.push(error);
    }

    /// Whether nothing has failed.
    #[inline]
    pub fn is_clean(&self) -> bool {
        self.0.is_none()
    }

    /// Resumes the panic, or else returns the errors.
    #[inline]
    pub fn finish(self) -> Result<()> {
        #[cold]
        #[inline(never)]
        fn report(collected: Collected) -> Result<()> {
            collected.panic.map_or_else(|| Error::gather(collected.failures), |p| resume_unwind(p))
        }
        self.0.map_or(Ok(()), |collected| report(*collected))
    }
}
