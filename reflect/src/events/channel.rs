//! The list of listeners that the clones of an event or a delegate share.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::dispatch::Frame;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::FunctionInfo;
use crate::types::{Reflected, Type};
use crate::world::World;

/// Names one listener of one [`Event`](super::Event), to remove it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListenerId {
    channel: usize,
    number: u64,
}

/// What a channel calls. It is dropped when it is removed or the channel goes, but not while it runs.
pub trait Listener: Any {
    /// Takes the tuple of arguments, also as the values of `frame`. A delegate's listener replies.
    fn call(&self, world: &mut World, args: &dyn Reflected, frame: &mut dyn Frame) -> Result<()>;

    /// Whether a broadcast in `world` calls it.
    fn hears(&self, _world: &World) -> bool {
        true
    }

    /// Whether it stands for a waiting task, which clearing an event must not strand.
    fn is_waiting(&self) -> bool {
        false
    }

    /// It has left the channel, though it may still be running. This must run no script.
    fn removed(&self) {}
}

/// What the Rust type of an event or a delegate adds to its channel.
pub(super) struct Typing {
    pub(super) type_id: fn() -> TypeId,
    pub(super) type_of: fn() -> Type,
    pub(super) describe: fn() -> FunctionInfo,
    pub(super) fire: fn(&Channel, &mut World, &FunctionInfo, &mut dyn Frame) -> Result<()>,
}

/// The listeners of one event or delegate, oldest first.
pub struct Channel {
    /// Sorted by number. A removed listener leaves a gap, which stays while a broadcast runs.
    entries: RefCell<Vec<Entry>>,
    live: Cell<usize>,
    next_number: Cell<u64>,
    /// How many broadcasts are in progress.
    firing: Cell<u32>,
    typing: &'static Typing,
    attachments: RefCell<Vec<Rc<dyn Any>>>,
    /// What converts each argument, for an event whose type a script has spelt.
    pub(super) params: std::cell::OnceCell<Rc<[crate::types::Convert]>>,
}

type Entry = (u64, Option<Rc<dyn Listener>>);

struct Firing<'a>(&'a Channel);

impl Drop for Firing<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.firing.set(self.0.firing.get() - 1);
        self.0.close_gaps();
    }
}

impl Channel {
    pub(super) fn new(typing: &'static Typing) -> Rc<Self> {
        Rc::new(Self {
            entries: RefCell::default(),
            live: Cell::new(0),
            next_number: Cell::new(0),
            firing: Cell::new(0),
            typing,
            attachments: RefCell::default(),
            params: std::cell::OnceCell::new(),
        })
    }

    /// The type of the event or delegate.
    pub fn value_type(&self) -> Type {
        (self.typing.type_of)()
    }

    /// The id of the Rust type of the event or delegate.
    pub fn value_type_id(&self) -> TypeId {
        (self.typing.type_id)()
    }

    /// Its `Broadcast` or `Execute` as a function.
    pub fn describe(&self) -> FunctionInfo {
        (self.typing.describe)()
    }

    /// Broadcasts or executes for a dynamic caller. `function` is from [`describe`](Self::describe).
    #[inline]
    pub fn fire(
        &self,
        world: &mut World,
        function: &FunctionInfo,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        (self.typing.fire)(self, world, function, frame)
    }

    /// What each script runtime keeps for as long as the channel lives.
    pub fn attachments(&self) -> &RefCell<Vec<Rc<dyn Any>>> {
        &self.attachments
    }

    /// How many listeners it has.
    #[inline]
    pub fn count(&self) -> usize {
        self.live.get()
    }

    /// Adds a listener after all others.
    pub fn add(&self, listener: Rc<dyn Listener>) -> ListenerId {
        let number = self.next_number.replace(self.next_number.get() + 1);
        self.entries.borrow_mut().push((number, Some(listener)));
        self.live.set(self.live.get() + 1);
        self.id(number)
    }

    fn id(&self, number: u64) -> ListenerId {
        ListenerId { channel: std::ptr::from_ref(self).addr(), number }
    }

    /// Returns whether the listener was there.
    pub fn remove(&self, id: ListenerId) -> bool {
        let mut entries = self.entries.borrow_mut();
        let index = entries.binary_search_by_key(&id.number, |entry| entry.0);
        let index = index.ok().filter(|_| id == self.id(id.number));
        let Some(listener) = index.and_then(|index| entries[index].1.take()) else { return false };
        drop(entries);
        self.live.set(self.live.get() - 1);
        self.close_gaps();
        listener.removed();
        true
    }

    /// Its listeners at this moment.
    pub fn listeners(&self) -> Vec<(ListenerId, Rc<dyn Listener>)> {
        let entries = self.entries.borrow();
        entries.iter().filter_map(|(number, l)| Some((self.id(*number), l.clone()?))).collect()
    }

    /// Removes the listeners that `wanted` picks. Waiting tasks stay.
    pub fn clear(&self, wanted: impl Fn(&dyn Listener) -> bool) {
        for (id, listener) in self.listeners() {
            if !listener.is_waiting() && wanted(&*listener) {
                self.remove(id);
            }
        }
    }

    #[inline]
    fn close_gaps(&self) {
        let mut entries = self.entries.borrow_mut();
        if self.firing.get() == 0 && entries.len() > self.live.get() * 2 {
            entries.retain(|entry| entry.1.is_some());
            entries.shrink_to(self.live.get() * 2);
        }
    }

    /// The one listener of a delegate.
    #[inline]
    pub(super) fn last(&self) -> Option<Rc<dyn Listener>> {
        self.entries.borrow().iter().rev().find_map(|entry| entry.1.clone())
    }

    /// Calls the listeners that it has now, unless they are removed before their turn.
    pub(super) fn broadcast(
        &self,
        world: &mut World,
        args: &dyn Reflected,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        let is_nested = self.firing.replace(self.firing.get() + 1) > 0;
        let _firing = Firing(self);
        let mut failures = Vec::new();
        let count = self.entries.borrow().len();
        for index in 0..count {
            let listener = self.entries.borrow()[index].1.clone();
            let Some(listener) = listener.filter(|listener| listener.hears(world)) else {
                continue;
            };
            if let Err(error) = listener.call(world, args, frame) {
                // Two listeners that broadcast without end would otherwise take 2^96 steps.
                let endless = error.failures().iter().any(|f| f.kind() == ErrorKind::Recursion);
                failures.push(error);
                if endless && is_nested {
                    break;
                }
            }
        }
        if failures.is_empty() { Ok(()) } else { Error::gather(failures) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.entries.take().into_iter().filter_map(|entry| entry.1).for_each(|l| l.removed());
    }
}
