//! What is kept about one class or object beside its table, which others may share.

use std::rc::{Rc, Weak};

use smallvec::SmallVec;

use crate::stack::{Attachment, LayerKind, Place};
use crate::unit::{Unit, UnitId, chain};

struct Ghost {
    unit: Weak<dyn Unit>,
    place: Place,
    /// When the unit left that place.
    time: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Which application of a unit is in force, so that an old `Layer` cannot remove a new one.
    serials: Vec<(LayerKind, UnitId, u64)>,
    /// Where removed and suspended units lay, for their calls that are still running.
    ghosts: Vec<Ghost>,
    /// Units that are attached to an object, but have not entered it or have left it.
    idle: SmallVec<[UnitId; 4]>,
}

impl Ledger {
    pub(crate) fn is_empty(&self) -> bool {
        self.serials.is_empty() && self.ghosts.is_empty() && self.idle.is_empty()
    }

    pub(crate) fn serial(&self, kind: LayerKind, unit: UnitId) -> Option<u64> {
        self.serials.iter().find(|entry| (entry.0, entry.1) == (kind, unit)).map(|entry| entry.2)
    }

    pub(crate) fn set_serial(&mut self, attachment: &Attachment, serial: Option<u64>) {
        let (kind, unit) = (attachment.kind, UnitId::of(&*attachment.unit));
        self.serials.retain(|entry| (entry.0, entry.1) != (kind, unit));
        self.serials.extend(serial.map(|serial| (kind, unit, serial)));
    }

    pub(crate) fn add_ghost(&mut self, unit: &Rc<dyn Unit>, place: Place, time: u64) {
        let unit = Rc::downgrade(unit);
        self.ghosts.retain(|ghost| ghost.unit.strong_count() > 0 && !ghost.unit.ptr_eq(&unit));
        self.ghosts.push(Ghost { unit, place, time });
    }

    /// Remembers the place just below an attachment's last parent, for each unit that was in force.
    pub(crate) fn add_ghosts(
        &mut self,
        attachment: &Attachment,
        position: Option<usize>,
        time: u64,
    ) {
        for unit in chain(attachment.unit.clone()).filter(|_| !attachment.suspended) {
            self.add_ghost(&unit, attachment.place(position, usize::MAX), time);
        }
    }

    /// An object has lost the patch at `removed`, so the later ones have moved down.
    pub(crate) fn shift_ghosts(&mut self, removed: usize) {
        for Ghost { place, .. } in &mut self.ghosts {
            place.position = place.position.map(|at| if at > removed { at - 1 } else { at });
        }
    }

    /// When the unit last left a place here, and that place.
    pub(crate) fn ghost(&self, unit: UnitId) -> Option<(u64, Place)> {
        let is_it = |ghost: &&Ghost| ghost.unit.upgrade().is_some_and(|g| UnitId::of(&*g) == unit);
        self.ghosts.iter().find(is_it).map(|ghost| (ghost.time, ghost.place))
    }

    /// Returns whether this changed anything.
    pub(crate) fn set_idle(&mut self, unit: UnitId, idle: bool) -> bool {
        match (self.idle.iter().position(|other| *other == unit), idle) {
            (None, true) => self.idle.push(unit),
            (Some(index), false) => drop(self.idle.swap_remove(index)),
            _ => return false,
        }
        true
    }
}
