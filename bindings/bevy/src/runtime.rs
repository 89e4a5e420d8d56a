//! Overlua's world as a part of Bevy's: starting it, and lending Bevy's world to it.

use std::cell::RefCell;
use std::rc::Rc;

use bevy_ecs::message::Message;
use overlua::{Error, Registry, Result, Scripts, World};

use crate::ecs::{Attempt, Ecs, Failures, Lent, report};
use crate::entities::{self, Links};
use crate::messages::Bridges;
use crate::setup::{self, Options, Setup};
use crate::systems::Running;

/// The message that the plugin writes for each failure of a script or a mod. The failure is also logged.
/// The app carries on.
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct ScriptError {
    /// What has failed, with the script's file and line, and the mod's name.
    pub error: Error,
}

/// The non-send data that has the scripts' world.
#[derive(Clone)]
pub(crate) struct Runtime(Rc<Shared>);

struct Shared {
    world: RefCell<World>,
    /// Empty worlds, one of which takes the place of Bevy's while that is lent.
    #[expect(clippy::vec_box, reason = "a box moves in and out of `Lent`")]
    stand_ins: RefCell<Vec<Box<Ecs>>>,
}

impl Runtime {
    /// The app's runtime, which starts on first need. An app without the plugin has none.
    ///
    /// # Panics
    /// The names that the app has given clash.
    pub(crate) fn of(ecs: &mut Ecs) -> Option<Self> {
        if let Some(known) = ecs.get_non_send::<Self>() {
            return Some(known.clone());
        }
        ecs.get_resource::<Setup>()?.options.as_ref()?;
        let made = Self::new(ecs, World::new);
        let (runtime, options) = made.unwrap_or_else(|error| panic!("OverluaPlugin: {error}"));
        ecs.insert_non_send(runtime.clone());
        _ = runtime.run(ecs, |world| {
            let started = start(world, &options);
            Ok(report(world, started))
        });
        Some(runtime)
    }

    /// A runtime that has no scripts yet, and the options to [`start`] them with.
    pub(crate) fn new(
        ecs: &mut Ecs,
        world: impl FnOnce(Registry) -> World,
    ) -> Result<(Self, Options)> {
        let setup = ecs.get_resource::<Setup>().ok_or_else(no_plugin)?;
        let options = setup.options.clone().ok_or_else(no_plugin)?;
        let mut world = world(setup.registry(ecs)?);
        world.insert_resource(Lent::default());
        world.insert_resource(Failures::default());
        world.insert_resource(Running::default());
        let referrers = setup.components.iter().map(|it| it.referrer);
        let referrers = referrers.chain(setup.resources.iter().map(|it| it.referrer));
        Links::install(&mut world, referrers.flatten().collect())?;
        setup::resources(&mut world)?;
        setup::message_events(&mut world, &setup.messages)?;
        ecs.resource_mut::<Setup>().has_started = true;
        let shared = Shared { world: world.into(), stand_ins: RefCell::default() };
        Ok((Self(Rc::new(shared)), options))
    }

    /// Borrows the scripts' world. A system that runs within a script's call finds it entered.
    pub(crate) fn with_world<R>(&self, body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        match self.0.world.try_borrow_mut() {
            Ok(mut world) => body(&mut world),
            Err(_) => World::with_entered(body),
        }
    }

    #[cfg(feature = "save")]
    pub(crate) fn is_busy(&self) -> bool {
        self.0.world.try_borrow_mut().is_err()
    }

    /// Runs `body` with both worlds, once the objects have followed the entities.
    pub(crate) fn run<R>(
        &self,
        ecs: &mut Ecs,
        body: impl FnOnce(&mut World) -> Result<R>,
    ) -> Result<R> {
        self.with_world(|world| self.lend(world, ecs, body))
    }

    /// Like [`run`](Self::run), for a caller that has borrowed the world.
    pub(crate) fn lend<R>(
        &self,
        world: &mut World,
        ecs: &mut Ecs,
        body: impl FnOnce(&mut World) -> Result<R>,
    ) -> Result<R> {
        world.resource::<Bridges>()?.0.iter().for_each(|bridge| bridge.listen());
        let lent = world.resource_mut::<Lent>()?;
        let mut moved = self.0.stand_ins.borrow_mut().pop().unwrap_or_default();
        std::mem::swap(&mut *moved, ecs);
        lent.0 = Some(moved);
        let outcome = Attempt::of(|| {
            // Until the scripts are attached, an object would go without its layers.
            if Scripts::of(world).is_some() {
                entities::sync(world)?;
            }
            body(world)
        });
        let moved = world.resource_mut::<Lent>().ok().and_then(|lent| lent.0.take());
        let mut moved = moved.expect("the scripts' world has been replaced while it had Bevy's");
        std::mem::swap(&mut *moved, ecs);
        self.0.stand_ins.borrow_mut().push(moved);
        write_failures(world, ecs);
        outcome.finish()
    }
}

fn no_plugin() -> Error {
    Error::custom("the app has no `OverluaPlugin`")
}

/// Attaches the scripts, and runs the host's set-up and the mods. Only the first can fail.
pub(crate) fn start(world: &mut World, options: &Options) -> Result<Scripts> {
    let failures = world.resource::<Failures>()?.clone();
    let builder = Scripts::builder().on_mod_error(move |error| failures.0.borrow_mut().push(error));
    let builder = options.configure.iter().fold(builder, |builder, configure| configure(builder));
    let scripts = builder.attach(world)?;
    #[cfg(feature = "save")]
    for bridge in world.resource::<Bridges>()?.clone().0.iter() {
        bridge.name_for_saves(&scripts, world)?;
    }
    entities::sync(world)?;
    for start in &options.start {
        let outcome = start(&scripts, world);
        report(world, outcome);
    }
    // The folder may come with the first mod.
    for folder in options.mods.iter().filter(|folder| folder.exists()) {
        let loaded = scripts.load_mods(world, folder).and_then(|mods| mods.into_result());
        report(world, loaded);
    }
    Ok(scripts)
}

/// Logs the failures so far, and makes a message of each.
pub(crate) fn write_failures(world: &World, ecs: &mut Ecs) {
    let Ok(failures) = world.resource::<Failures>() else { return };
    for gathered in failures.0.take() {
        for error in gathered.failures() {
            tracing::error!(target: "overlua", "{error}");
            ecs.write_message(ScriptError { error: error.clone() });
        }
    }
}

/// Gives an exclusive system or a command the scripts and their world, with Bevy's world in reach of
/// them. That is how a game loads and unloads mods, applies patches and calls scripts.
///
/// ```
/// # use overlua_bevy::prelude::*;
/// let mut app = bevy_app::App::new();
/// app.add_plugins(OverluaPlugin::new());
/// let mods = overlua_bevy::with_scripts(app.world_mut(), |scripts, _| Ok(scripts.mods()))?;
/// assert!(mods.is_empty());
/// # Ok::<(), overlua::Error>(())
/// ```
///
/// # Errors
/// The app has no plugin, its scripts could not be attached, or `body` fails.
///
/// # Panics
/// This is not the app's main thread.
pub fn with_scripts<R>(
    ecs: &mut bevy_ecs::world::World,
    body: impl FnOnce(&Scripts, &mut World) -> Result<R>,
) -> Result<R> {
    Runtime::of(ecs).ok_or_else(no_plugin)?.run(ecs, |world| {
        let scripts = Scripts::of(world);
        body(&scripts.ok_or_else(|| Error::custom("the scripts have failed to start"))?, world)
    })
}
