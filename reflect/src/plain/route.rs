//! Which world a call of a plain function goes to.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::OnceLock;

use super::stack::{self, Entries, Entry};
use super::{Groups, PlainFunction};
use crate::dispatch::Handler;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::world::World;

/// The hotfixes of the process, for calls that no entered world takes.
pub trait Process: Send + Sync {
    /// Runs `body` with this thread's world, which it makes on first need and keeps
    /// [refreshed](Self::refresh). Returns false if that world is borrowed.
    fn with_world(&self, body: &mut dyn FnMut(&mut World)) -> bool;

    /// Gives such a world the hotfixes that are in force now.
    fn refresh(&self, world: &mut World);
}

static PROCESS: OnceLock<Box<dyn Process>> = OnceLock::new();

/// Returns false if the process has its hotfixes already.
pub fn install_process(process: Box<dyn Process>) -> bool {
    PROCESS.set(process).is_ok()
}

/// A resource that takes the failures after which a call of a plain function has carried on. Without
/// one they are logged.
pub struct FailureHandler(pub Rc<dyn Fn(Error)>);

#[cold]
pub(super) fn report(world: &World, error: Error) {
    match world.resource::<FailureHandler>() {
        Ok(handler) => handler.0(error),
        Err(_) => tracing::error!(target: "overlua", "{error}"),
    }
}

/// A world that the thread has entered.
pub(super) trait Entered {
    fn groups(&self) -> &Groups;

    /// Runs `body` with the world, or returns false if that is borrowed.
    fn lend(&self, body: &mut dyn FnMut(&mut World)) -> bool;
}

struct Loan<'w> {
    world: RefCell<&'w mut World>,
    groups: Rc<Groups>,
}

impl Entered for Loan<'_> {
    fn groups(&self) -> &Groups {
        &self.groups
    }

    fn lend(&self, body: &mut dyn FnMut(&mut World)) -> bool {
        self.world.try_borrow_mut().map(|mut world| body(&mut world)).is_ok()
    }
}

#[inline]
pub(crate) fn enter<R>(world: &mut World, body: impl FnOnce() -> R) -> R {
    let loan = Loan { groups: world.groups().clone(), world: RefCell::new(world) };
    stack::push(Entry::Entered(&loan), body)
}

/// The innermost world of the host's, or else of those that serve hotfixes.
fn innermost(mut entries: Entries<'_>, serves_hotfixes: bool) -> Option<&dyn Entered> {
    entries.find_map(|entry| match entry {
        Entry::Entered(world) if world.groups().serves_hotfixes() == serves_hotfixes => Some(world),
        _ => None,
    })
}

pub(crate) fn with_entered<R>(body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
    let refuse = |message: &str| Error::new(ErrorKind::WrongWorld, message);
    stack::entries(|entries| {
        let entered = innermost(entries, false)
            .ok_or_else(|| refuse("this thread has entered no world; call `World::enter` first"))?;
        let mut body = Some(body);
        let mut result = None;
        entered.lend(&mut |world| result = body.take().map(|body| body(world)));
        result.unwrap_or_else(|| Err(refuse("the entered world is borrowed at this moment")))
    })
}

/// Runs `call` with the function's topmost layer for this thread, if it has one within reach.
pub(super) fn with_layer(
    function: &'static PlainFunction,
    call: &mut dyn FnMut(&mut World, &dyn Handler),
) {
    let mut offer = |world: &mut World| {
        if let Some(handler) = world.groups().handler(function) {
            call(world, &*handler);
        }
    };
    let is_skipped = stack::entries(|entries| {
        let entered = innermost(entries.clone(), false);
        if let Some(entered) = entered.filter(|world| world.groups().contains(function)) {
            return !entered.lend(&mut offer) && entered.groups().handler(function).is_some();
        }
        let Some(process) = PROCESS.get().filter(|_| function.layers.any_hotfix()) else {
            return false;
        };
        match innermost(entries, true) {
            Some(running) => !running.lend(&mut |world| {
                process.refresh(world);
                offer(world);
            }),
            None => !process.with_world(&mut offer),
        }
    });
    if is_skipped && function.layers.first_warning() {
        let (group, name) = (function.group(), function.declared.name);
        tracing::warn!(
            target: "overlua",
            "{group}.{name} has run without its layers, since their world is borrowed; \
             where a `&mut World` is at hand, call it within `world.enter(…)`"
        );
    }
}
