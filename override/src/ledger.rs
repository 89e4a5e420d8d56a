//! What is kept about one class or object beside its table, which others may share.

use std::rc::{Rc, Weak};

use crate::stack::{Attachment, LayerKind, Place};
use crate::unit::{Unit, UnitId, chain};

#[derive(Default)]
pub(crate) struct Ledger {
    /// Which application of a unit is in force, so that an old `Layer` cannot remove a new one.
    serials: Vec<(LayerKind, UnitId, u64)>,
    /// Where removed and suspended units lay, for their calls that are still running.
    ghosts: Vec<(Weak<dyn Unit>, Place)>,
    /// Units that are attached to an object, but have not entered it or have left it.
    idle: Vec<UnitId>,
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

    /// Remembers the place just below an attachment's last parent, for each of its units.
    pub(crate) fn add_ghosts(&mut self, attachment: &Attachment, position: Option<usize>) {
        for unit in chain(attachment.unit.clone()) {
            let unit = Rc::downgrade(&unit);
            self.ghosts.retain(|(ghost, _)| ghost.strong_count() > 0 && !ghost.ptr_eq(&unit));
            self.ghosts.push((unit, attachment.place(position, usize::MAX)));
        }
    }

    /// An object's list has lost the entry at `removed`, so the later ones have moved down.
    pub(crate) fn shift_ghosts(&mut self, removed: usize) {
        for (_, place) in &mut self.ghosts {
            place.position = place.position.map(|at| if at > removed { at - 1 } else { at });
        }
    }

    pub(crate) fn ghost(&self, unit: UnitId) -> Option<Place> {
        let is_it =
            |ghost: &Weak<dyn Unit>| ghost.upgrade().is_some_and(|g| UnitId::of(&*g) == unit);
        self.ghosts.iter().find(|(ghost, _)| is_it(ghost)).map(|(_, place)| *place)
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
