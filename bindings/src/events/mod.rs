//! Events and delegates as scripts see them.
//!
//! Rust owns an event. The event owns its Lua value and its listeners, and neither leads back to
//! it or to the Lua state strongly, so no cycle keeps any of them alive.

mod face;
mod listener;
mod methods;
mod wait;

use std::any::TypeId;
use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{Channel, Data};
use overlua_reflect::FunctionInfo;
use rustc_hash::FxHashMap;

pub(crate) use wait::Wait;

use crate::runtime::Anchor;

/// What a runtime keeps about events and delegates.
#[derive(Default)]
pub(crate) struct Events {
    /// By the address of their Lua values, while their events live.
    faces: RefCell<FxHashMap<usize, Weak<face::Face>>>,
    /// `Broadcast` or `Execute`, by the Rust type of the event or delegate.
    signatures: RefCell<FxHashMap<TypeId, Rc<FunctionInfo>>>,
    /// That of events, and that of delegates.
    metatables: [OnceCell<Anchor>; 2],
    /// The events that the host has made globals, and need not hold itself.
    globals: RefCell<FxHashMap<String, Rc<Channel>>>,
}

impl Events {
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

    pub(crate) fn clear(&self) {
        self.globals.take();
    }
}
