//! How a future reaches the world: for a moment at a time, and never across an `await`.

use std::cell::Cell;
use std::fmt;
use std::ptr::NonNull;
use std::rc::Rc;

use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::Class;
use crate::world::{Handle, This, World};

/// The world, as the first parameter of an `async fn` that has no receiver.
#[derive(Clone)]
// Invariant: the cell is empty, or it points at a world that nothing else borrows.
pub struct AsyncWorld(Rc<Cell<Option<NonNull<World>>>>);

/// Puts the cell's old value back.
struct Restore<'a>(&'a AsyncWorld, Option<NonNull<World>>);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.0.0.set(self.1);
    }
}

impl AsyncWorld {
    pub(super) fn new() -> Self {
        Self(Rc::default())
    }

    /// Lets [`with`](Self::with) reach `world` while `body` runs.
    pub(super) fn lend<R>(&self, world: &mut World, body: impl FnOnce() -> R) -> R {
        let _lent = Restore(self, self.0.replace(Some(world.into())));
        body()
    }

    /// Runs `body` with the world.
    ///
    /// # Errors
    /// This is not called from the future that it was made for, or is called within `body`. Or
    /// `body` fails.
    pub fn with<R>(&self, body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        let taken = Restore(self, self.0.take());
        let message = "the world is out of reach: `with` works only in the latent function's own \
                       future, and not within another `with`";
        let mut world = taken.1.ok_or_else(|| Error::new(ErrorKind::WrongWorld, message))?;
        // SAFETY: see the invariant. The cell is empty until `taken` drops, which is before the
        // `lend` further up this thread's stack returns.
        body(unsafe { world.as_mut() })
    }

    /// The receiver of an `async fn`.
    #[doc(hidden)]
    pub fn receiver<T>(self, handle: Handle<T>) -> AsyncThis<T> {
        AsyncThis { world: self, handle }
    }
}

impl fmt::Debug for AsyncWorld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncWorld").finish_non_exhaustive()
    }
}

/// The receiver of an `async fn`. The object may die at any `await`.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{AsyncThis, Class, Result, functions};
///
/// #[derive(Class)]
/// struct Player {
///     score: i32,
/// }
///
/// #[functions]
/// impl Player {
///     #[function] // in a task: player:refresh()
///     async fn refresh(this: AsyncThis<Self>) -> Result<()> {
///         let score = fetch_score().await;
///         this.with(|mut player| Ok(player.score = score))
///     }
/// }
/// # async fn fetch_score() -> i32 { 7 }
/// ```
pub struct AsyncThis<T> {
    world: AsyncWorld,
    handle: Handle<T>,
}

impl<T: Class> AsyncThis<T> {
    /// A handle to the object.
    pub fn handle(&self) -> Handle<T> {
        self.handle
    }

    /// The object's world, which can be reached after the object has died too.
    pub fn world(&self) -> &AsyncWorld {
        &self.world
    }

    /// Runs `body` with the object.
    ///
    /// # Errors
    /// The object has been destroyed, or as for [`AsyncWorld::with`].
    pub fn with<R>(&self, body: impl FnOnce(This<'_, T>) -> Result<R>) -> Result<R> {
        self.world.with(|world| body(world.get_mut(self.handle)?))
    }
}

impl<T> Clone for AsyncThis<T> {
    fn clone(&self) -> Self {
        Self { world: self.world.clone(), handle: self.handle }
    }
}

impl<T: Class> fmt::Debug for AsyncThis<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncThis").field(&self.handle).finish()
    }
}
