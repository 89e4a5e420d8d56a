//! Each thread's own world, and its copies of the hotfixes.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use overlua_override::Layer;
use overlua_reflect::__private::{ErrorExt, Process, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Fix, Shared};
use crate::calls::read_only;
use crate::scripts::Scripts;
use crate::vm::OrError;

thread_local! {
    static WORLD: OwnWorld = const { OwnWorld(ManuallyDrop::new(RefCell::new(None))) };
}

/// `None` until it is needed. After an error the thread stays without hotfixes.
struct OwnWorld(ManuallyDrop<RefCell<Option<Result<Started>>>>);

impl Drop for OwnWorld {
    /// `process::exit` drops thread-locals under the calls in progress. A world that such a call has
    /// borrowed is left alone, since a later destructor may still reach it through that call.
    fn drop(&mut self) {
        if let Ok(mut own) = self.0.try_borrow_mut() {
            own.take();
        }
    }
}

struct Started {
    world: World,
    copies: Rc<Copies>,
    /// How many hotfixes the process had restored when the world was made.
    restores: u64,
}

/// A hotfix and its layer, which is `None` if the patch has failed on this thread.
type Copied = (Arc<Fix>, Option<Layer>);

/// What a thread's world has of the hotfixes. It is a resource of that world.
struct Copies {
    /// The version of the list that it has followed.
    version: Cell<u64>,
    /// It is borrowed while a patch's file runs.
    layers: RefCell<Vec<Copied>>,
}

/// The hotfixes as plain functions reach them.
pub(super) struct Threads(pub(super) Arc<Shared>);

/// A world for hotfixes, with none yet.
pub(super) fn new_world(shared: &Arc<Shared>) -> Result<(World, Scripts)> {
    let mut world = World::new(shared.registry.clone());
    world.serve_hotfixes();
    let builder = Scripts::builder().sandbox(shared.sandbox.clone());
    let shared = shared.clone();
    let scripts = builder.on_mod_error(move |error| shared.report(error)).attach(&mut world)?;
    for name in ["Timer", "Task"] {
        let (absent, _) = read_only(scripts.converter(), name, move |_, _, _| {
            let message = format!("a hotfix has no `{name}`, since nothing ticks its Lua state");
            Err(Error::new(ErrorKind::Invalid, message))
        })?;
        scripts.binder().scopes().host().globals().raw_set(name, absent).or_error()?;
    }
    Ok((world, scripts))
}

impl Threads {
    /// Makes the thread's world, in place of `old`. Hotfixes share their globals and their heap, so
    /// only a new Lua state is rid of a restored one. A patch that has failed here is not tried again.
    #[cold]
    fn start(&self, old: Option<Started>) -> Result<Started> {
        let restores = self.0.version.restores.load(Ordering::Relaxed);
        let layers = old.map(|old| old.copies.layers.take());
        let failed = layers.into_iter().flatten().filter(|(_, layer)| layer.is_none()).collect();
        let (mut world, _) = new_world(&self.0).inspect_err(|error| {
            self.0.report(error.clone().context("this thread can take no hotfix"));
        })?;
        let copies = Rc::new(Copies { version: Cell::new(0), layers: RefCell::new(failed) });
        world.insert_resource(copies.clone());
        Ok(Started { world, copies, restores })
    }

    /// Out of line, since a world is large and this moves one.
    #[cold]
    #[inline(never)]
    fn restart(&self, own: &mut Option<Result<Started>>) {
        *own = Some(self.start(own.take().and_then(Result::ok)));
    }

    #[inline]
    fn keep_up(&self, world: &mut World, copies: &Copies) {
        if copies.version.get() != self.0.version.changes.load(Ordering::Relaxed) {
            self.follow(world, copies);
        }
    }

    #[cold]
    fn follow(&self, world: &mut World, copies: &Copies) {
        let (Ok(mut layers), Some(scripts)) = (copies.layers.try_borrow_mut(), Scripts::of(world))
        else {
            return;
        };
        let (wanted, version) = {
            let applied = self.0.applied();
            (applied.clone(), self.0.version.changes.load(Ordering::Relaxed))
        };
        let is_gone = |fix: &Arc<Fix>| !wanted.iter().any(|other| Arc::ptr_eq(fix, other));
        while let Some(index) = layers.iter().position(|(fix, _)| is_gone(fix)) {
            if let Some(Err(error)) = layers.remove(index).1.map(|layer| layer.restore(world)) {
                self.0.report(error);
            }
        }
        for fix in wanted {
            if layers.iter().any(|(other, _)| Arc::ptr_eq(&fix, other)) {
                continue;
            }
            // Listed first, so that a file that panics is not run again.
            let (fix, copy) = layers.push_mut((fix, None));
            match scripts.patch_class(world, fix.group, fix.patch.clone()) {
                Ok(layer) => *copy = Some(layer),
                Err(error) => {
                    let name = fix.patch.name();
                    let error = error.context(format_args!("this thread goes without `{name}`"));
                    self.0.report(error.in_layer(name));
                }
            }
        }
        copies.version.set(version);
    }
}

impl Process for Threads {
    fn with_world(&self, body: &mut dyn FnMut(&mut World)) -> bool {
        let run = |own: &OwnWorld| {
            let Ok(mut own) = own.0.try_borrow_mut() else { return false };
            let restores = self.0.version.restores.load(Ordering::Relaxed);
            if own.as_ref().is_none_or(|own| matches!(own, Ok(own) if own.restores != restores)) {
                self.restart(&mut own);
            }
            if let Some(Ok(Started { world, copies, .. })) = &mut *own {
                self.keep_up(world, copies);
                body(world);
            }
            true
        };
        // A thread that is ending may have dropped its world already.
        WORLD.try_with(run).unwrap_or(false)
    }

    fn refresh(&self, world: &mut World) {
        // The world in which a patch is being tried has no copies, and takes none.
        if let Ok(copies) = world.resource::<Rc<Copies>>().cloned() {
            self.keep_up(world, &copies);
        }
    }
}
