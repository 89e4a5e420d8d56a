//! Structs and containers in Lua.
//!
//! A view is a userdata that stands for a [`Node`](node::Node): a property, a part of another
//! node, or a value that Lua owns. It holds no pointer into Rust data, and finds its value anew on
//! each use.

mod access;
mod copies;
mod edit;
mod lists;
mod node;
mod operators;
mod store;
mod text;
mod types;
mod write_back;

use std::any::TypeId;
use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Function, Table};
use overlua_reflect::{Handle, Result};
use rustc_hash::FxHashMap;

use crate::runtime::{Anchor, OrError, Runtime};

pub(crate) use store::HeldView;
pub(crate) use write_back::{changes_in_place, check_in_place, write_in_place};

/// The views of one runtime.
#[derive(Default)]
pub(crate) struct Views {
    store: store::Store,
    /// The node of each property that has one.
    roots: RefCell<FxHashMap<(Handle, usize), Weak<node::Node>>>,
    types: RefCell<FxHashMap<TypeId, Rc<types::Members>>>,
    shared: OnceCell<Shared>,
}

struct Shared {
    /// The metatable of every view, and its address.
    metatable: Anchor,
    address: usize,
    /// Slot to userdata, with weak values.
    by_slot: Anchor,
    /// Userdata to slot, with weak keys.
    alive: Anchor,
    list_methods: Anchor,
    /// The metatable of lists that cross as plain tables.
    plain_list: Anchor,
}

impl Views {
    #[inline]
    fn shared(&self) -> &Shared {
        self.shared.get().expect("`install` runs before any value crosses")
    }

    /// Drops every Rust value that Lua owns. The world is gone, so no view can be used again.
    pub(crate) fn clear(&self) {
        self.store.clear();
        self.roots.take();
        self.types.take();
    }
}

/// Makes the shared values, and defines `Copy` and `ToTable`.
pub(crate) fn install(runtime: &Runtime, globals: &Table) -> Result<()> {
    let metatable = runtime.table()?;
    let (pairs, adapt_move, plain_list): (Function, Function, Table) =
        runtime.run_own(include_str!("views.lua"), runtime.builtin(access::keys)?)?;
    metatable.raw_set("__pairs", pairs).or_error()?;
    metatable.raw_set("__metatable", false).or_error()?;
    access::install(runtime, &metatable)?;
    operators::install(runtime, &metatable)?;
    runtime.define(&metatable, "__tostring", text::tostring)?;
    let shared = Shared {
        address: metatable.to_pointer().addr(),
        by_slot: runtime.new_weak_table("v")?,
        alive: runtime.new_weak_table("k")?,
        list_methods: runtime.anchor(lists::methods(runtime)?)?,
        plain_list: runtime.anchor(plain_list)?,
        metatable: runtime.anchor(&metatable)?,
    };
    runtime.views.shared.get_or_init(|| shared);
    lists::adapt_table_library(runtime, globals, &metatable, &adapt_move)?;
    runtime.define(globals, "Copy", copies::copy)?;
    runtime.define(globals, "ToTable", copies::to_table)
}
