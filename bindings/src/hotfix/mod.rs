//! Patches on plain functions for every thread of the process.
//!
//! A Lua state stays on one thread, so a hotfix is kept as text. Each thread compares one number with
//! its own when it calls a patched function, and brings its own world up to date if they differ.
#![forbid(unsafe_code)]

mod builder;
mod thread;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use overlua_reflect::__private::{ErrorExt, PlainFunction};
use overlua_reflect::{Error, ErrorKind, Registry, Result};

pub use builder::HotfixesBuilder;

use crate::sandbox::Sandbox;
use crate::scripts::Patch;

/// The patches on [`overridable`](crate::overridable) functions for all threads of the process.
///
/// This is a handle: clones share everything, and dropping one changes nothing. Each thread runs a
/// patch in a sandboxed Lua state of its own, which it makes on first need.
///
/// A patch that fails or loops at run time is reported, and the call carries on. **So a broken fix
/// means that the unfixed body runs.**
///
/// ```standalone_crate
/// use overlua::{Hotfixes, Patch};
///
/// #[overlua::overridable(group = "shop")]
/// fn price(quantity: i64) -> i64 { quantity * 250 }
///
/// let hotfixes = Hotfixes::builder().on_error(|error| eprintln!("{error}")).install()?;
/// let text = "
///     local M = Class()
///     function M.price(quantity) return math.max(0, M.Super.price(quantity)) end
///     return M
/// ";
/// let fix = hotfixes.apply("shop", Patch::source("no-refunds", text))?;
/// assert_eq!(std::thread::spawn(|| price(-2)).join().unwrap(), 0);
/// fix.restore()?;
/// assert_eq!(price(-2), -500);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone)]
pub struct Hotfixes(Arc<Shared>);

type OnError = Box<dyn Fn(Error) + Send + Sync>;

struct Shared {
    /// Every group that could be registered.
    registry: Registry,
    sandbox: Sandbox,
    on_error: Option<OnError>,
    /// In the order in which they were applied.
    applied: Mutex<Vec<Arc<Fix>>>,
    /// Changes with `applied`, under its lock.
    version: Version,
}

/// Every call under a hotfix reads it, so it has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct Version {
    changes: AtomicU64,
    /// How many of the changes have taken a hotfix out.
    restores: AtomicU64,
}

/// A patch that has passed its check.
struct Fix {
    group: &'static str,
    patch: Patch,
    functions: Vec<&'static PlainFunction>,
}

impl Shared {
    /// No code of a host's runs under this lock, so a panic cannot leave the list half changed.
    fn applied(&self) -> MutexGuard<'_, Vec<Arc<Fix>>> {
        self.applied.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the threads that `fix` has joined or left the list, which the caller has locked.
    fn announce(&self, fix: &Fix, is_applied: bool) {
        self.version.changes.fetch_add(1, Ordering::Relaxed);
        self.version.restores.fetch_add(u64::from(!is_applied), Ordering::Relaxed);
        fix.functions.iter().for_each(|function| function.layers.count_hotfix(is_applied));
    }

    fn report(&self, error: Error) {
        match &self.on_error {
            Some(handler) => handler(error),
            None => tracing::error!(target: "overlua", "{error}"),
        }
    }
}

impl Hotfixes {
    /// Starts the set-up, which ends with [`HotfixesBuilder::install`].
    pub fn builder() -> HotfixesBuilder {
        HotfixesBuilder::default()
    }

    /// Lays a patch over a group. Calls that start after this returns get it, on every thread.
    ///
    /// # Errors
    /// The group is unknown, a hotfix of that name is applied, or the patch is not a
    /// [`Patch::source`]. Or a trial of the patch, in a Lua state that no call uses, shows that it is
    /// broken, does not fit or overrides nothing. No thread has then seen it.
    pub fn apply(&self, group: &str, patch: Patch) -> Result<Hotfix> {
        let fix = Arc::new(self.check(group, patch)?);
        let mut applied = self.0.applied();
        let name = fix.patch.name();
        if applied.iter().any(|other| other.patch.name() == name) {
            let message = format!("another hotfix named `{name}` is applied; restore it first");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        applied.push(fix.clone());
        self.0.announce(&fix, true);
        Ok(Hotfix { shared: self.0.clone(), fix })
    }

    /// The hotfixes in force, in the order in which they were applied.
    pub fn list(&self) -> Vec<Hotfix> {
        let handle = |fix: &Arc<Fix>| Hotfix { shared: self.0.clone(), fix: fix.clone() };
        self.0.applied().iter().map(handle).collect()
    }

    fn check(&self, group: &str, patch: Patch) -> Result<Fix> {
        let name = patch.name();
        if !patch.has_text() {
            let message = format!(
                "a hotfix is text, so that all threads run the same: \
                 read `{name}` and give it as `Patch::source(name, text)`"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        // For a group that the registry lacks, this gives the reason.
        self.0.registry.clone().register_group(group)?;
        let class = self.0.registry.class(group)?;
        let (mut world, scripts) = thread::new_world(&self.0)?;
        let layer = scripts.patch_class(&mut world, group, patch.clone())?;
        let overrides = layer.overrides(&world);
        let functions = overrides.iter().filter_map(|o| class.find_function(o.function())?.plain());
        let functions: Vec<_> = functions.collect();
        if functions.is_empty() {
            let known: Vec<_> = class.functions().map(|function| function.name()).collect();
            let known = known.join(", ");
            let message = format!("the hotfix `{name}` overrides nothing; {group} has {known}");
            return Err(Error::new(ErrorKind::Invalid, message).in_layer(name));
        }
        Ok(Fix { group: class.name(), patch, functions })
    }
}

impl fmt::Debug for Hotfixes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hotfixes").field(&self.list()).finish()
    }
}

/// One patch that [`Hotfixes::apply`] has put in force. Dropping it changes nothing.
#[derive(Clone)]
pub struct Hotfix {
    shared: Arc<Shared>,
    fix: Arc<Fix>,
}

impl Hotfix {
    /// The name that [`Patch::source`] has given the hotfix.
    pub fn name(&self) -> &str {
        self.fix.patch.name()
    }

    /// The name of the group that the hotfix patches.
    pub fn group(&self) -> &str {
        self.fix.group
    }

    /// The names of the functions that the hotfix overrides.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &str> {
        self.fix.functions.iter().map(|function| function.declared.name)
    }

    /// Takes the hotfix out for good, from any thread. Calls that start after this returns are
    /// without it, and those that are running finish. Restoring it again does nothing.
    ///
    /// Each thread then starts a new Lua state and runs the files of the other hotfixes again, so
    /// nothing stays of what this one has done to the globals or has kept in memory.
    pub fn restore(&self) -> Result<()> {
        let mut applied = self.shared.applied();
        if let Some(index) = applied.iter().position(|other| Arc::ptr_eq(other, &self.fix)) {
            applied.remove(index);
            self.shared.announce(&self.fix, false);
        }
        Ok(())
    }
}

impl fmt::Debug for Hotfix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hotfix").field("name", &self.name()).field("group", &self.group()).finish()
    }
}
