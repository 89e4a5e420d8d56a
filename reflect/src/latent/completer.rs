//! The token with which a host finishes a latent call.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Poll, Waker};

use crate::error::{Error, ErrorExt, ErrorKind, Result, failure};

/// Finishes the call that returned [`Latent::pending`](super::Latent::pending), from any thread.
///
/// The task goes on in the next tick. Dropping this unused fails the call, so that no task waits
/// for ever.
#[must_use]
pub struct Completer<T>(Weak<Mutex<Slot<T>>>);

struct Slot<T> {
    outcome: Option<Result<T>>,
    waker: Option<Waker>,
}

impl<T> Completer<T> {
    pub(super) fn pair() -> (Self, impl Future<Output = Result<T>>) {
        let slot = Arc::new(Mutex::new(Slot { outcome: None, waker: None }));
        let completer = Self(Arc::downgrade(&slot));
        let outcome = poll_fn(move |context| {
            let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
            slot.waker = Some(context.waker().clone());
            slot.outcome.take().map_or(Poll::Pending, Poll::Ready)
        });
        (completer, outcome)
    }

    /// Gives the task its results. A tuple is several.
    pub fn complete(mut self, results: T) {
        self.settle(|| Ok(results));
    }

    /// Raises an error in the task: an [`Error`], a host's own, or a message.
    pub fn fail(mut self, error: impl Into<Box<dyn std::error::Error + Send + Sync>>) {
        self.settle(|| Err(failure(error)));
    }

    /// Whether the task has ended, so that nothing waits for the results.
    pub fn is_cancelled(&self) -> bool {
        self.0.strong_count() == 0
    }

    fn settle(&mut self, outcome: impl FnOnce() -> Result<T>) {
        let Some(slot) = std::mem::take(&mut self.0).upgrade() else { return };
        let outcome = outcome();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        slot.outcome = Some(outcome);
        let waker = slot.waker.take();
        drop(slot);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Completer<T> {
    fn drop(&mut self) {
        let message = "the host has dropped the `Completer` of this call without using it";
        self.settle(|| Err(Error::new(ErrorKind::Disposed, message)));
    }
}

impl<T> fmt::Debug for Completer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completer").field("is_cancelled", &self.is_cancelled()).finish()
    }
}
