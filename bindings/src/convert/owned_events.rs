//! The events that `overlua.Event()` makes, which last as long as their Lua values do.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mlua::{LightUserData, Table, Value};
use once_cell::unsync::OnceCell;
use overlua_reflect::__private::ScriptEvent;
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::{Converter, EventKind};
use crate::scope::{Detail, Holder, Holding};
use crate::vm::{self, Anchor, OrError, Part, Stack, Vm};

/// About what an event without listeners takes of Rust's memory.
const EVENT_BYTES: usize = 384;

struct Owned(ScriptEvent);

impl Holder for Owned {
    fn size(&self, _: &World, _: Detail) -> Option<usize> {
        Some(EVENT_BYTES)
    }
}

#[derive(Default)]
pub(super) struct OwnedEvents {
    /// By the address of their Lua values.
    live: RefCell<FxHashMap<usize, Rc<Owned>>>,
    /// Those whose values have been collected. A finalizer runs at any allocation, so it leaves
    /// ending their listeners to the next call that makes an event.
    collected: RefCell<Vec<ScriptEvent>>,
    /// A weak table of the Lua values by address.
    values: OnceCell<Anchor>,
    /// That of other events, with a finalizer.
    metatable: OnceCell<Anchor>,
}

fn key(address: usize) -> LightUserData {
    LightUserData(std::ptr::without_provenance_mut(address))
}

impl OwnedEvents {
    pub(super) fn value_at(&self, vm: &Vm, address: usize) -> Result<Value> {
        vm.weak_table(&self.values, "v")?.raw_get(key(address)).or_error()
    }

    pub(super) fn clear(&self) {
        self.live.take();
        self.collected.take();
    }
}

#[cfg(feature = "save")]
impl super::event_proxy::EventProxies {
    /// Whether the Lua value at this address is from `overlua.Event()`.
    pub(crate) fn is_owned(&self, address: usize) -> bool {
        self.owned.live.borrow().contains_key(&address)
    }

    /// The address of each such value, by that of its channel.
    pub(crate) fn owned_by_channel(&self) -> FxHashMap<usize, usize> {
        let live = self.owned.live.borrow();
        live.iter().map(|(address, it)| (Rc::as_ptr(it.0.channel()).addr(), *address)).collect()
    }
}

fn metatable(converter: &Converter) -> Result<Anchor> {
    let vm = converter.vm();
    let (metatable, shared) =
        (vm.table()?, vm.fetch::<Table>(converter.events.metatable(EventKind::Event))?);
    shared.for_each(|key: Value, value: Value| metatable.raw_set(key, value)).or_error()?;
    metatable.raw_set("__gc", vm::function(converter, finalize)?).or_error()?;
    vm.anchor(metatable)
}

fn finalize(stack: Stack<'_, Converter>) -> Result<()> {
    let events = &stack.part().events;
    let removed = events.owned.live.borrow_mut().remove(&stack.address(1));
    if let Some(owned) = removed {
        events.forget(stack.address(1));
        events.owned.collected.borrow_mut().push(owned.0.clone());
    }
    Ok(())
}

/// Makes an event for the script that is calling.
pub(crate) fn new_event(converter: &Converter, world: &World) -> Result<Value> {
    let (vm, owned) = (converter.vm(), &converter.events.owned);
    let payer = converter.scopes().accounts().native().payer();
    payer.iter().try_for_each(|payer| payer.reserve(world, EVENT_BYTES))?;
    drop(owned.collected.take());
    let value = vm.proxy(&vm.fetch(owned.metatable.get_or_try_init(|| metatable(converter))?)?)?;
    let address = value.to_pointer().addr();
    vm.weak_table(&owned.values, "v")?.raw_set(key(address), &value).or_error()?;
    let event = Rc::new(Owned(ScriptEvent::new(None)));
    converter.events.add(event.0.channel(), EventKind::Event, address, None);
    if let Some(payer) = payer {
        payer.enter(world, Holding::Other(Rc::downgrade(&event) as Weak<dyn Holder>), EVENT_BYTES);
    }
    let _stale = owned.live.borrow_mut().insert(address, event);
    Ok(value)
}
