//! Whose recursion has used up the stack.
//!
//! The call that finds no room left may be to any layer, such as another mod's `Initialize` under
//! a hook that spawns its own class.

use std::rc::Rc;

use super::{Scopes, Script};
use crate::vm::Part;

/// How many of the innermost frames a module must have, to count as calling itself.
const LEAST_FRAMES: usize = 8;

/// The module that fills a deep stack, unless `layer` has a part in that.
pub(super) fn recursing_module(scopes: &Scopes, layer: &str) -> Option<Rc<Script>> {
    let stack = scopes.vm.raw_stack();
    let mut running = Vec::new();
    stack.has_unseen_frames().then_some(())?;
    stack.find_frame(|frame| {
        running.extend(scopes.scripts.by_chunk(frame.chunk));
        None::<()>
    });
    if running.iter().filter(|script| script.name() == layer).count() > 1 {
        return None;
    }
    running.sort_by_key(|script| script.id());
    let frames = running.chunk_by(Rc::ptr_eq).max_by_key(|frames| frames.len())?;
    (frames.len() >= LEAST_FRAMES).then(|| frames[0].clone())
}
