//! Whose failure an error is.

use super::Error;

/// Whom an error counts against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// That has not been decided.
    Unknown,
    /// A native body has returned it. A script that does not handle it has failed.
    Body,
    /// The body below an override has returned it, and the override only passes it on.
    Nobody,
    /// A script or a layer has failed.
    Script {
        /// The module's or layer's name, if it is known.
        module: Option<String>,
        /// Its mod, or `None` for the host.
        owner: Option<String>,
    },
}

/// How Overlua's own crates assign blame.
pub trait ErrorFault: Sized {
    /// Whom it counts against.
    fn fault(&self) -> &Fault;
    /// Makes it another's failure, which has yet to be counted.
    fn with_fault(self, fault: Fault) -> Self;
    /// Notes that a native body has returned it, unless its fault is decided.
    fn returned_by_body(self) -> Self;
    /// Notes that `Super` or `Overridden` has given it. A body's own error is then nobody's fault.
    fn passed_on(self) -> Self;
    /// Names another layer, in place of the one that it names.
    fn replace_layer(self, layer: &str) -> Self;
    /// Notes that a limit has stopped a script with it. The mod that it names first is at fault.
    fn into_stop(self) -> Self;
    /// Whether a limit has stopped a script with it.
    fn is_stop(&self) -> bool;
    /// Gives the faults among its failures that have not been counted, and marks them as counted.
    fn take_uncounted(&mut self) -> Vec<Fault>;
}

impl ErrorFault for Error {
    fn fault(&self) -> &Fault {
        &self.0.fault
    }

    fn with_fault(mut self, fault: Fault) -> Self {
        self.0.fault = fault;
        self.0.is_counted = false;
        self
    }

    #[cold]
    #[inline(never)]
    fn returned_by_body(self) -> Self {
        if self.0.fault == Fault::Unknown { self.with_fault(Fault::Body) } else { self }
    }

    #[cold]
    #[inline(never)]
    fn passed_on(self) -> Self {
        if self.0.fault == Fault::Body { self.with_fault(Fault::Nobody) } else { self }
    }

    fn replace_layer(mut self, layer: &str) -> Self {
        self.0.layer = Some(layer.into());
        self
    }

    fn into_stop(mut self) -> Self {
        self.0.is_stop = true;
        let Some(owner) = self.0.shown_mods.first().cloned() else { return self };
        let module = self.0.layer.clone();
        self.with_fault(Fault::Script { module, owner: Some(owner) })
    }

    fn is_stop(&self) -> bool {
        self.0.is_stop
    }

    fn take_uncounted(&mut self) -> Vec<Fault> {
        let is_decided = |error: &Error| matches!(error.0.fault, Fault::Script { .. });
        if self.0.failures.iter().any(is_decided) {
            return self.0.failures.iter_mut().flat_map(Self::take_uncounted).collect();
        }
        if !is_decided(self) || std::mem::replace(&mut self.0.is_counted, true) {
            return Vec::new();
        }
        vec![self.0.fault.clone()]
    }
}
