//! Where a view's value is, and how it is found.

mod computed;
mod direct;
#[cfg(feature = "save")]
mod origin;

use std::borrow::Cow;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{
    Change, ErrorExt, MAX_NESTING, ObjectField, Parts, Reflected, Type, WorldId, WorldInternals,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::Key;
use super::gap::Gap;

use self::computed::Computed;
#[cfg(feature = "save")]
pub(crate) use self::origin::Origin;

/// An object, and the index of one of its properties.
type StoredProperty = (Handle, usize);

/// A value that scripts can reach. Two live nodes never stand for the same stored value.
///
/// Invariant: `place`, and a value that it owns, are borrowed as if they were a part of the world:
/// shared under a `&World`, and exclusively under a `&mut World`.
pub(crate) struct Node {
    place: UnsafeCell<Place>,
    world: WorldId,
    /// Here and in a child's place, the key of an item has its label under `gap`.
    children: RefCell<BTreeMap<Key, Weak<Node>>>,
    gap: Cell<Gap>,
    /// The list's length or the enum's variant, as the children know it.
    shape: Cell<usize>,
    /// Rust has moved the value, and nobody knows where to. An item keeps its last index here.
    lost: Cell<Option<usize>>,
    readonly: bool,
    /// Whether it began as a `notify` or a computed property, or as a part of one.
    notifies: bool,
    /// The quickest way to the value, while `place` is a property that is a Rust field.
    field: Cell<Option<ObjectField>>,
    /// Whether it began as such a field, of a type whose every value has a view.
    is_always_viewed: bool,
    /// Whether it began as a property whose value is in a host's storage.
    is_hosted: bool,
    /// The slot of its latest userdata.
    pub(super) slot: Cell<Option<u32>>,
}

pub(crate) enum Place {
    Property(Handle, usize),
    Owned(Box<dyn Reflected>),
    Part(Rc<Node>, Key),
    Computed(Box<Computed>),
}

#[cold]
fn another_world() -> Error {
    Error::new(ErrorKind::WrongWorld, "this value belongs to another world")
}

/// Whether all values of a type have parts if one has, unlike those of an `Option` or an enum.
fn keeps_parts(ty: &Type) -> bool {
    match ty {
        Type::Named(named) => !named.is_enum,
        _ => matches!(ty, Type::List(..) | Type::Array(..) | Type::Map(..) | Type::Set(..)),
    }
}

impl Node {
    pub(crate) fn new(world: &World, place: Place, readonly: bool) -> Rc<Self> {
        let notifies = match &place {
            Place::Property(object, property) => {
                world.rust_property(*object, *property).is_some_and(|it| it.notifies().is_some())
            }
            Place::Owned(_) => false,
            Place::Computed(_) => true,
            Place::Part(parent, _) => parent.notifies,
        };
        let (field, property) = match place {
            Place::Property(object, index) => {
                (world.field(object, index), world.rust_property(object, index))
            }
            _ => (None, None),
        };
        Rc::new(Self {
            is_hosted: property.is_some_and(|it| it.is_computed()),
            notifies,
            field: Cell::new(field),
            is_always_viewed: field.and(property).is_some_and(|it| keeps_parts(it.value_type())),
            place: UnsafeCell::new(place),
            world: world.id(),
            children: RefCell::default(),
            shape: Cell::new(0),
            gap: Cell::new(Gap::NONE),
            lost: Cell::new(None),
            readonly,
            slot: Cell::new(None),
        })
    }

    #[inline]
    fn place<'a>(&'a self, world: &'a World) -> Result<&'a Place> {
        // SAFETY: see the invariant of `Node`. This is the node's own world.
        (world.id() == self.world).then(|| unsafe { &*self.place.get() }).ok_or_else(another_world)
    }

    /// Whether scripts may only read it.
    #[inline]
    pub(crate) fn is_readonly(&self) -> bool {
        self.readonly
    }

    /// Whether it is a property or a copy, and no part of another value.
    #[inline]
    pub(crate) fn is_whole(&self, world: &World) -> bool {
        matches!(self.place(world), Ok(Place::Property(..) | Place::Owned(_)))
    }

    #[inline]
    pub(crate) fn notifies(&self) -> bool {
        self.notifies
    }

    fn move_to(&self, world: &mut World, place: Place) {
        if world.id() == self.world {
            self.field.set(None);
            // SAFETY: see the invariant of `Node`. The old place drops after the write is complete.
            drop(unsafe { self.place.get().replace(place) });
        }
    }

    #[inline]
    pub(crate) fn get<'a>(&'a self, world: &'a World) -> Result<&'a dyn Reflected> {
        if let Some(value) = self.field.get().and_then(|field| field.get(world)) {
            return Ok(value);
        }
        match self.place(world)? {
            Place::Property(object, property) => world.property(*object, *property),
            Place::Owned(value) => Ok(&**value),
            Place::Computed(computed) => Ok(&*computed.value),
            Place::Part(parent, key) => self.get_part(parent, key, world),
        }
    }

    fn get_part<'a>(
        &self,
        parent: &'a Node,
        key: &Key,
        world: &'a World,
    ) -> Result<&'a dyn Reflected> {
        let parts = parent.parts(world)?;
        parent.unlabelled(key).find(parts).filter(|_| self.lost.get().is_none()).ok_or_else(|| {
            let change = match key {
                Key::Field(..) => "changed its enum's variant",
                Key::Item(_) => "changed the length of its list",
                Key::Entry(_) => "removed it",
            };
            self.refuse(world, format_args!("is out of date, as Rust has {change}; read it again"))
        })
    }

    /// The value's parts. If Rust has rearranged them, the views of the old ones are lost.
    #[inline]
    pub(crate) fn parts<'a>(&'a self, world: &'a World) -> Result<Parts<'a>> {
        Ok(self.parts_of(self.get(world)?))
    }

    /// Like [`parts`](Self::parts), for the value that the caller has just found.
    #[inline]
    pub(crate) fn parts_of<'a>(&self, value: &'a dyn Reflected) -> Parts<'a> {
        let parts = value.as_parts();
        let shape = match parts {
            Parts::Record(record) => record.outline().variant.map_or(0, |(index, _)| index),
            Parts::List(list) => list.len(),
            Parts::Map(_) => 0,
            Parts::None | Parts::Plain(_) => usize::MAX,
        };
        if self.shape.replace(shape) != shape {
            self.lose_children();
        }
        parts
    }

    #[cold]
    fn lose_children(&self) {
        for (key, child) in self.take_children() {
            child.lost.set(Some(if let Key::Item(index) = key { index } else { 0 }));
        }
    }

    /// The value, which [`get`](Self::get) has just found. This ignores `readonly`.
    #[inline]
    pub(crate) fn get_mut<'a>(&'a self, world: &'a mut World) -> Result<&'a mut dyn Reflected> {
        if world.id() != self.world {
            return Err(another_world());
        }
        // SAFETY: see the invariant of `Node`. A node is not its own ancestor, so each is borrowed once.
        match unsafe { &mut *self.place.get() } {
            Place::Property(object, property) => world.property_mut(*object, *property),
            Place::Owned(value) => Ok(&mut **value),
            Place::Computed(computed) => Ok(&mut *computed.value),
            Place::Part(parent, key) => parent
                .unlabelled(key)
                .find_mut(parent.get_mut(world)?.as_parts_mut())
                .ok_or_else(moved),
        }
    }

    /// Refuses a value that scripts may not change, or that is no longer there.
    #[inline]
    pub(crate) fn writable<'a>(&'a self, world: &'a World) -> Result<Parts<'a>> {
        let parts = self.parts(world)?;
        if self.readonly {
            return Err(self.refuse(world, "is read-only; `Copy` it to get a value of your own"));
        }
        Ok(parts)
    }

    /// The node at the top of the path, and how many steps lie between.
    fn root<'a>(&'a self, world: &'a World) -> Result<(&'a Place, usize)> {
        let (mut place, mut depth) = (self.place(world)?, 0);
        while let Place::Part(parent, _) = place {
            (place, depth) = (parent.place(world)?, depth + 1);
        }
        Ok((place, depth))
    }

    /// The node that this is or is a part of, and the stored property that it stands for, if any.
    pub(super) fn top<'a>(
        self: &'a Rc<Self>,
        world: &'a World,
    ) -> Result<(&'a Rc<Self>, Option<StoredProperty>)> {
        match self.place(world)? {
            Place::Property(object, property) => Ok((self, Some((*object, *property)))),
            Place::Owned(_) | Place::Computed(_) => Ok((self, None)),
            Place::Part(parent, _) => parent.top(world),
        }
    }

    /// How many values lie around this one.
    pub(crate) fn depth(&self, world: &World) -> Result<usize> {
        self.root(world).map(|(_, depth)| depth)
    }

    /// The object whose property this is, or is a part of.
    pub(crate) fn owner(&self, world: &World) -> Option<Handle> {
        match self.root(world).ok()?.0 {
            Place::Property(object, _) => Some(*object),
            Place::Computed(computed) => Some(computed.object),
            Place::Owned(_) | Place::Part(..) => None,
        }
    }

    /// The value that Lua owns and that this is, or is a part of.
    pub(crate) fn copy<'a>(&'a self, world: &'a World) -> Option<&'a dyn Reflected> {
        match self.root(world).ok()?.0 {
            Place::Owned(value) => Some(&**value),
            Place::Computed(computed) => Some(&*computed.value),
            Place::Property(..) | Place::Part(..) => None,
        }
    }

    /// Goes before a script changes the value. See [`World::before_change`].
    pub(crate) fn before_change(&self, world: &World) -> Result<Option<Change>> {
        match self.notifies.then(|| self.root(world)).transpose()? {
            Some((Place::Property(object, property), _)) => world.before_change(*object, *property),
            _ => Ok(None),
        }
    }

    /// Runs `edit`, and tells the owner if that has changed a `notify` or a computed property.
    #[inline(always)]
    pub(crate) fn editing(
        &self,
        world: &mut World,
        edit: impl FnOnce(&mut World) -> Result<()>,
    ) -> Result<()> {
        self.refresh(world)?;
        let change = if self.notifies { self.before_change(world)? } else { None };
        edit(world)?;
        self.commit(world)?;
        if change.is_some() { world.after_change(change) } else { Ok(()) }
    }

    /// The node of one part, which [`parts`](Self::parts) has just shown.
    #[inline]
    pub(crate) fn child(self: &Rc<Self>, mut key: Key, world: &World) -> Result<Rc<Self>> {
        if let Key::Item(index) = &mut key {
            *index = self.gap.get().label(*index);
        }
        if let Some(child) = self.children.borrow().get(&key).and_then(Weak::upgrade) {
            return Ok(child);
        }
        if self.depth(world)? + 1 >= MAX_NESTING {
            let message = format!("scripts cannot reach a value more than {MAX_NESTING} deep");
            return Err(Error::new(ErrorKind::Conversion, message));
        }
        let child = Self::new(world, Place::Part(self.clone(), key.clone()), self.readonly);
        self.children.borrow_mut().insert(key, Rc::downgrade(&child));
        Ok(child)
    }

    /// The node of one part, which [`parts`](Self::parts) has just shown, if it has one.
    pub(crate) fn existing_child(&self, key: &Key) -> Option<Rc<Self>> {
        self.children.borrow().get(&self.labelled(key))?.upgrade()
    }

    /// Forgets the node of a part that Lua has replaced or removed, and gives it.
    pub(crate) fn take_child(&self, key: &Key) -> Option<Rc<Self>> {
        let child = self.children.borrow_mut().remove(&self.labelled(key));
        child?.upgrade()
    }

    #[cold]
    pub(crate) fn take_children(&self) -> impl Iterator<Item = (Key, Rc<Self>)> + use<> {
        let gap = self.gap.replace(Gap::NONE);
        self.children.take().into_iter().filter_map(move |(key, child)| {
            let key = if let Key::Item(label) = key { Key::Item(gap.index(label)) } else { key };
            Some((key, child.upgrade()?))
        })
    }

    /// Makes the node the owner of the value that it stood for, if that was still there.
    pub(crate) fn detach(&self, world: &mut World, old: Option<Box<dyn Reflected>>) {
        match old {
            Some(old) => self.move_to(world, Place::Owned(old)),
            None => self.lost.set(Some(0)),
        }
    }

    /// Lua has resized the list to `length`, which moved the items from `first` on `by` places.
    pub(crate) fn shift(
        self: &Rc<Self>,
        world: &mut World,
        first: usize,
        by: isize,
        length: usize,
    ) {
        self.shape.set(length);
        let first_label = Key::Item(self.gap.get().label(first));
        if self.children.borrow().range(first_label..).next().is_none() {
            return;
        }
        if self.gap.get().is_worn() {
            self.move_gap(world, usize::MAX);
            self.gap.set(Gap::NONE);
        }
        self.move_gap(world, first);
        self.gap.set(self.gap.get().shifted(by));
    }

    /// Relabels the items between the gap and the index `at`.
    fn move_gap(self: &Rc<Self>, world: &mut World, at: usize) {
        let old = self.gap.get();
        let (new, changed) = old.moved_to(at);
        self.gap.set(new);
        let changed = Key::Item(changed.start)..Key::Item(changed.end);
        let crossed: Vec<_> = self.children.borrow_mut().extract_if(changed, |_, _| true).collect();
        for (key, child) in crossed {
            if let (Key::Item(label), Some(child)) = (key, child.upgrade()) {
                self.adopt(world, &child, new.label(old.index(label)));
            }
        }
    }

    /// Lua has moved each item of the list to the index that `targets` has for it.
    pub(crate) fn rearrange(self: &Rc<Self>, world: &mut World, targets: &[usize]) {
        for (key, child) in self.take_children() {
            if let Key::Item(index) = key {
                self.adopt(world, &child, targets.get(index).copied().unwrap_or(index));
            }
        }
    }

    fn adopt(self: &Rc<Self>, world: &mut World, child: &Rc<Self>, label: usize) {
        child.move_to(world, Place::Part(self.clone(), Key::Item(label)));
        self.children.borrow_mut().insert(Key::Item(label), Rc::downgrade(child));
    }

    /// The key that a part is filed under.
    #[inline]
    fn labelled<'a>(&self, key: &'a Key) -> Cow<'a, Key> {
        match key {
            Key::Item(index) => Cow::Owned(Key::Item(self.gap.get().label(*index))),
            _ => Cow::Borrowed(key),
        }
    }

    /// The key that finds the part which is filed under `key`.
    #[inline]
    fn unlabelled<'a>(&self, key: &'a Key) -> Cow<'a, Key> {
        match key {
            Key::Item(label) => Cow::Owned(Key::Item(self.gap.get().index(*label))),
            _ => Cow::Borrowed(key),
        }
    }

    /// The value as messages name it: `Goblin.bag[3]`.
    #[cold]
    pub(crate) fn path(&self, world: &World) -> String {
        match self.place(world) {
            Ok(Place::Property(object, property)) => world.property_path(*object, *property),
            Ok(Place::Computed(computed)) => {
                world.property_path(computed.object, computed.property)
            }
            Ok(Place::Owned(value)) => value.reflected_type().to_string(),
            Ok(Place::Part(parent, key)) => match (key, self.lost.get()) {
                (Key::Item(_), Some(index)) => parent.path_to(&Key::Item(index), world),
                _ => parent.path_to(&parent.unlabelled(key), world),
            },
            Err(_) => "a value".into(),
        }
    }

    #[cold]
    pub(crate) fn path_to(&self, key: &Key, world: &World) -> String {
        self.path(world) + &key.step().spell(world)
    }

    /// The error for an operation that this value does not allow.
    #[cold]
    pub(crate) fn refuse(&self, world: &World, predicate: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, format!("{} {predicate}", self.path(world)))
    }
}

/// The error for a part that was there a moment ago, as after an accessor that is not steady.
#[cold]
pub(crate) fn moved() -> Error {
    Error::new(ErrorKind::Invalid, "the value has moved while it was being changed")
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Place::Part(parent, key) = self.place.get_mut() {
            let mut siblings = parent.children.borrow_mut();
            if siblings.get(key).is_some_and(|entry| entry.strong_count() == 0) {
                siblings.remove(key);
            }
        }
    }
}
