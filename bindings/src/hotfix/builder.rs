//! Installing the process's hotfixes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use overlua_reflect::__private::{ErrorExt, PlainFunction, install_process};
use overlua_reflect::{Error, ErrorKind, Registry, Result};

use super::thread::Threads;
use super::{Hotfixes, OnError, Shared};
use crate::sandbox::Sandbox;

/// Sets up the [`Hotfixes`] of the process.
#[derive(Default)]
#[must_use]
pub struct HotfixesBuilder {
    sandbox: Sandbox,
    on_error: Option<OnError>,
}

impl HotfixesBuilder {
    /// Takes each failure of a hotfix, on the thread where it happens. The call then carries on.
    /// Without a handler, failures are logged with `tracing`.
    ///
    /// Overridable functions that the handler calls run without their hotfixes.
    pub fn on_error(mut self, handler: impl Fn(Error) + Send + Sync + 'static) -> Self {
        self.on_error = Some(Box::new(handler));
        self
    }

    /// Sets the limits of each thread's Lua state. A hotfix is confined as a mod is, so
    /// [`Sandbox::mods`] turns that off.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = sandbox;
        self
    }

    /// Installs the hotfixes for the rest of the process's life. They cover every group.
    ///
    /// # Errors
    /// The process has its hotfixes already.
    pub fn install(self) -> Result<Hotfixes> {
        let mut registry = Registry::new();
        for group in PlainFunction::all().map(PlainFunction::group).collect::<BTreeSet<_>>() {
            // One faulty group must not keep the others from being fixed.
            if let Err(error) = registry.register_group(group) {
                tracing::warn!(target: "overlua", "the group `{group}` takes no hotfix: {error}");
            }
        }
        let is_confined = self.sandbox.confines_mods();
        let shared = Arc::new(Shared {
            registry,
            sandbox: self.sandbox.host_scripts(is_confined),
            on_error: self.on_error,
            applied: Default::default(),
            version: Default::default(),
        });
        if !install_process(Box::new(Threads(shared.clone()))) {
            let message = "this process has its hotfixes already; clone the first `Hotfixes`";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Hotfixes(shared))
    }
}

impl fmt::Debug for HotfixesBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HotfixesBuilder").field("sandbox", &self.sandbox).finish_non_exhaustive()
    }
}
