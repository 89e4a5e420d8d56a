//! Starting and stopping the debugger.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::{Scripts, ScriptsBuilder};
use crate::debug::{DebugOptions, Debugger};

impl Scripts {
    /// Serves the Debug Adapter Protocol on a port of 127.0.0.1, and returns that port. It takes a
    /// port, or [`DebugOptions`]. It needs the `debug` feature.
    ///
    /// An editor can then attach and detach at any time. It is answered in each
    /// [`tick`](Self::tick) and while scripts run. A breakpoint blocks this thread. A client can run
    /// any Lua, so give a token where other users or programs are not trusted.
    ///
    /// # Errors
    /// The port is in use, the token is empty, the debugger is on already, or a script is running.
    pub fn debugger(&self, options: impl Into<DebugOptions>) -> Result<u16> {
        let parts = &self.parts;
        if let Some(port) = parts.debugger.borrow().as_ref().map(|debugger| debugger.port()) {
            let message = format!("the debugger is listening already, on port {port}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let debugger = Debugger::start(&parts.binder, &parts.loader, &parts.time, options.into())?;
        let port = debugger.port();
        parts.debugger.replace(Some(debugger));
        Ok(port)
    }

    /// Drops the debugger's client and closes its port, if it is on. Scripts get their speed back.
    pub fn stop_debugger(&self) {
        self.parts.debugger.take().inspect(|debugger| debugger.close());
    }
}

impl ScriptsBuilder {
    /// Starts the [debugger](Scripts::debugger) before any script runs. It needs the `debug` feature.
    pub fn debugger(mut self, options: impl Into<DebugOptions>) -> Self {
        self.debugger = Some(options.into());
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn without_debugger(mut self) -> Self {
        self.debugger = None;
        self
    }
}
