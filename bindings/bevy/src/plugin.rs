//! The plugin, and what an app shows to its scripts.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bevy_app::{App, MainScheduleOrder, Plugin, Update};
use bevy_ecs::prelude::*;
use bevy_reflect::{GetTypeRegistration, Reflect, Typed};
use overlua::{Registry, Scripts, ScriptsBuilder};

use crate::frame::{self, ChangedScripts, ScriptUpdate};
use crate::reflection::name_of;
use crate::runtime::ScriptError;
use crate::setup::{Options, Setup};
use crate::{components, messages};

/// Runs Lua scripts and mods in an app.
///
/// The scripts start in the first frame, or when something needs them before that. Types and
/// overridable systems must be named by then.
#[derive(Clone, Default)]
#[must_use]
pub struct OverluaPlugin(Options);

impl OverluaPlugin {
    /// A plugin with no scripts and no mods.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder to look for the game's own modules in.
    pub fn scripts(self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.configure(move |builder| builder.root(&folder))
    }

    /// Loads the mods in a folder, if there is such a folder. They run in Overlua's sandbox.
    pub fn mods(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.mods.push(folder.into());
        self
    }

    /// Lets scripts override a group of [`overridable`](overlua::overridable) functions.
    pub fn group(self, name: &'static str) -> Self {
        self.register(move |registry| registry.register_group(name).map(drop))
    }

    /// Reloads each module and mod as its file is saved. It needs the feature `watch`.
    #[cfg(feature = "watch")]
    pub fn watch(self) -> Self {
        self.on_start(|scripts, _| scripts.watch())
    }

    /// Adds the game's own classes and exports to the registry.
    pub fn register(
        mut self,
        register: impl Fn(&mut Registry) -> overlua::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.register.push(Arc::new(register));
        self
    }

    /// Sets anything else that a [`ScriptsBuilder`] can, such as the mods' limits. A handler for
    /// `on_mod_error` gets those failures in place of [`ScriptError`].
    pub fn configure(
        mut self,
        configure: impl Fn(ScriptsBuilder) -> ScriptsBuilder + Send + Sync + 'static,
    ) -> Self {
        self.0.configure.push(Arc::new(configure));
        self
    }

    /// Runs `start` once the scripts are attached and before the mods load, also for a load of a save.
    /// It can bind modules to classes, say. Its error becomes a [`ScriptError`].
    pub fn on_start(
        mut self,
        start: impl Fn(&Scripts, &mut overlua::World) -> overlua::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.start.push(Arc::new(start));
        self
    }
}

impl Plugin for OverluaPlugin {
    fn build(&self, app: &mut App) {
        setup(app).options = Some(self.0.clone());
        app.add_message::<ScriptError>().init_resource::<ChangedScripts>();
        app.add_systems(ScriptUpdate, (frame::note_scripts, frame::run_frame).chain());
        // In a schedule of their own, they leave the order of the game's systems as it is.
        app.world_mut().resource_mut::<MainScheduleOrder>().insert_after(Update, ScriptUpdate);
    }
}

impl fmt::Debug for OverluaPlugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverluaPlugin").field("mods", &self.0.mods).finish_non_exhaustive()
    }
}

fn setup(app: &mut App) -> &mut Setup {
    let setup = app.world_mut().get_resource_or_init::<Setup>().into_inner();
    assert!(!setup.has_started, "the scripts have started, so they can be shown no more types");
    setup
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for bevy_app::App {}
}

/// Names the types that an app's scripts see. Naming one again does nothing. It is sealed.
///
/// A type's name in Lua is its short name, and `Time<Virtual>` is `Time_Virtual`. Every object has some
/// names already, such as `State`, `Data`, `Cast` and `Destroy`. A type with such a name needs the
/// method that ends in `_as`.
///
/// # Panics
/// The methods that name a type panic once the scripts have started. The start panics if two types
/// that scripts see have one name.
pub trait ScriptApp: sealed::Sealed {
    /// Makes a component a property of entities, as in `entity.Health`.
    fn script_component<T: Component + Reflect + Typed + GetTypeRegistration>(
        &mut self,
    ) -> &mut Self;

    /// Like [`script_component`](Self::script_component), with another name for the property.
    fn script_component_as<T: Component + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        property: &'static str,
    ) -> &mut Self;

    /// Makes a resource a property of `overlua.GetResources()`.
    fn script_resource<T: Resource + Reflect + Typed + GetTypeRegistration>(&mut self)
    -> &mut Self;

    /// Like [`script_resource`](Self::script_resource), with another name for the property.
    fn script_resource_as<T: Resource + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        property: &'static str,
    ) -> &mut Self;

    /// Adds a message to the app, and makes it an event of `overlua.GetMessages()`.
    fn script_message<M: Message + Reflect + Typed + GetTypeRegistration>(&mut self) -> &mut Self;

    /// Like [`script_message`](Self::script_message), with another name for the event.
    fn script_message_as<M: Message + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        event: &'static str,
    ) -> &mut Self;

    /// All that scripts see of the app so far, for `overlua::cli`. It starts no script.
    ///
    /// # Errors
    /// Two types have one name, or a function given to [`OverluaPlugin::register`] fails.
    fn script_registry(&self) -> overlua::Result<Registry>;
}

impl ScriptApp for App {
    fn script_component<T: Component + Reflect + Typed + GetTypeRegistration>(
        &mut self,
    ) -> &mut Self {
        self.script_component_as::<T>(name_of(T::type_info()))
    }

    fn script_component_as<T: Component + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        property: &'static str,
    ) -> &mut Self {
        components::Named { property, ..components::component::<T>() }
            .add_to(&mut setup(self).components);
        self
    }

    fn script_resource<T: Resource + Reflect + Typed + GetTypeRegistration>(
        &mut self,
    ) -> &mut Self {
        self.script_resource_as::<T>(name_of(T::type_info()))
    }

    fn script_resource_as<T: Resource + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        property: &'static str,
    ) -> &mut Self {
        components::Named { property, ..components::resource::<T>() }
            .add_to(&mut setup(self).resources);
        self
    }

    fn script_message<M: Message + Reflect + Typed + GetTypeRegistration>(&mut self) -> &mut Self {
        self.script_message_as::<M>(name_of(M::type_info()))
    }

    fn script_message_as<M: Message + Reflect + Typed + GetTypeRegistration>(
        &mut self,
        event: &'static str,
    ) -> &mut Self {
        let new = messages::message::<M>(event);
        let all = &mut setup(self).messages;
        if all.iter().all(|other| other.type_id != new.type_id) {
            all.push(new);
        }
        self.add_message::<M>()
    }

    fn script_registry(&self) -> overlua::Result<Registry> {
        let empty = Setup::default();
        self.world().get_resource().unwrap_or(&empty).registry(self.world())
    }
}
