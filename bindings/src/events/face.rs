//! The one Lua value of an event or a delegate.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::ffi;
use overlua_reflect::__private::{Channel, ErrorExt, Type, Values};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, Handle, Result, World};

use super::listener::ScriptListener;
use super::{Events, methods};
use crate::runtime::{Anchor, Call, Runtime, Stack};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Event,
    Delegate,
}

/// A listener's owner and the id of its subscription.
pub(super) type Key = (Option<Handle>, u64);

/// What one runtime keeps with one channel, which owns it.
pub(super) struct Face {
    runtime: Weak<Runtime>,
    value: Anchor,
    address: usize,
    sort: Sort,
    pub(super) channel: Weak<Channel>,
    pub(super) signature: Rc<FunctionInfo>,
    /// This runtime's listeners, so that finding one owner's does not scan the rest.
    pub(super) listeners: RefCell<BTreeMap<Key, Weak<ScriptListener>>>,
}

impl Drop for Face {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.upgrade() {
            runtime.events.faces.borrow_mut().remove(&self.address);
        }
    }
}

impl Events {
    #[inline]
    fn face_at(&self, address: usize) -> Option<Rc<Face>> {
        self.faces.borrow().get(&address)?.upgrade()
    }

    /// The event or delegate whose Lua value has this address.
    pub(crate) fn channel_at(&self, address: usize) -> Option<Rc<Channel>> {
        self.face_at(address)?.channel.upgrade()
    }
}

impl Runtime {
    #[inline]
    fn existing_face(&self, channel: &Channel) -> Option<Rc<Face>> {
        let attachments = channel.attachments().borrow();
        let mut faces = attachments.iter().filter_map(|any| any.clone().downcast::<Face>().ok());
        faces.find(|face| std::ptr::eq(face.runtime.as_ptr(), self))
    }

    #[inline(never)]
    fn new_face(&self, channel: &Rc<Channel>) -> Result<Rc<Face>> {
        let is_event = matches!(channel.value_type(), Type::Event(_));
        let sort = if is_event { Sort::Event } else { Sort::Delegate };
        let metatable = &self.events.metatables[sort as usize];
        let metatable = match metatable.get() {
            Some(made) => made,
            None => {
                let made = self.anchor(methods::metatable(self, sort)?)?;
                metatable.get_or_init(|| made)
            }
        };
        let value = self.proxy(&self.fetch(metatable)?)?;
        let signature = (self.events.signatures.borrow_mut())
            .entry(channel.value_type_id())
            .or_insert_with(|| Rc::new(channel.describe()))
            .clone();
        let face = Rc::new(Face {
            runtime: self.weak(),
            address: value.to_pointer().addr(),
            value: self.anchor(value)?,
            sort,
            channel: Rc::downgrade(channel),
            signature,
            listeners: RefCell::default(),
        });
        self.events.faces.borrow_mut().insert(face.address, Rc::downgrade(&face));
        // An event may outlive any number of worlds.
        let is_open = |face: &Face| face.runtime.upgrade().is_some_and(|r| r.is_open());
        let mut attachments = channel.attachments().borrow_mut();
        attachments.retain(|any| any.downcast_ref().is_none_or(is_open));
        attachments.push(face.clone());
        Ok(face)
    }
}

impl Stack<'_> {
    /// Pushes an event or a delegate.
    pub(crate) fn push_channel(self, channel: &Rc<Channel>) -> Result<()> {
        let face = self.runtime.existing_face(channel);
        self.push_anchor(&face.map_or_else(|| self.runtime.new_face(channel), Ok)?.value)
    }

    /// Whether the value at an index from one up to the top has this metatable.
    fn has_metatable(self, index: c_int, metatable: &Anchor) -> Result<bool> {
        let _mark = self.mark();
        self.push_anchor(metatable)?;
        self.reserve(1)?;
        // SAFETY: the index is valid, there is room, and neither call raises.
        Ok(unsafe {
            ffi::lua_getmetatable(self.state(), index) != 0
                && ffi::lua_rawequal(self.state(), -1, -2) != 0
        })
    }
}

impl Call<'_> {
    /// The event or delegate that an argument is, or `None` if Rust has dropped it. An error lacks
    /// its subject.
    #[inline]
    pub(super) fn face(
        &self,
        position: usize,
        sort: Sort,
        world: &World,
    ) -> Result<Option<(Rc<Face>, Rc<Channel>)>> {
        let events = &self.runtime.events;
        if let Some(index) = self.index(position) {
            // SAFETY: the index is that of an argument.
            let address = unsafe { ffi::lua_topointer(self.stack.state(), index) }.addr();
            if let Some(face) = events.face_at(address).filter(|face| face.sort == sort) {
                return Ok(face.channel.upgrade().map(|channel| (face, channel)));
            }
            if let Some(metatable) = events.metatables[sort as usize].get()
                && self.stack.has_metatable(index, metatable)?
            {
                return Ok(None);
            }
        }
        let expected = if sort == Sort::Event { "an event" } else { "a delegate" };
        Err(self.get(position, world)?.mismatch(expected, world))
    }
}

/// The error for using an event or a delegate that Rust has dropped.
#[cold]
pub(super) fn dropped(sort: Sort) -> Error {
    let what = if sort == Sort::Event { "event" } else { "delegate" };
    let message = format!("the {what} is gone: its holder has been destroyed or has dropped it");
    Error::new(ErrorKind::Disposed, message)
}
