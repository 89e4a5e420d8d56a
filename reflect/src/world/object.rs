//! An object's storage: one allocation that holds a header and the host's value.

use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::handle::{Handle, WorldId};
use super::lifetime::Lifetime;
use crate::dispatch::Table;
use crate::registry::{Class, ClassInfo};
use crate::types::Reflected;

/// The bits of [`Header::has`].
pub(crate) mod flag {
    /// Its destruction has begun. It is still whole.
    pub const DYING: u32 = 1;
    /// It has left the world, and only pins keep its storage.
    pub const DEAD: u32 = 1 << 1;
    /// It is no object but the stand-in for a class's free slots.
    pub const TOMBSTONE: u32 = 1 << 2;
    /// Its lifetime, unless it is owned.
    pub const COUNTED: u32 = 1 << 3;
    pub const MANAGED: u32 = 1 << 4;
    /// Its `spawned` hooks have begun, so it gets `destroying` hooks.
    pub const BEGUN: u32 = 1 << 5;
    /// Its spawn has succeeded, so observers hear of its end.
    pub const SPAWNED: u32 = 1 << 6;
    /// It is dying, but the call that was to release it lost the world.
    pub const ABANDONED: u32 = 1 << 7;
    /// The next flush destroys it.
    pub const QUEUED: u32 = 1 << 8;
    /// A script spawned it.
    pub const FROM_SCRIPT: u32 = 1 << 9;
    /// A `Shared` or a `Root` holds it, or did once.
    pub const WAS_HELD: u32 = 1 << 10;
    /// It has an entry in the side table of tags, or of destructors.
    pub const TAGGED: u32 = 1 << 11;
    pub const DESTRUCTOR: u32 = 1 << 12;
    /// It has values of properties that scripts have declared.
    pub const DECLARED: u32 = 1 << 20;
    /// Its spawn has asked that saves leave it out.
    pub const TRANSIENT: u32 = 1 << 16;
    /// It was spawned while a file was running, which a load runs again.
    pub const FROM_FILE: u32 = 1 << 17;
}

/// What the world knows about one object.
///
/// Invariant: the table's class is the class of the value behind the header, and never changes.
pub struct Header {
    id: u64,
    table: UnsafeCell<Rc<Table>>,
    slot: u32,
    pins: Cell<u32>,
    script: Cell<i32>,
    flags: Cell<u32>,
}

#[repr(C)]
struct Stored<T> {
    header: Header,
    value: T,
}

/// Where a class's value lies in its storage, and how to free both.
#[derive(Clone, Copy)]
pub struct Layout {
    pub(crate) value: usize,
    pub(crate) size: usize,
    free: unsafe fn(NonNull<Header>),
}

impl Layout {
    pub(crate) fn of<T>() -> Self {
        Self { value: offset_of!(Stored<T>, value), size: size_of::<Stored<T>>(), free: free::<T> }
    }
}

/// # Safety
/// `header` is that of a `Stored<T>` that nothing else points at.
unsafe fn free<T>(header: NonNull<Header>) {
    // SAFETY: `Object::store` made it from a box.
    drop(unsafe { Box::from_raw(header.cast::<Stored<T>>().as_ptr()) });
}

impl Header {
    /// The object's id.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// A handle to the object, which belongs to `world`.
    #[inline]
    pub fn handle(&self, world: WorldId) -> Handle {
        Handle::new(self.id, self.slot, world)
    }

    /// Its most derived class.
    #[inline]
    pub fn class(&self) -> &ClassInfo {
        // SAFETY: the table reference is not kept. Each table that the object ever has holds this
        // same class, so the class outlives the header.
        unsafe { &*Arc::as_ptr(self.table_ref().class()) }
    }

    /// # Safety
    /// The reference must not be used once [`set_table`](Self::set_table) may have run.
    #[inline]
    pub(crate) unsafe fn table_ref(&self) -> &Rc<Table> {
        // SAFETY: only `set_table` writes the cell.
        unsafe { &*self.table.get() }
    }

    /// Its dispatch table.
    #[inline]
    pub fn table(&self) -> Rc<Table> {
        // SAFETY: the reference ends with the clone.
        unsafe { self.table_ref() }.clone()
    }

    /// The [stamp](Table::stamp) of its table.
    #[inline]
    pub fn stamp(&self) -> u64 {
        // SAFETY: the reference ends at once.
        unsafe { self.table_ref() }.stamp().get()
    }

    /// The [id](Table::class_id) of its class, which may be a script's.
    #[inline]
    pub fn class_id(&self) -> usize {
        // SAFETY: the reference ends at once.
        unsafe { self.table_ref() }.class_id()
    }

    /// Whether its layers declare properties or defaults.
    #[inline]
    pub fn has_declarations(&self) -> bool {
        // SAFETY: the reference ends at once.
        unsafe { self.table_ref() }.has_declarations()
    }

    /// Points it at another table of its class.
    pub fn set_table(&self, table: Rc<Table>) {
        assert!(std::ptr::eq(Arc::as_ptr(table.class()), self.class()), "a table of another class");
        // SAFETY: see `table_ref`. The old table drops after the write is complete.
        drop(unsafe { self.table.get().replace(table) });
    }

    /// Where the script runtime keeps its value for this object; zero if it has none.
    #[inline]
    pub fn script(&self) -> &Cell<i32> {
        &self.script
    }

    /// Whether its destruction has begun.
    pub fn is_dying(&self) -> bool {
        self.has(flag::DYING)
    }

    /// What ends it.
    #[inline]
    pub fn lifetime(&self) -> Lifetime {
        match self.flags.get() & (flag::COUNTED | flag::MANAGED) {
            0 => Lifetime::Owned,
            flag::COUNTED => Lifetime::Counted,
            _ => Lifetime::Managed,
        }
    }

    /// Whether anything but its world points at a live object, as a call in progress does.
    #[inline]
    pub(crate) fn is_pinned(&self) -> bool {
        self.pins.get() > 1
    }

    #[inline]
    pub(crate) fn slot(&self) -> u32 {
        self.slot
    }

    #[inline]
    pub(crate) fn has(&self, flag: u32) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline]
    pub(crate) fn set(&self, flag: u32, on: bool) {
        self.flags.set(if on { self.flags.get() | flag } else { self.flags.get() & !flag });
    }
}

/// A counted pointer to an object's storage. The world holds one, and each clone is a pin.
///
/// It gives safe access to the header only. The value is reached through a borrow of the world.
pub struct Object(NonNull<Header>);

impl Object {
    /// # Safety
    /// The table's class is `T`.
    pub(crate) unsafe fn new<T: Class>(id: u64, slot: u32, table: Rc<Table>, value: T) -> Self {
        Self::store(id, slot, table, 0, value)
    }

    /// No handle leads to a tombstone: no object has the id zero, and no world has this slot.
    pub(crate) fn tombstone(table: Rc<Table>) -> Self {
        Self::store(0, u32::MAX, table, flag::TOMBSTONE | flag::DEAD, ())
    }

    fn store<T>(id: u64, slot: u32, table: Rc<Table>, flags: u32, value: T) -> Self {
        let header = Header {
            id,
            table: UnsafeCell::new(table),
            slot,
            pins: Cell::new(1),
            script: Cell::new(0),
            flags: Cell::new(flags),
        };
        Self(NonNull::from(Box::leak(Box::new(Stored { header, value }))).cast())
    }

    /// # Safety
    /// `header` comes from [`as_ptr`](Self::as_ptr) of an `Object` that still exists.
    #[inline]
    pub(crate) unsafe fn pin(header: NonNull<Header>) -> Self {
        // SAFETY: the other `Object` keeps the storage.
        let pins = unsafe { &header.as_ref().pins };
        // Only leaked pins can get this far, and wrapping would free storage that is in use.
        pins.set(pins.get().wrapping_add(1));
        if pins.get() == 0 {
            std::process::abort();
        }
        Self(header)
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> NonNull<Header> {
        self.0
    }

    #[inline(always)]
    pub(super) fn prefetch(&self) {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
        // SAFETY: the target has the instruction, which changes nothing that a program can see.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // The header, and the next line of the cache for more of the value.
            for offset in [0, 64] {
                _mm_prefetch::<_MM_HINT_T0>(self.0.as_ptr().cast::<i8>().wrapping_add(offset));
            }
        }
    }

    /// # Safety
    /// The object is a `T` or derives from it.
    #[inline]
    pub(crate) unsafe fn part<T: Class>(&self) -> NonNull<T> {
        // SAFETY: the class has `T` at this depth, and the offset lies within the storage.
        unsafe { self.0.byte_add(self.class().offset_unchecked(T::DEPTH)).cast() }
    }

    /// # Safety
    /// This is no tombstone. The caller may read the value, and also write it if `exclusive`.
    #[inline]
    pub(crate) unsafe fn property(
        &self,
        index: usize,
        exclusive: bool,
    ) -> Option<NonNull<dyn Reflected>> {
        let class = self.class();
        let property = class.property_at(index);
        // SAFETY: the offset leads to the part that declares the property.
        unsafe { property.place(self.0.byte_add(class.offset(property.depth)).cast(), exclusive) }
    }

    /// The value with this index in its class's [`saved`](ClassInfo::saved) members.
    ///
    /// # Safety
    /// This is no tombstone. The caller may read the value, and also write it if `exclusive`.
    #[inline]
    pub(crate) unsafe fn saved(&self, index: usize, exclusive: bool) -> NonNull<dyn Reflected> {
        let class = self.class();
        let member = &class.saved()[index];
        // SAFETY: the offset leads to the part that declares the member.
        let place =
            unsafe { member.place(self.0.byte_add(class.offset(member.depth)).cast(), exclusive) };
        place.expect("a computed property is not saved")
    }

    #[cold]
    #[inline(never)]
    fn free(header: NonNull<Header>) {
        // SAFETY: `drop` calls this for the last pointer, and the layout is the value's own.
        unsafe {
            let tombstone = header.as_ref().has(flag::TOMBSTONE);
            let free = if tombstone { free::<()> } else { header.as_ref().class().layout.free };
            free(header);
        }
    }
}

impl Deref for Object {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: this pointer keeps the storage, and the header is only ever shared.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Object {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: `self` exists.
        unsafe { Self::pin(self.0) }
    }
}

impl Drop for Object {
    #[inline]
    fn drop(&mut self) {
        let pins = self.pins.get() - 1;
        self.pins.set(pins);
        if pins == 0 {
            Self::free(self.0);
        }
    }
}
