//! What is kept about one class or object beside its table, which others may share.

use std::rc::{Rc, Weak};

use smallvec::SmallVec;

use crate::source::{LayerSource, SourceId, chain};
use crate::stack::{Attachment, LayerKind, Place};

struct Ghost {
    source: Weak<dyn LayerSource>,
    place: Place,
    /// When the source left that place.
    time: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Which application of a source is in force, so that an old `Layer` cannot remove a new one.
    serials: Vec<(LayerKind, SourceId, u64)>,
    /// Where removed and suspended sources lay, for their calls that are still running.
    ghosts: Vec<Ghost>,
    /// Sources that are attached to an object, but have not entered it or have left it.
    idle: SmallVec<[SourceId; 4]>,
}

impl Ledger {
    pub(crate) fn is_empty(&self) -> bool {
        self.serials.is_empty() && self.ghosts.is_empty() && self.idle.is_empty()
    }

    pub(crate) fn serial(&self, kind: LayerKind, source: SourceId) -> Option<u64> {
        self.serials.iter().find(|entry| (entry.0, entry.1) == (kind, source)).map(|entry| entry.2)
    }

    pub(crate) fn set_serial(&mut self, attachment: &Attachment, serial: Option<u64>) {
        let (kind, source) = (attachment.kind, SourceId::of(&*attachment.source));
        self.serials.retain(|entry| (entry.0, entry.1) != (kind, source));
        self.serials.extend(serial.map(|serial| (kind, source, serial)));
    }

    pub(crate) fn add_ghost(&mut self, source: &Rc<dyn LayerSource>, place: Place, time: u64) {
        let source = Rc::downgrade(source);
        self.ghosts
            .retain(|ghost| ghost.source.strong_count() > 0 && !ghost.source.ptr_eq(&source));
        self.ghosts.push(Ghost { source, place, time });
    }

    /// Remembers the place just below an attachment's last parent, for each source that was in force.
    pub(crate) fn add_ghosts(
        &mut self,
        attachment: &Attachment,
        position: Option<usize>,
        time: u64,
    ) {
        for source in chain(attachment.source.clone()).filter(|_| !attachment.suspended) {
            self.add_ghost(&source, attachment.place(position, usize::MAX), time);
        }
    }

    /// An object has lost the patch at `removed`, so the later ones have moved down.
    pub(crate) fn shift_ghosts(&mut self, removed: usize) {
        for Ghost { place, .. } in &mut self.ghosts {
            place.position = place.position.map(|at| if at > removed { at - 1 } else { at });
        }
    }

    /// When the source last left a place here, and that place.
    pub(crate) fn ghost(&self, source: SourceId) -> Option<(u64, Place)> {
        let is_it =
            |ghost: &&Ghost| ghost.source.upgrade().is_some_and(|g| SourceId::of(&*g) == source);
        self.ghosts.iter().find(is_it).map(|ghost| (ghost.time, ghost.place))
    }

    /// Returns whether this changed anything.
    pub(crate) fn set_idle(&mut self, source: SourceId, idle: bool) -> bool {
        match (self.idle.iter().position(|other| *other == source), idle) {
            (None, true) => self.idle.push(source),
            (Some(index), false) => drop(self.idle.swap_remove(index)),
            _ => return false,
        }
        true
    }
}
