//! Dispatch tables, and the pointer swap.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::frame::Handler;
use crate::registry::{Class, ClassInfo};
use crate::world::{Declarations, Header, Object, This, World};

/// A [`Body`](super::Body) whose signature is forgotten.
pub(crate) type Erased = unsafe fn();

/// One overridable function of one table.
///
/// Invariant: `pointer` is the slot's native body and there is no handler, or it is the slot's
/// thunk and there is one. Both have the signature that the slot was declared with.
pub(crate) struct Entry {
    pointer: Cell<Erased>,
    /// From the object's header to the class that the native body was written for.
    offset: usize,
    /// The table drops it, so that an entry on its own needs no dropping.
    handler: ManuallyDrop<UnsafeCell<Option<Rc<dyn Handler>>>>,
}

impl Entry {
    #[inline]
    pub(crate) fn native(pointer: Erased, offset: usize) -> Self {
        Self {
            pointer: Cell::new(pointer),
            offset,
            handler: ManuallyDrop::new(UnsafeCell::new(None)),
        }
    }

    #[inline]
    pub(crate) fn pointer(&self) -> Erased {
        self.pointer.get()
    }

    #[inline]
    fn handler(&self) -> Option<Rc<dyn Handler>> {
        // SAFETY: no reference into the cell outlives this clone or the replacement in `swap`.
        unsafe { (*self.handler.get()).clone() }
    }
}

/// The functions in force for the objects that share it.
pub struct Table {
    class: Arc<ClassInfo>,
    entries: Box<[Entry]>,
    stamp: Cell<u64>,
    extension: OnceCell<Rc<dyn Any>>,
    /// Whether the plain functions that it overrides have it in their count of layers.
    is_counted: Cell<bool>,
    class_id: usize,
    declarations: RefCell<Option<Rc<Declarations>>>,
}

impl Drop for Table {
    fn drop(&mut self) {
        (0..self.entries.len()).for_each(|slot| self.count(slot, false));
        self.entries.iter_mut().for_each(|entry| drop(entry.handler.get_mut().take()));
    }
}

/// Stands in the slots that no typed caller can name.
fn unused() {}

impl Table {
    /// A table in which every function is native.
    pub fn new(class: Arc<ClassInfo>) -> Rc<Self> {
        let class_id = class.index();
        Self::for_class(class, class_id)
    }

    /// The same for the objects of `class`, or of a script's class that extends it.
    pub fn for_class(class: Arc<ClassInfo>, class_id: usize) -> Rc<Self> {
        let entry = |slot| match class.function_in_slot(slot).and_then(|f| Some((f, f.typed()?))) {
            Some((function, typed)) => Entry::native(typed.native, class.offset(function.depth)),
            None => Entry::native(unused, 0),
        };
        let entries = (0..class.slot_count()).map(entry).collect();
        let is_counted = Cell::new(class.is_group());
        Rc::new(Self {
            class,
            entries,
            stamp: Cell::new(0),
            extension: OnceCell::new(),
            is_counted,
            class_id,
            declarations: RefCell::default(),
        })
    }

    /// Tells a slot's plain function, if it has one, whether the slot is about to be overridden.
    fn count(&self, slot: usize, is_overridden: bool) {
        if self.is_counted.get()
            && self.is_overridden(slot) != is_overridden
            && let Some(plain) = self.class.function_in_slot(slot).and_then(|f| f.plain)
        {
            plain.layers.count(is_overridden);
        }
    }

    /// Keeps a table that overrides nothing yet out of its functions' counts of layers.
    pub(crate) fn stop_counting(&self) {
        self.is_counted.set(false);
    }

    /// The class of the objects that use this table.
    #[inline]
    pub fn class(&self) -> &Arc<ClassInfo> {
        &self.class
    }

    /// The registry index of its class, or the id of the script's class that its objects have.
    #[inline]
    pub fn class_id(&self) -> usize {
        self.class_id
    }

    /// The properties and defaults that its layers declare, if there are any.
    #[inline]
    pub fn declarations(&self) -> Option<Rc<Declarations>> {
        self.declarations.borrow().clone()
    }

    #[inline]
    pub(crate) fn has_declarations(&self) -> bool {
        self.declarations.borrow().is_some()
    }

    /// Replaces them. Its live objects are the caller's to bring up to date.
    pub fn set_declarations(&self, declarations: Option<Rc<Declarations>>) {
        self.declarations.replace(declarations);
    }

    /// A number by which the script runtime knows this table with the layers that it has now, or
    /// zero.
    #[inline]
    pub fn stamp(&self) -> &Cell<u64> {
        &self.stamp
    }

    /// What the override crate keeps with this table.
    #[inline]
    pub fn extension(&self) -> &OnceCell<Rc<dyn Any>> {
        &self.extension
    }

    /// Points a slot at the thunk that runs `handler`, or back at the native body.
    pub fn swap(&self, slot: usize, handler: Option<Rc<dyn Handler>>) {
        self.count(slot, handler.is_some());
        let entry = &self.entries[slot];
        if let Some(typed) = self.class.function_in_slot(slot).and_then(|f| f.typed()) {
            entry.pointer.set(if handler.is_some() { typed.signature.thunk } else { typed.native });
        }
        // SAFETY: see `Entry::handler`. The old handler drops after the write is complete.
        drop(unsafe { entry.handler.get().replace(handler) });
    }

    /// What overrides a slot, if anything does.
    #[inline]
    pub fn handler(&self, slot: usize) -> Option<Rc<dyn Handler>> {
        self.entries[slot].handler()
    }

    /// Whether anything overrides a slot.
    #[inline]
    pub fn is_overridden(&self, slot: usize) -> bool {
        // SAFETY: the reference into the cell ends at once.
        unsafe { (*self.entries[slot].handler.get()).is_some() }
    }

    /// The address of the code that a typed call of a slot runs.
    pub fn address(&self, slot: usize) -> usize {
        self.entries[slot].pointer() as usize
    }

    /// # Safety
    /// `slot` was declared by this table's class or one of its bases.
    #[inline]
    pub(crate) unsafe fn entry(&self, slot: usize) -> &Entry {
        // SAFETY: a class has at least as many slots as each of its bases.
        unsafe { self.entries.get_unchecked(slot) }
    }
}

/// Where a typed call landed: its object, if it has one, and its table entry.
///
/// The caller pins the object for the whole call. The entry is valid only until other code runs,
/// so a body or thunk uses the site first.
pub struct Site {
    object: Option<NonNull<Header>>,
    entry: NonNull<Entry>,
}

impl Site {
    #[inline]
    pub(crate) fn new(object: Option<&Object>, entry: &Entry) -> Self {
        Self { object: object.map(Object::as_ptr), entry: entry.into() }
    }

    /// The receiver of a `&self` or `&mut self` body.
    ///
    /// # Safety
    /// This is the site given to a native body of `T` that has a receiver, `world` came with it,
    /// and no other code has run since.
    #[inline]
    pub unsafe fn get<T: Class>(self, _world: &mut World) -> &mut T {
        // SAFETY: the entry's offset leads to the `T` within the pinned object, and the borrow
        // of its world shuts out every other way to it.
        unsafe {
            let header = self.object.unwrap_unchecked();
            header.byte_add(self.entry.as_ref().offset).cast().as_mut()
        }
    }

    /// The receiver of a `This<Self>` body.
    ///
    /// # Safety
    /// As for [`get`](Self::get).
    #[inline]
    pub unsafe fn this<T: Class>(self, world: &mut World) -> This<'_, T> {
        // SAFETY: the object is pinned, is a `T` and belongs to `world`.
        unsafe { This::new(world, Object::pin(self.object.unwrap_unchecked())) }
    }

    /// # Safety
    /// This is the site given to a thunk, no other code has run since, and `'a` ends with the thunk.
    #[inline]
    pub(super) unsafe fn target<'a>(self) -> (Option<Rc<dyn Handler>>, Option<&'a Header>) {
        // SAFETY: the entry is still there, and the caller pins the object.
        unsafe { (self.entry.as_ref().handler(), self.object.map(|object| object.as_ref())) }
    }
}
