//! Events and delegates as scripts see them.
//!
//! Rust owns an event. The event owns its Lua value and its listeners, and neither leads back to
//! it or to the Lua state strongly, so no cycle keeps any of them alive.
#![forbid(unsafe_code)]

mod argument;
mod choice;
mod listener;
mod methods;
#[cfg(feature = "save")]
mod saving;
mod wait;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{Channel, Data};
use overlua_reflect::{Handle, Result};
use rustc_hash::FxHashMap;

pub(crate) use argument::event_argument;
pub(crate) use wait::Wait;

use self::listener::ScriptListener;
use crate::convert::{Converter, EventKind};
use crate::scope::Callback;
use crate::vm::Part;

/// The address of a listener's channel, its owner, the address of its function, and the id of its
/// subscription. The methods of an owner are few and go by name, so they all have the address zero.
type ListenerKey = (usize, Option<Handle>, usize, u64);

/// What one world's scripts keep about events and delegates.
pub(crate) struct Events {
    /// The scripts' listeners, sorted so that `Add` and `Remove` find one without a scan.
    listeners: RefCell<BTreeMap<ListenerKey, Weak<ScriptListener>>>,
    /// The events that the host has made globals, and need not hold itself.
    globals: RefCell<FxHashMap<String, Rc<Channel>>>,
}

impl Events {
    /// Hands the metatables of events and of delegates to `converter`.
    pub(crate) fn install(converter: &Converter) -> Result<Rc<Self>> {
        let events = Rc::new(Self { listeners: RefCell::default(), globals: RefCell::default() });
        let of_events = methods::metatable(&events, converter, EventKind::Event)?;
        let of_delegates = methods::metatable(&events, converter, EventKind::Delegate)?;
        converter.events().install(converter.vm(), of_events, of_delegates)?;
        let binder = events.clone();
        converter.events().install_binder(Box::new(move |converter, world, delegate, function| {
            binder.listen(converter, world, delegate, None, &Callback::plain(function.clone()))?;
            for (_, listener) in delegate.listeners() {
                ScriptListener::of(&*listener).inspect(|listener| listener.takes_owner.set(false));
            }
            Ok(())
        }));
        Ok(events)
    }

    /// Notes the value that the host has given a global.
    pub(crate) fn set_global(&self, name: &str, data: Data<'_>) {
        let shared = match data {
            Data::Foreign(remote) => remote.source.shared(remote.index),
            _ => None,
        };
        let _replaced = match shared.and_then(|shared| shared.downcast().ok()) {
            Some(channel) => self.globals.borrow_mut().insert(name.to_owned(), channel),
            None => self.globals.borrow_mut().remove(name),
        };
    }

    /// Lets go of the events that are globals.
    pub(crate) fn clear(&self) {
        self.globals.take();
    }
}
