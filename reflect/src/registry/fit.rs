//! Whether values fit an overridable function, without a call to it.

use std::cell::Cell;

use super::FunctionInfo;
use crate::dispatch::{Frame, ReturnFrame};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Reader, Reflect, Values};
use crate::world::World;

pub(super) type CheckResults = fn(&dyn Values, &World) -> Result<()>;

pub(super) fn check_results<R: Reflect>(results: &dyn Values, world: &World) -> Result<()> {
    R::gather(results, &Reader::new(world)).map(drop)
}

#[doc(hidden)]
impl FunctionInfo {
    /// Fails if a Rust caller could not take these results from an override.
    pub fn check_results(&self, results: &dyn Values, world: &World) -> Result<()> {
        self.check_results.map_or(Ok(()), |check| check(results, world))
    }

    /// Converts `arguments` to the parameters' types, and shows them to `visit` as the frame of a
    /// Rust caller. Nothing is written back. It fails if they do not fit.
    pub fn with_typed_arguments<R>(
        &self,
        world: &mut World,
        arguments: &dyn Values,
        visit: impl Fn(&mut World, &mut dyn Frame) -> R,
    ) -> Result<R> {
        let no_call = || Error::new(ErrorKind::Invalid, "the function is not overridable");
        let relay = self.relay.ok_or_else(no_call)?;
        let visited = Cell::new(None);
        // The callee fails, which ends the relay before it replies.
        let callee = |world: &mut World, typed: &mut dyn Frame| {
            visited.set(Some(visit(world, typed)));
            Err(no_call())
        };
        let relayed = ReturnFrame::<()>::run(arguments, |frame| relay(world, self, frame, &callee));
        visited.take().ok_or_else(|| relayed.err().unwrap_or_else(no_call))
    }
}
