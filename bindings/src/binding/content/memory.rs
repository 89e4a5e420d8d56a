//! Counting declared properties and defaults against the native memory of the mod that gives them.
//!
//! What a script stores in a property is in its ledger, as for Rust's. But a default is copied into
//! each new object, whoever spawns that, so those copies are counted here.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use overlua_reflect::__private::{ErrorExt, Reflected, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

use crate::binding::Binder;
use crate::scope::{Account, Detail};

/// The size of the largest default that a confined mod may give.
const MOST_DEFAULT_BYTES: usize = 64 << 10;

/// What an object's value takes beside its contents, and what a declaration does.
const VALUE_BYTES: usize = 48;
const DECLARATION_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Memory {
    /// By mod, the bytes of its live charges.
    totals: RefCell<FxHashMap<Rc<str>, Rc<Cell<usize>>>>,
    /// By class, the charges for the `defaults` that have been worked out for it.
    pub(super) of_classes: RefCell<FxHashMap<usize, Vec<Charge>>>,
    /// The size of the largest value so far, and how many values had been made at the last review.
    largest: Cell<usize>,
    reviewed: Cell<u64>,
}

/// A first value that is kept for a mod. It counts until this drops.
pub(crate) struct Charge {
    /// What each object's copy takes.
    pub(super) bytes: usize,
    counted: Option<(Rc<Cell<usize>>, usize)>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.counted.iter().for_each(|(total, bytes)| total.set(total.get() - bytes));
    }
}

fn limit_of(binder: &Binder, owner: &str) -> Option<usize> {
    let accounts = binder.scopes().accounts();
    accounts.native().limit_of(&*accounts.find(Some(owner))?)
}

/// Refuses `bytes` of declarations or their values, if that is more than the mod may keep.
pub(super) fn check_limit(binder: &Binder, owner: &str, bytes: usize) -> Result<()> {
    let Some(limit) = limit_of(binder, owner).filter(|limit| bytes > *limit) else { return Ok(()) };
    let message = format!(
        "the properties and defaults of mod `{owner}` pass the limit of {limit} bytes on native memory"
    );
    Err(Error::new(ErrorKind::Limit, message).showing_mod(owner))
}

impl Memory {
    /// Counts a first value, and `more` bytes that go with it.
    pub(super) fn charge(
        &self,
        binder: &Binder,
        owner: Option<&Rc<str>>,
        value: &dyn Reflected,
        more: usize,
    ) -> Result<Charge> {
        let size = Detail::Full.size(value);
        let mut charge = Charge { bytes: VALUE_BYTES + size, counted: None };
        let Some(owner) = owner.filter(|owner| limit_of(binder, owner).is_some()) else {
            return Ok(charge);
        };
        if size > MOST_DEFAULT_BYTES {
            let message =
                format!("a mod's default may take at most {} KiB", MOST_DEFAULT_BYTES >> 10);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.largest.set(self.largest.get().max(charge.bytes));
        let total = self.totals.borrow_mut().entry(owner.clone()).or_default().clone();
        let bytes = DECLARATION_BYTES + size + more;
        check_limit(binder, owner, total.get() + bytes)?;
        total.set(total.get() + bytes);
        charge.counted = Some((total, bytes));
        Ok(charge)
    }
}

/// The mod whose defaults take more than `limit` in all objects together, if it is time to look.
pub(crate) fn find_hoarder(binder: &Binder, world: &World, limit: usize) -> Option<Rc<Account>> {
    let memory = &binder.content.memory;
    let made = world.default_values_made();
    if (made - memory.reviewed.get()).saturating_mul(memory.largest.get() as u64)
        <= limit as u64 / 8
    {
        return None;
    }
    memory.reviewed.set(made);
    let mut totals = FxHashMap::<Rc<str>, usize>::default();
    for object in world.live_objects() {
        for (index, owner, bytes) in object.table().declarations().iter().flat_map(|all| &all.sizes)
        {
            let value = world.property(object.handle(world.id()), *index);
            let now = value.map_or(0, |value| VALUE_BYTES + Detail::Sampled.size(value));
            *totals.entry(owner.clone()).or_default() += now.min(*bytes);
        }
    }
    let (owner, _) =
        (totals.into_iter().filter(|(owner, bytes)| check_limit(binder, owner, *bytes).is_err()))
            .max_by_key(|(owner, bytes)| (*bytes, owner.clone()))?;
    binder.scopes().accounts().find(Some(&owner))
}
