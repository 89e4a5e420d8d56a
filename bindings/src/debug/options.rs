//! The debugger's settings.

use std::fmt;

/// How [`Scripts::debugger`](crate::Scripts::debugger) listens. A port alone converts into this.
///
/// ```
/// use overlua::{DebugOptions, prelude::*};
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().attach(&mut world)?;
/// let port = scripts.debugger(DebugOptions::new(0).token("swordfish"))?;
/// assert_ne!(port, 0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct DebugOptions {
    pub(super) port: u16,
    pub(super) token: Option<String>,
    pub(super) waits: bool,
    /// Gets the port and `waits`, before the wait begins.
    pub(crate) announce: Option<fn(u16, bool)>,
}

impl DebugOptions {
    /// Listens on this port of 127.0.0.1. With 0, the system picks a free one.
    pub fn new(port: u16) -> Self {
        Self { port, token: None, waits: false, announce: None }
    }

    /// Admits only a client that has this as `token` in its `attach` or `launch` request.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Whether starting the debugger blocks until a client has attached and set its breakpoints.
    pub fn wait(mut self, waits: bool) -> Self {
        self.waits = waits;
        self
    }
}

impl From<u16> for DebugOptions {
    fn from(port: u16) -> Self {
        Self::new(port)
    }
}

impl fmt::Debug for DebugOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("DebugOptions");
        options.field("port", &self.port).field("wait", &self.waits).finish_non_exhaustive()
    }
}
