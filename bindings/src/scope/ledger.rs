//! How much of Rust's memory a confined scope keeps.
//!
//! Rust can remove what a script has added, and nothing tells of that. So a [`Ledger`] only adds up
//! what its scope does, place by place. When that estimate passes the limit, a recount looks at each
//! place, and cuts its entry down to what the place has grown by since the scope first added to it.

use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};
use rustc_hash::FxHashMap;

use super::{Account, Detail};

/// One copy in about this many bytes of copies is entered, and stands for them all.
const COPY_STRIDE: usize = 16 << 10;

/// A place in Rust's memory that a script can fill.
pub(crate) enum Holding {
    Object(Handle),
    Property(Handle, usize),
    /// A copy that Lua owns, or a subscription.
    Other(Weak<dyn Holder>),
}

/// What stands behind [`Holding::Other`].
pub(crate) trait Holder {
    /// `None` once it holds nothing, and never will again.
    fn size(&self, world: &World, detail: Detail) -> Option<usize>;
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Object(Handle),
    Property(Handle, usize),
    /// The entry's weak reference keeps the address from being used again.
    Address(usize),
}

impl Holding {
    fn key(&self) -> Key {
        match self {
            Self::Object(object) => Key::Object(*object),
            Self::Property(object, property) => Key::Property(*object, *property),
            Self::Other(holder) => Key::Address(holder.as_ptr().addr()),
        }
    }

    fn exists(&self, world: &World) -> bool {
        match self {
            Self::Object(object) | Self::Property(object, _) => world.is_alive(*object),
            Self::Other(holder) => holder.strong_count() > 0,
        }
    }

    /// Whether a host's storage has some of it, and cannot be read at this moment.
    fn is_out_of_reach(&self, world: &World) -> bool {
        let (object, properties) = match *self {
            Self::Object(object) => {
                (object, 0..world.class_of(object).map_or(0, |class| class.properties().len()))
            }
            Self::Property(object, property) => (object, property..property + 1),
            Self::Other(_) => return false,
        };
        let is_hosted = |index: &usize| {
            world.rust_property(object, *index).is_some_and(|it| it.hosted_converter().is_some())
        };
        properties.filter(is_hosted).any(|index| world.compute(object, index).is_err())
    }

    fn size(&self, world: &World, detail: Detail) -> Option<usize> {
        match self {
            Self::Object(object) => detail.object_size(world, *object),
            Self::Property(object, property) => {
                Some(detail.size(world.property(*object, *property).ok()?))
            }
            Self::Other(holder) => holder.upgrade()?.size(world, detail),
        }
    }
}

struct Entry {
    holding: Holding,
    added: usize,
    /// How much of the place's size is not the scope's. It is negative for a copy that stands for
    /// others too.
    baseline: isize,
}

/// What one account has added to Rust's memory.
#[derive(Default)]
pub(crate) struct Ledger {
    entries: FxHashMap<Key, Entry>,
    /// The sum of the entries, which is never less than a recount would find.
    estimate: usize,
    /// How many entries the last pruning has left.
    kept: usize,
    /// The estimate up to which no recount is due, even above the limit.
    trusted: usize,
    /// While the scope is at its limit: a sampled size of its places, and how often it was refused.
    refused: Option<(usize, u32)>,
}

impl Ledger {
    /// Whether `bytes` more need no recount.
    pub(crate) fn has_room(&self, bytes: usize, limit: usize) -> bool {
        self.estimate.saturating_add(bytes) <= limit.max(self.trusted)
    }

    /// Whether a collection of Lua's heap could free any of it.
    pub(crate) fn may_have_garbage(&self) -> bool {
        self.entries.keys().any(|key| matches!(key, Key::Address(_)))
    }

    /// The objects that the scope has spawned. Some may be dead.
    pub(crate) fn objects(&self) -> impl Iterator<Item = Handle> {
        self.entries.keys().filter_map(|key| match key {
            Key::Object(object) => Some(*object),
            _ => None,
        })
    }

    /// Looks at every place, and says whether `bytes` more are within the limit.
    ///
    /// That takes as long as the places are large. So the next recount waits until an eighth of the
    /// limit is new, and a scope that keeps being refused is seldom recounted while a sample of its
    /// places stays the same.
    pub(crate) fn recount(&mut self, world: &World, bytes: usize, limit: usize) -> bool {
        let sample = |ledger: &Self| -> usize {
            let places = ledger.entries.values().map(|entry| &entry.holding);
            places.filter_map(|place| place.size(world, Detail::Sampled)).sum()
        };
        let (before, refusals) = self.refused.take().unwrap_or_default();
        let refusals = refusals.wrapping_add(1);
        if !refusals.is_power_of_two() && before == sample(self) {
            self.refused = Some((before, refusals));
            return false;
        }
        self.retain(|entry| {
            if entry.holding.is_out_of_reach(world) {
                return true;
            }
            let Some(size) = entry.holding.size(world, Detail::Full) else { return false };
            entry.baseline = entry.baseline.min(size.cast_signed());
            entry.added = entry.added.min(size.cast_signed().abs_diff(entry.baseline));
            true
        });
        let fits = self.estimate.saturating_add(bytes) <= limit;
        self.trusted = if fits { self.estimate.saturating_add(limit / 8) } else { 0 };
        self.refused = (!fits).then(|| (sample(self), refusals));
        fits
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut Entry) -> bool) {
        self.entries.retain(|_, entry| keep(entry));
        self.entries.shrink_to(self.entries.len() * 2);
        self.estimate = self.entries.values().map(|entry| entry.added).sum();
        self.kept = self.entries.len();
    }

    /// Enters `bytes`, of which `present` are in the place already.
    fn add(&mut self, world: &World, holding: Holding, bytes: usize, present: usize) {
        if self.entries.len() > 2 * self.kept + 64 {
            self.retain(|entry| entry.holding.exists(world));
        }
        let entry = self.entries.entry(holding.key()).or_insert_with(|| {
            let size = holding.size(world, Detail::Full).unwrap_or(0);
            Entry { holding, added: 0, baseline: size.cast_signed() }
        });
        entry.baseline -= present.cast_signed();
        entry.added += bytes;
        self.estimate += bytes;
    }

    fn remove(&mut self, holding: &Holding, bytes: usize) {
        if let Some(entry) = self.entries.get_mut(&holding.key()) {
            let bytes = bytes.min(entry.added);
            entry.added -= bytes;
            self.estimate -= bytes;
        }
    }
}

/// Enforces the limit on Rust's memory, with the sandbox in reach.
pub(crate) trait NativeLimit {
    /// The innermost confined account whose code is running.
    fn running(&self) -> Option<Rc<Account>>;

    /// How many bytes an account may keep, if it is confined.
    fn limit_of(&self, account: &Account) -> Option<usize>;

    /// Stops the account, unless it has room for `bytes` more. This may collect Lua's garbage.
    fn reserve(&self, account: &Rc<Account>, world: &World, bytes: usize) -> Result<()>;
}

/// Finds who pays for an addition to Rust's memory. Nobody does until the sandbox is in force.
#[derive(Default)]
pub(crate) struct NativeMemory {
    limit: OnceCell<Weak<dyn NativeLimit>>,
    /// Picks the copies that are entered. It moves by the golden ratio of its range, so that no
    /// loop keeps step with it.
    lot: Cell<u32>,
    /// The bytes of the copies that were made while no confined code was running.
    unpaid: Cell<usize>,
}

impl NativeMemory {
    pub(crate) fn start(&self, limit: Weak<dyn NativeLimit>) {
        _ = self.limit.set(limit);
    }

    #[inline]
    pub(crate) fn is_limited(&self) -> bool {
        self.limit.get().is_some()
    }

    /// How many bytes an account may keep, if it is confined.
    pub(crate) fn limit_of(&self, account: &Account) -> Option<usize> {
        self.limit.get()?.upgrade()?.limit_of(account)
    }

    /// The confined code that is running, if there is any.
    #[inline]
    pub(crate) fn payer(&self) -> Option<Payer> {
        let limit = self.limit.get()?.upgrade()?;
        Some(Payer { account: limit.running()?, limit })
    }

    /// Who pays for a copy, and how many bytes. Small copies are too frequent to find the payer of
    /// each, so one in many is paid for at the price of all.
    #[inline]
    pub(crate) fn copy_payer(&self, bytes: usize) -> Option<(Payer, usize)> {
        self.lot.set(self.lot.get().wrapping_add(0x9E37_79B9));
        let is_picked = (u64::from(self.lot.get()) * COPY_STRIDE as u64) >> 32 < bytes as u64;
        let bytes = is_picked.then_some(bytes.max(COPY_STRIDE))?;
        let payer = self.payer();
        if payer.is_none() {
            self.unpaid.set(self.unpaid.get().saturating_add(bytes));
        }
        Some((payer?, bytes))
    }

    /// Whether the copies that nobody has paid for have passed `most` bytes. If so, their count
    /// starts again.
    pub(crate) fn take_unpaid(&self, most: usize) -> bool {
        self.unpaid.get() > most && self.unpaid.take() > 0
    }
}

/// A confined account that is about to change Rust's memory.
pub(crate) struct Payer {
    account: Rc<Account>,
    limit: Rc<dyn NativeLimit>,
}

impl Payer {
    /// Stops the account, unless it has room for `bytes` more.
    pub(crate) fn reserve(&self, world: &World, bytes: usize) -> Result<()> {
        self.limit.reserve(&self.account, world, bytes)
    }

    /// Enters a place that has just come to be.
    pub(crate) fn enter(&self, world: &World, holding: Holding, bytes: usize) {
        self.account.ledger().borrow_mut().add(world, holding, bytes, bytes);
    }

    /// Goes before `old` bytes of a place are replaced by `new` ones. Shrinking is never refused.
    pub(crate) fn replace(
        &self,
        world: &World,
        holding: Holding,
        old: usize,
        new: usize,
    ) -> Result<()> {
        // The old value may live on as a copy, so one of the same size needs room too.
        if new >= old.max(1) {
            self.reserve(world, new - old)?;
            self.account.ledger().borrow_mut().add(world, holding, new - old, 0);
        } else {
            self.account.ledger().borrow_mut().remove(&holding, old - new);
        }
        Ok(())
    }
}
