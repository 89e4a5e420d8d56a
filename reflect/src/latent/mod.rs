//! Native functions whose results come later. They are plain futures, which any executor can run.

mod access;
mod completer;
mod pending;

use std::fmt;
use std::pin::Pin;

pub use access::{AsyncThis, AsyncWorld};
pub use completer::Completer;
pub use pending::{LatentCall, Pending};

use crate::error::Result;

type Boxed<T> = Pin<Box<dyn Future<Output = Result<T>>>>;

/// The results of a native function, which come later.
///
/// A `#[function]` that returns this, or that is an `async fn`, is latent. It suspends the script's
/// task that calls it, and the task goes on with the results or the error.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Completer, Latent, functions};
///
/// #[derive(Class, Default)]
/// struct Dialog {
///     question: Option<Completer<bool>>,
/// }
///
/// #[functions]
/// impl Dialog {
///     #[function] // in a task: if dialog:ask() then … end
///     fn ask(&mut self) -> Latent<bool> {
///         let (latent, completer) = Latent::pending();
///         self.question = Some(completer); // the host calls `complete(true)` later
///         latent
///     }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Dialog>()?;
/// # let mut world = overlua::World::new(registry);
/// assert!(world.registry().class("Dialog")?.function("ask")?.is_latent());
/// # Ok::<(), overlua::Error>(())
/// ```
#[must_use]
pub struct Latent<T>(Box<dyn FnOnce(AsyncWorld) -> Boxed<T>>);

impl<T: 'static> Latent<T> {
    /// The outcome of a future, which `start` makes. It is polled at once, and then in each tick
    /// after its waker was called, from any thread. It is dropped if the task ends first.
    pub fn new<F>(start: impl FnOnce(AsyncWorld) -> F + 'static) -> Self
    where
        F: Future<Output = Result<T>> + 'static,
    {
        Self(Box::new(|world| Box::pin(start(world))))
    }

    /// Results that the host gives later, through the [`Completer`].
    pub fn pending() -> (Self, Completer<T>) {
        let (completer, outcome) = Completer::pair();
        (Self::new(|_| outcome), completer)
    }
}

impl<T> fmt::Debug for Latent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latent").finish_non_exhaustive()
    }
}
