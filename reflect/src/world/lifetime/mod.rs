//! What keeps an object alive: parents, counts, roots and reachability.

mod accounting;
mod boxed;
mod collect;
mod flush;
mod holds;
mod leaks;
mod links;
mod marks;
mod observers;
mod ownership;
mod paths;
mod tags;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

pub use accounting::ObjectCounts;
pub use boxed::Boxed;
pub use holds::{Root, Shared};
pub use leaks::{Checkpoint, LeakReport};
pub use marks::Marks;
pub(super) use observers::Moment;
pub use observers::ObserverId;
pub use paths::{Holder, Retention};

use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result};

/// What ends an object. [`World::destroy`] ends an object of any lifetime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Lifetime {
    /// It lives until it or its parent is destroyed.
    #[default]
    Owned,
    /// It lives until a [`World::flush`] finds that no [`Shared`] holds it.
    Counted,
    /// It lives until [`World::collect`] finds it unreachable.
    Managed,
}

impl Lifetime {
    pub(super) const ALL: [Self; 3] = [Self::Owned, Self::Counted, Self::Managed];

    /// The name that scripts and `#[class(lifetime = …)]` use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Owned => "owned",
            Self::Counted => "counted",
            Self::Managed => "managed",
        }
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Lifetime {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|lifetime| lifetime.as_str() == name).ok_or_else(|| {
            let message =
                format!("a lifetime must be \"owned\", \"counted\" or \"managed\", got {name:?}");
            Error::new(ErrorKind::Conversion, message)
        })
    }
}

/// The side tables. An object pays only for those that it uses.
#[derive(Default)]
pub(super) struct Lifetimes {
    pub(super) links: links::Links,
    pub(super) tags: tags::Tags,
    pub(super) observers: observers::Observers,
    /// Shared with each `Shared` and `Root`.
    pub(super) holds: Rc<holds::Holds>,
    pub(super) queued: Vec<Handle>,
    /// How many managed objects the last collection left.
    pub(super) survivors: usize,
    /// The least that the scripts' heap has been seen to hold since then, in bytes.
    script_heap: usize,
    /// Whether a flush or a collection is running.
    sweeping: Rc<Cell<bool>>,
}

/// Ends a flush or a collection, even if a hook panics or swaps the world out.
struct Sweeping(Rc<Cell<bool>>);

impl Drop for Sweeping {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl World {
    /// What ends this object.
    pub fn lifetime<T>(&self, handle: Handle<T>) -> Result<Lifetime> {
        Ok(self.object(handle.erase())?.lifetime())
    }

    fn begin_sweep(&self, name: &str) -> Result<Sweeping> {
        let during = if self.depth.get() > 0 {
            "a script or a layer"
        } else if self.lifetimes.sweeping.replace(true) {
            "a flush or a collection"
        } else {
            return Ok(Sweeping(self.lifetimes.sweeping.clone()));
        };
        Err(invalid(format!("cannot {name} while {during} is running; do it between calls")))
    }
}

#[cold]
fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
