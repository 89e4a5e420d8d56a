//! The one Lua value of an event or a delegate.
//!
//! Rust owns an event, and the event owns its proxy. The proxy leads back to neither the event nor
//! the Lua state strongly, so no cycle keeps any of them alive.

use std::any::TypeId;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Function, Table};
use overlua_reflect::__private::{Channel, Type};
use overlua_reflect::{FunctionInfo, Result, World};
use rustc_hash::FxHashMap;

use super::{Converter, ValueStack};
use crate::vm::{Anchor, Vm};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventKind {
    Event,
    Delegate,
}

/// Makes a function that a script gives for a delegate the listener of that delegate.
pub(crate) type DelegateBinder = dyn Fn(&Converter, &World, &Rc<Channel>, &Function) -> Result<()>;

type ByAddress = RefCell<FxHashMap<usize, Weak<EventProxy>>>;

/// What one world's scripts keep with one event or delegate.
pub(crate) struct EventProxy {
    /// The index that it is in, which also tells whose it is.
    index: Weak<ByAddress>,
    /// `None` for an event that Lua owns, whose value must be free to go.
    value: Option<Anchor>,
    address: usize,
    /// See [`EventProxies::number_of`].
    number: Cell<Option<i64>>,
    kind: EventKind,
    channel: Weak<Channel>,
    signature: Rc<FunctionInfo>,
}

impl EventProxy {
    #[inline]
    pub(crate) fn kind(&self) -> EventKind {
        self.kind
    }

    /// `None` once Rust has dropped the event.
    #[inline]
    pub(crate) fn channel(&self) -> Option<Rc<Channel>> {
        self.channel.upgrade()
    }

    /// `Broadcast` or `Execute`, as a function.
    #[inline]
    pub(crate) fn signature(&self) -> &FunctionInfo {
        &self.signature
    }
}

impl Drop for EventProxy {
    fn drop(&mut self) {
        if let Some(index) = self.index.upgrade() {
            // The value of an event that Lua owned is gone, and another may have its address.
            let mut index = index.borrow_mut();
            if index.get(&self.address).is_some_and(|proxy| proxy.strong_count() == 0) {
                index.remove(&self.address);
            }
        }
    }
}

/// The proxies of one world's scripts.
#[derive(Default)]
pub(crate) struct EventProxies {
    binder: OnceCell<Box<DelegateBinder>>,
    /// By the address of their Lua values, while their events live.
    index: Rc<ByAddress>,
    /// By the Rust type of the event or delegate.
    signatures: RefCell<FxHashMap<TypeId, Rc<FunctionInfo>>>,
    /// By [`EventKind`].
    metatables: OnceCell<[Anchor; 2]>,
    pub(super) owned: super::owned_events::OwnedEvents,
}

impl EventProxies {
    pub(crate) fn install_binder(&self, binder: Box<DelegateBinder>) {
        _ = self.binder.set(binder);
    }

    /// Binds a new delegate to a function, for the script that is calling.
    pub(super) fn bind(
        &self,
        converter: &Converter,
        world: &World,
        delegate: &Rc<Channel>,
        function: &Function,
    ) -> Result<()> {
        let binder = self.binder.get().expect("`install_binder` runs before any value crosses");
        binder(converter, world, delegate, function)
    }

    pub(crate) fn install(&self, vm: &Vm, events: Table, delegates: Table) -> Result<()> {
        _ = self.metatables.set([vm.anchor(events)?, vm.anchor(delegates)?]);
        Ok(())
    }

    pub(crate) fn metatable(&self, kind: EventKind) -> &Anchor {
        &self.metatables.get().expect("`install` runs before any value crosses")[kind as usize]
    }

    /// The proxy whose Lua value has this address, unless Rust has dropped its event.
    #[inline]
    pub(crate) fn at(&self, address: usize) -> Option<Rc<EventProxy>> {
        self.index.borrow().get(&address)?.upgrade()
    }

    pub(super) fn push(&self, stack: ValueStack<'_>, channel: &Rc<Channel>) -> Result<()> {
        let proxy = self.existing(channel).map_or_else(|| self.make(stack, channel), Ok)?;
        match &proxy.value {
            Some(value) => stack.push_anchor(value),
            None => stack.push_value(self.owned.value_at(stack.vm(), proxy.address)?),
        }
    }

    #[inline]
    fn existing(&self, channel: &Channel) -> Option<Rc<EventProxy>> {
        let attachments = channel.attachments().try_borrow().ok()?;
        let mut proxies = attachments.iter().filter_map(|any| any.clone().downcast().ok());
        proxies.find(|proxy: &Rc<EventProxy>| proxy.index.as_ptr() == Rc::as_ptr(&self.index))
    }

    /// The number that LuaJIT's FFI knows an event's value by, if it has a value and Rust owns it.
    #[inline]
    pub(crate) fn number_of(&self, channel: &Channel) -> Option<i64> {
        self.existing(channel)?.number.get()
    }

    #[inline(never)]
    fn make(&self, stack: ValueStack<'_>, channel: &Rc<Channel>) -> Result<Rc<EventProxy>> {
        let vm = stack.vm();
        let is_event = matches!(channel.value_type(), Type::Event(_));
        let kind = if is_event { EventKind::Event } else { EventKind::Delegate };
        let value = vm.proxy(&vm.fetch(self.metatable(kind))?)?;
        let anchor = vm.anchor(&value)?;
        let number = stack.converter().ffi().note_event(vm, &value)?;
        let proxy = self.add(channel, kind, value.to_pointer().addr(), Some(anchor));
        proxy.number.set(number);
        Ok(proxy)
    }

    /// Lua has collected the value at this address.
    pub(super) fn forget(&self, address: usize) {
        self.index.borrow_mut().remove(&address);
    }

    pub(super) fn add(
        &self,
        channel: &Rc<Channel>,
        kind: EventKind,
        address: usize,
        value: Option<Anchor>,
    ) -> Rc<EventProxy> {
        let signature = (self.signatures.borrow_mut())
            .entry(channel.value_type_id())
            .or_insert_with(|| Rc::new(channel.describe()))
            .clone();
        let proxy = Rc::new(EventProxy {
            index: Rc::downgrade(&self.index),
            address,
            number: Cell::new(None),
            value,
            kind,
            channel: Rc::downgrade(channel),
            signature,
        });
        self.index.borrow_mut().insert(proxy.address, Rc::downgrade(&proxy));
        // An event may outlive any number of worlds.
        let is_in_use = |proxy: &EventProxy| proxy.index.strong_count() > 0;
        let mut attachments = channel.attachments().borrow_mut();
        attachments.retain(|any| any.downcast_ref().is_none_or(is_in_use));
        attachments.push(proxy.clone());
        proxy
    }
}
