//! Objects and classes as Lua values.
//!
//! An object is a plain Lua table, so that script fields run at the speed of the VM. Its metatable
//! belongs to its dispatch table, and finds the members of its layers and its class.

mod access;
mod addresses;
mod assign;
mod classes;
mod compiled;
mod favourite;
mod forward;
mod graves;
mod identity;
mod methods;
mod natives;
mod ownership;
mod shape;
mod shapeless;
mod spawn;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Weak;

use mlua::Table;
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Registry, Result};
use rustc_hash::FxHashMap;

pub(crate) use classes::{read_only, read_only_with};
pub(crate) use forward::Forward;
pub(crate) use natives::{TO_LUA, call_direct, call_native, call_with_frame};
pub(crate) use spawn::fields;

use crate::runtime::{Anchor, OrError, Runtime};

/// What a runtime keeps about the Lua values of objects and classes.
pub(crate) struct Objects {
    /// The live objects that have a Lua value, by its address. Each value is anchored at the
    /// registry index in its object's header.
    live: addresses::Addresses,
    spares: identity::Spares,
    graves: graves::Graves,
    samples: favourite::Samples,
    /// How many forwarders have been made.
    forwarders: Cell<usize>,
    shared: OnceCell<Shared>,
    compiled: compiled::Compiled,
    classes: Box<[classes::ClassValues]>,
    /// Registry indexes by the address of a class's value.
    class_addresses: RefCell<FxHashMap<usize, usize>>,
    shapes: RefCell<Vec<Weak<shape::Shape>>>,
}

/// The Lua values that all objects share.
struct Shared {
    /// The methods that every object has.
    methods: Table,
    /// The metatable of an object that has yet to look up its own.
    stale: Anchor,
    /// The `__index` of that metatable.
    stale_index: Anchor,
    dead: Anchor,
    /// The metatable of a table whose values are weak.
    weak_values: Anchor,
    /// The two functions of `forward.lua`.
    makers: (mlua::Function, mlua::Function),
    tostring: mlua::Function,
}

impl Objects {
    pub(crate) fn new(registry: &Registry) -> Self {
        Self {
            live: addresses::Addresses::default(),
            spares: Default::default(),
            graves: Default::default(),
            samples: Default::default(),
            forwarders: Cell::new(0),
            shared: OnceCell::new(),
            compiled: Default::default(),
            classes: registry.classes().map(|_| classes::ClassValues::default()).collect(),
            class_addresses: RefCell::default(),
            shapes: RefCell::default(),
        }
    }

    #[inline]
    fn shared(&self) -> &Shared {
        self.shared.get().expect("`install` runs before any object crosses")
    }

    /// A number that changes when a script looks up a member of an object.
    pub(crate) fn look_ups(&self) -> u32 {
        self.samples.count()
    }

    /// The class whose value has this address.
    pub(crate) fn class_at(&self, address: usize) -> Option<usize> {
        self.class_addresses.borrow().get(&address).copied()
    }
}

impl Runtime {
    /// Whether a table is the value of a live object.
    pub(crate) fn is_object(&self, table: &Table) -> bool {
        self.objects.live.get(table.to_pointer().addr()).is_some()
    }
}

/// Makes the shared values, and defines `Native`, `Spawn` and `IsValid`.
pub(crate) fn install(runtime: &Runtime, globals: &Table) -> Result<()> {
    runtime.objects.compiled.install(runtime)?;
    let methods = methods::object_methods(runtime)?;
    let tostring = runtime.builtin(|call, world| {
        let object = call.receiver("__tostring", world)?;
        let state = if world.is_alive(object) { "" } else { " (destroyed)" };
        call.give(world, world.label(object) + state)
    })?;
    let (stale, dead) = (shapeless::stale_metatable(runtime)?, shapeless::dead_metatable(runtime)?);
    for metatable in [&stale, &dead] {
        metatable.raw_set("__tostring", &tostring).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
    }
    let weak = runtime.table()?;
    weak.raw_set("__mode", "v").or_error()?;
    let shared = Shared {
        stale_index: runtime.anchor(stale.raw_get::<mlua::Value>("__index").or_error()?)?,
        stale: runtime.anchor(stale)?,
        dead: runtime.anchor(dead)?,
        makers: forward::makers(runtime)?,
        weak_values: runtime.anchor(weak)?,
        methods: methods.clone(),
        tostring,
    };
    runtime.objects.shared.get_or_init(|| shared);
    globals.raw_set("IsValid", runtime.builtin(methods::is_valid)?).or_error()?;
    globals.raw_set("Native", classes::native_table(runtime)?).or_error()?;
    runtime.define(globals, "Spawn", spawn::spawn)
}
