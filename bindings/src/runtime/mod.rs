//! The state behind one `Scripts`, and the ways in and out of its Lua.
//!
//! Code outside this folder has a safe interface: [`Runtime::builtin`] for a function that Lua
//! calls, [`Runtime::call`] to call Lua, and [`Runtime::to_lua`] and [`Runtime::read`] for values.
//! Script code must run through these and never through `mlua`'s own calls or metamethods, which
//! would not lend the world and may be on another Lua thread.

mod anchor;
pub(crate) mod backend;
mod builtin;
mod call;
mod failure;
mod frames;
mod gate;
mod kept;
mod libraries;
mod push;
pub(crate) mod raw;
mod read;
mod revived;
mod stack;
mod subscriptions;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Lua, Table, WeakLua};
use overlua_reflect::__private::{Depth, ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Registry, Result, World};
use rustc_hash::FxHashSet;

pub(crate) use anchor::Anchor;
pub(crate) use builtin::{Call, no_receiver};
pub(crate) use failure::{OUT_OF_MEMORY, OrError, contain, out_of_memory};
pub(crate) use frames::ScriptFrame;
pub(crate) use gate::Restore;
pub(crate) use kept::Kept;
pub use libraries::Printed;
pub(crate) use libraries::{Sink, new_lua};
pub(crate) use read::StackValues;
pub(crate) use stack::{Mark, Stack};
pub(crate) use subscriptions::{Origin, Subscription, Subscriptions};

use crate::modules::Modules;
use crate::objects::Objects;
use crate::sandbox::Meter;

/// Everything that the scripts of one world share.
///
/// Its Lua state owns it, so it outlives every C function that points at it. It holds that state
/// only weakly: whoever enters Lua holds a [`Live`].
pub(crate) struct Runtime {
    gate: gate::Gate,
    depth: Depth,
    pub(crate) objects: Objects,
    pub(crate) modules: Modules,
    pub(crate) mods: crate::mods::Mods,
    pub(crate) meter: Meter,
    pub(crate) kept: Kept,
    pub(crate) events: crate::events::Events,
    pub(crate) exported: crate::exports::Exported,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) time: crate::time::Time,
    pub(crate) views: crate::views::Views,
    pub(crate) registry: Registry,
    #[cfg(feature = "watch")]
    pub(crate) watching: crate::watch::Watching,
    failures: failure::Failures,
    fixed: stack::Fixed,
    lua: WeakLua,
    this: Weak<Runtime>,
    warned: RefCell<FxHashSet<String>>,
    counter: Cell<u64>,
}

/// A runtime together with the strong reference that keeps its Lua state open.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) runtime: Rc<Runtime>,
    pub(crate) lua: Lua,
}

/// The runtimes that have used one Lua state. All but the last are closed.
///
/// Invariant: it never leaves the state and only grows, since C functions point at each of them.
#[derive(Clone, Default)]
struct Tenants(Rc<RefCell<Vec<Rc<Runtime>>>>);

impl Tenants {
    fn of(lua: &Lua) -> Result<Self> {
        let busy = || Error::new(ErrorKind::Invalid, "this Lua state's app data is borrowed");
        if let Some(tenants) = lua.try_app_data_ref::<Self>().map_err(|_| busy())? {
            return Ok(tenants.clone());
        }
        let tenants = Self::default();
        lua.try_set_app_data(tenants.clone()).map(|_| tenants).map_err(|_| busy())
    }

    fn last(&self) -> Option<Rc<Runtime>> {
        self.0.borrow().last().cloned()
    }
}

impl Runtime {
    pub(crate) fn start(lua: Lua, world: &World, modules: Modules, meter: Meter) -> Result<Live> {
        let (tenants, fixed) = (Tenants::of(&lua)?, stack::Fixed::new(&lua)?);
        if tenants.last().is_some_and(|last| last.is_open()) {
            return Err(Error::new(ErrorKind::Invalid, "this Lua state serves another world"));
        }
        let runtime = Rc::new_cyclic(|this| Self {
            gate: gate::Gate::new(world),
            depth: world.depth().clone(),
            objects: Objects::new(world.registry()),
            modules,
            mods: Default::default(),
            meter,
            kept: Kept::default(),
            events: Default::default(),
            exported: Default::default(),
            subscriptions: Subscriptions::default(),
            time: Default::default(),
            views: Default::default(),
            registry: world.registry().clone(),
            #[cfg(feature = "watch")]
            watching: RefCell::default(),
            failures: failure::Failures::default(),
            fixed,
            lua: lua.weak(),
            this: this.clone(),
            warned: RefCell::default(),
            counter: Cell::new(0),
        });
        tenants.0.borrow_mut().push(runtime.clone());
        runtime.finish_fixed().inspect_err(|_| runtime.close())?;
        Ok(Live { runtime, lua })
    }

    /// The runtime that uses a Lua state.
    pub(crate) fn of(lua: &Lua) -> Result<Live> {
        let runtime = lua.app_data_ref::<Tenants>().and_then(|tenants| tenants.last()?.live());
        runtime.ok_or_else(|| Error::new(ErrorKind::WrongWorld, "this Lua state has no world"))
    }

    /// Lets go of the world and of everything that was kept for it. No script runs.
    pub(crate) fn close(&self) {
        self.gate.close();
        self.mark_all_stale();
        self.end_subscriptions(|_| true);
        self.time.clear();
        self.kept.clear();
        self.events.clear();
        self.views.clear();
        self.exported.clear();
        self.modules.clear();
        self.mods.clear();
        #[cfg(feature = "watch")]
        self.watching.take();
    }

    /// The Lua state. It is open whenever the caller has the world or a [`Live`].
    pub(crate) fn lua(&self) -> Lua {
        self.lua.upgrade()
    }

    pub(crate) fn weak(&self) -> Weak<Self> {
        self.this.clone()
    }

    /// `None` once the Lua state is closing.
    pub(crate) fn live(&self) -> Option<Live> {
        Some(Live { runtime: self.this.upgrade()?, lua: self.lua.try_upgrade()? })
    }

    /// A number that this runtime has not given before, and greater than those it has.
    pub(crate) fn next_number(&self) -> u64 {
        self.counter.set(self.counter.get() + 1);
        self.counter.get()
    }

    pub(crate) fn table(&self) -> Result<Table> {
        self.lua().create_table().or_error()
    }

    /// Reports a likely mistake through `tracing`, once.
    pub(crate) fn warn(&self, message: String) {
        const MOST_WARNINGS: usize = 10_000;
        let mut warned = self.warned.borrow_mut();
        if warned.len() < MOST_WARNINGS && warned.insert(message.clone()) {
            drop(warned);
            tracing::warn!(target: "overlua", "{message}");
        }
    }
}
