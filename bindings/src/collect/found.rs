//! The objects and views that a walk over Lua's heap has come across.

use std::ffi::c_int;

use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, World};
use rustc_hash::FxHashMap;

use crate::convert::{Converter, HeldView, ValueStack};
use crate::vm::Stack;
use crate::vm::heap::{ValueId, Visitor};

/// What a walk has found and has yet to hand to the world, each with its Lua value.
pub(super) struct Found {
    objects: Vec<(Handle, ValueId)>,
    views: Vec<(HeldView, ValueId)>,
    /// The object that each walked table stands for. It is kept only if routes are wanted.
    by_value: Option<FxHashMap<ValueId, Handle>>,
}

impl Found {
    pub(super) fn new(wants_routes: bool) -> Self {
        let by_value = wants_routes.then(FxHashMap::default);
        Self { objects: Vec::new(), views: Vec::new(), by_value }
    }

    /// An object that a walked value is or holds, and that value.
    pub(super) fn next_object(&mut self, world: &World) -> Option<(Handle, ValueId)> {
        for (view, value) in self.views.drain(..) {
            view.each_handle(world, |handle| self.objects.push((handle, value)));
        }
        self.objects.pop()
    }

    /// How a route names a value that is an object, as in `Goblin#3`.
    pub(super) fn label(&self, value: ValueId, world: &World) -> Option<String> {
        Some(world.label(*self.by_value.as_ref()?.get(&value)?))
    }
}

impl Visitor<Converter> for Found {
    fn table(&mut self, stack: Stack<'_, Converter>, index: c_int, value: ValueId) {
        let Some(object) = ValueStack::from(stack).object_at(index) else { return };
        self.objects.push((object, value));
        if let Some(by_value) = &mut self.by_value {
            by_value.insert(value, object);
        }
    }

    fn userdata(&mut self, stack: Stack<'_, Converter>, index: c_int, value: ValueId) {
        let view = stack.part().views().held_at(stack.into(), index);
        self.views.extend(view.map(|view| (view, value)));
    }
}
