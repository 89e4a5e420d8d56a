//! The class `Systems`, whose native bodies run Bevy's systems.

use std::sync::{Arc, Mutex};

use bevy_ecs::system::{BoxedSystem, RunSystemError};
use overlua::{Class, ClassBuilder, Error, Result, World};

use crate::ecs::{Attempt, Ecs, report};
use crate::entities::with_ecs;

/// The systems that the game has made overridable.
#[derive(Class)]
#[class(host_only)]
pub(crate) struct Systems;

pub(crate) type SharedSystem = Arc<Mutex<BoxedSystem>>;
pub(crate) type Outcome = Result<(), RunSystemError>;

/// The resource with the overridable systems that Bevy is running, innermost last.
#[derive(Default)]
pub(crate) struct Running(Vec<Turn>);

struct Turn {
    name: &'static str,
    system: SharedSystem,
    /// `None` until the Rust system has run.
    outcome: Option<Outcome>,
}

pub(crate) fn declare(class: &mut ClassBuilder<Systems>, name: &'static str) {
    class.function(name, &[], move |world, ()| run_body(world, name)).overridable();
}

/// `Super`. The system's commands are applied, so that the script sees all that it has done.
fn run_body(world: &mut World, name: &str) -> Result<()> {
    let turn = world.resource::<Running>()?.0.last().filter(|turn| turn.name == name);
    let system = turn.map(|turn| turn.system.clone());
    let mut system =
        system.as_ref().and_then(|system| system.try_lock().ok()).ok_or_else(|| {
            Error::custom(format!("Systems.{name} can run only in its turn in Bevy's schedule"))
        })?;
    let outcome = with_ecs(world, |ecs: &mut Ecs| system.run((), ecs))?;
    if let Some(turn) = world.resource_mut::<Running>()?.0.last_mut()
        && !matches!(turn.outcome, Some(Err(RunSystemError::Failed(_))))
    {
        turn.outcome = Some(outcome);
    }
    Ok(())
}

/// Calls the layers of a system. Gives `None` if they have failed before its body, so that it has yet
/// to run.
pub(crate) fn run_layers(
    world: &mut World,
    name: &'static str,
    system: SharedSystem,
) -> Result<Option<Outcome>> {
    world.resource_mut::<Running>()?.0.push(Turn { name, system, outcome: None });
    let called = Attempt::of(|| world.call_static::<()>(Systems::NAME, name, ()));
    let outcome = world.resource_mut::<Running>()?.0.pop().and_then(|turn| turn.outcome);
    Ok(outcome.or(report(world, called.finish()).map(Ok)))
}
