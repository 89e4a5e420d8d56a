//! The system that stands in for an overridable one.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bevy_ecs::change_detection::{CheckChangeTicks, Tick};
use bevy_ecs::schedule::{InternedSystemSet, SystemSet};
use bevy_ecs::system::{BoxedSystem, IntoSystem, System, SystemAccess, SystemStateFlags};
use bevy_ecs::world::unsafe_world_cell::UnsafeWorldCell;
use bevy_ecs::world::{DeferredWorld, World};
use bevy_utils::prelude::DebugName;
use overlua::{Class, WorldOverrides};

use crate::runtime::{self, Runtime};
use crate::setup::{Setup, SystemName};
use crate::systems::{Outcome, SharedSystem, Systems, run_layers};

/// Gives every system the method [`overridable`](Self::overridable).
pub trait IntoOverridable<Marker>: IntoSystem<(), (), Marker> {
    /// Makes the system the function `name` of the class `Systems`, so that scripts can run instead of
    /// it or around it. The [`overridable`](overlua::overridable) functions that it calls reach their
    /// layers. Without the plugin, it just runs.
    ///
    /// It keeps its `Local`s, commands and change detection, and `.after(system)` still finds it. But
    /// it is exclusive, so it no longer runs in parallel. While a script skips `Super`, the messages
    /// that it would have read expire.
    fn overridable(self, name: &'static str) -> Overridable {
        let system: BoxedSystem = Box::new(IntoSystem::into_system(self));
        Overridable {
            name,
            debug_name: system.name(),
            flags: SystemStateFlags::NON_SEND,
            system: Mutex::new(system).into(),
            has_warned: false,
        }
    }
}

impl<Marker, S: IntoSystem<(), (), Marker>> IntoOverridable<Marker> for S {}

/// A system that scripts can override. [`IntoOverridable::overridable`] makes it.
pub struct Overridable {
    name: &'static str,
    debug_name: DebugName,
    flags: SystemStateFlags,
    system: SharedSystem,
    has_warned: bool,
}

impl Overridable {
    fn inner(&self) -> MutexGuard<'_, BoxedSystem> {
        // Bevy may carry on after a system's panic.
        self.system.clear_poison();
        self.system.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run_in(&mut self, ecs: &mut World) -> Outcome {
        let Some(runtime) = Runtime::of(ecs) else {
            return self.inner().run_without_applying_deferred((), ecs);
        };
        let outcome = runtime.with_world(|world| {
            let class = world.registry().class_of::<Systems>()?;
            if class.function(self.name).is_err() && !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    target: "overlua",
                    "the system `{}` was added after the scripts had started, so they cannot override it",
                    self.name
                );
            }
            let overrides = world.overrides();
            if overrides.iter().any(|it| it.class() == Systems::NAME && it.function() == self.name) {
                self.system.clear_poison();
                let layers = |world: &mut _| run_layers(world, self.name, self.system.clone());
                if let Some(outcome) = runtime.lend(world, ecs, layers)? {
                    return Ok(outcome);
                }
            }
            let outcome = world.enter(|| self.inner().run_without_applying_deferred((), ecs));
            runtime::write_failures(world, ecs);
            Ok(outcome)
        });
        // The scripts are in use further up the stack.
        outcome.unwrap_or_else(|_| self.inner().run_without_applying_deferred((), ecs))
    }
}

impl System for Overridable {
    type In = ();
    type Out = ();

    fn name(&self) -> DebugName {
        self.debug_name.clone()
    }

    fn flags(&self) -> SystemStateFlags {
        self.flags
    }

    unsafe fn run_unsafe(&mut self, (): (), world: UnsafeWorldCell) -> Outcome {
        // SAFETY: `initialize` asks for exclusive access, which the caller therefore has.
        self.run_in(unsafe { world.world_mut() })
    }

    fn apply_deferred(&mut self, world: &mut World) {
        self.inner().apply_deferred(world);
    }

    fn queue_deferred(&mut self, world: DeferredWorld) {
        self.inner().queue_deferred(world);
    }

    fn initialize(&mut self, world: &mut World) -> SystemAccess {
        self.inner().initialize(world);
        let flags = self.inner().flags();
        self.flags |= flags;
        if let Some(mut setup) = world.get_resource_mut::<Setup>() {
            setup.systems.insert(self.name);
        }
        SystemAccess::Exclusive
    }

    fn check_change_tick(&mut self, check: CheckChangeTicks) {
        self.inner().check_change_tick(check);
    }

    fn default_system_sets(&self) -> Vec<InternedSystemSet> {
        let mut sets = self.inner().default_system_sets();
        sets.push(SystemName(self.name).intern());
        sets
    }

    fn get_last_run(&self) -> Tick {
        self.inner().get_last_run()
    }

    fn set_last_run(&mut self, last_run: Tick) {
        self.inner().set_last_run(last_run);
    }
}

impl std::fmt::Debug for Overridable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Overridable").field(&self.name).finish()
    }
}
