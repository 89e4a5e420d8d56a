//! The handle to an installed layer.

use std::fmt;
use std::rc::Rc;

use overlua_reflect::__private::{ErrorExt, WorldId, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::change::{Edit, Run};
use super::listing::{self, Override};
use super::{Layers, Target};
use crate::source::{Args, LayerSource, SourceId, chain};
use crate::stack::{Attachment, LayerKind, position};

/// One installed module or patch. Dropping it changes nothing.
///
/// ```
/// # mod overlua { pub use {overlua_override::*, overlua_reflect::*}; }
/// use overlua::{Layer, RustLayer};
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # #[overlua::functions]
/// # impl Actor {
/// #     #[overridable]
/// #     fn armor(&self) -> i32 { 1 }
/// # }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
/// # let hero = world.spawn(Actor::default())?;
///
/// // `Scripts::patch` and `Scripts::bind` return one too.
/// let layer: Layer = RustLayer::<Actor>::new("plate")
///     .method("armor", |_, _: &mut (), _| Ok(9))
///     .install(&mut world)?;
/// assert_eq!(layer.overrides(&world)[0].to_string(), "Actor.armor by plate");
///
/// layer.suspend(&mut world)?;
/// assert_eq!(world.get_mut(hero)?.armor()?, 1);
/// layer.resume(&mut world)?;
/// assert_eq!(world.get_mut(hero)?.armor()?, 9);
/// layer.restore(&mut world)?;
/// assert!(!layer.is_installed(&world));
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone)]
pub struct Layer {
    world: WorldId,
    target: Target,
    kind: LayerKind,
    source: SourceId,
    serial: u64,
    name: Rc<str>,
}

impl Layers {
    /// Attaches a source, in place of the target's module if it is one. If a hook fails, the
    /// layers are as they were.
    pub fn attach(
        &self,
        world: &mut World,
        target: Target,
        mut attachment: Attachment,
        args: Args<'_>,
    ) -> Result<Layer> {
        self.finish_refresh(world)?;
        let (kind, source) = (attachment.kind, SourceId::of(&*attachment.source));
        let name: Rc<str> = attachment.source.name().into();
        let present = self.attachments(world, target)?.iter().any(|other| other.is(kind, source));
        if present && kind == LayerKind::Patch {
            let on = match target {
                Target::Class(class) => world.catalog().name(class).to_owned(),
                Target::Object(object) => world.label(object),
            };
            let message = format!("the patch `{name}` is already on {on}; restore it first");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        attachment.sequence = self.sequence(world, target, &attachment)?;
        let serial = self.next_number();
        let attached = attachment.source.clone();
        let edit = Edit { target, remove: None, add: Some((attachment, Some(serial))) };
        let mut run = Run::new(self);
        run.change(world, Some(&edit), args);
        run.finish()?;
        if matches!(target, Target::Object(_)) {
            self.readmit(world, Some(target), attached)?;
        }
        Ok(Layer { world: self.world, target, kind, source, serial, name })
    }

    /// The handle of an attachment that [`restore_own`](Self::restore_own) has put on an object.
    pub fn layer_of(&self, object: Handle, attachment: &Attachment) -> Layer {
        let target = Target::Object(object);
        let kind = attachment.kind;
        let source = SourceId::of(&*attachment.source);
        let serial = self.ledger(target, |ledger| {
            let serial = ledger.serial(kind, source).unwrap_or_else(|| self.next_number());
            ledger.set_serial(attachment, Some(serial));
            serial
        });
        let name = attachment.source.name().into();
        Layer { world: self.world, target, kind, source, serial, name }
    }

    /// The object that a layer is on, and its source, while it is installed.
    pub fn object_of(world: &World, layer: &Layer) -> Option<(Handle, Rc<dyn LayerSource>)> {
        let Target::Object(object) = layer.target else { return None };
        layer.find(world).map(|(_, list, index)| (object, list[index].source.clone()))
    }

    /// Changes an attachment's place or suspension, if it is there. No hook runs.
    pub fn adjust(
        &self,
        world: &World,
        target: Target,
        kind: LayerKind,
        source: SourceId,
        change: impl FnOnce(&mut Attachment),
    ) {
        let mut list = self.attachments(world, target).unwrap_or_default();
        let Some(index) = list.iter().position(|other| other.is(kind, source)) else { return };
        let before = list[index].clone();
        change(&mut list[index]);
        if list[index].suspended {
            let position = matches!(target, Target::Object(_)).then(|| position(&list, index));
            let time = self.next_number();
            self.ledger(target, |ledger| ledger.add_ghosts(&before, position, time));
        }
        if list[index].key() == before.key() {
            return;
        }
        let declared = Self::table_of(world, target).ok().and_then(|table| table.declarations());
        self.store(world, target, list);
        // An object has moved to another table, which may be new. Its sources declare the same.
        if let Ok(table) = Self::table_of(world, target)
            && table.declarations().is_none()
        {
            table.set_declarations(declared);
        }
    }

    /// Gives any number of a class's patches a new priority and sequence, with one rebuild. No hook
    /// runs. Returns whether anything has changed.
    pub fn reorder(
        &self,
        world: &World,
        class: usize,
        rank: impl Fn(SourceId) -> Option<(i32, u64)>,
    ) -> bool {
        let target = Target::Class(class);
        let mut list = self.attachments(world, target).unwrap_or_default();
        let mut has_changed = false;
        for patch in list.iter_mut().filter(|attachment| attachment.kind == LayerKind::Patch) {
            if let Some(new) = rank(SourceId::of(&*patch.source)) {
                has_changed |= new != (patch.priority, patch.sequence);
                (patch.priority, patch.sequence) = new;
            }
        }
        if has_changed {
            self.store(world, target, list);
        }
        has_changed
    }

    /// Removes an attachment, even if a hook fails.
    pub fn detach(
        &self,
        world: &mut World,
        target: Target,
        kind: LayerKind,
        source: SourceId,
    ) -> Result<()> {
        let refreshed = self.finish_refresh(world);
        let mut run = Run::new(self);
        run.change(world, Some(&Edit { target, remove: Some((kind, source)), add: None }), None);
        refreshed.and(run.finish())
    }
}

impl Layer {
    /// The name of its module, or the name it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is still there, suspended or not.
    pub fn is_installed(&self, world: &World) -> bool {
        self.find(world).is_some()
    }

    /// Whether it is installed and suspended.
    pub fn is_suspended(&self, world: &World) -> bool {
        self.find(world).is_some_and(|(_, list, index)| list[index].suspended)
    }

    /// The functions that it overrides now, for each class that it applies to.
    pub fn overrides(&self, world: &World) -> Vec<Override> {
        let found =
            self.find(world).map(|_| listing::of_layer(world, self.target, self.kind, self.source));
        found.unwrap_or_default()
    }

    /// Runs its `Deinitialize` hooks and takes it out for good. A call that is running finishes.
    /// Restoring a layer that is already gone does nothing.
    ///
    /// # Errors
    /// The world is another one, or a hook fails. A failing hook does not keep the layer.
    pub fn restore(&self, world: &mut World) -> Result<()> {
        self.check_world(world)?;
        match self.find(world) {
            Some((layers, ..)) => layers.detach(world, self.target, self.kind, self.source),
            None => Ok(()),
        }
    }

    /// Takes its functions out until [`resume`](Self::resume). It keeps its place and its data,
    /// and no hook runs.
    pub fn suspend(&self, world: &mut World) -> Result<()> {
        self.set_suspended(world, true)
    }

    /// Puts a suspended layer back at the place it had. If its module has been suspended for its
    /// failures, that module's hooks, listeners, timers and tasks run again too.
    pub fn resume(&self, world: &mut World) -> Result<()> {
        self.set_suspended(world, false)?;
        let Some((layers, list, index)) = self.find(world) else { return Ok(()) };
        let source = list[index].source.clone();
        if !chain(source.clone()).any(|source| source.is_suspended()) {
            return Ok(());
        }
        chain(source.clone()).for_each(|source| source.on_resume());
        layers.readmit(world, None, source)
    }

    fn set_suspended(&self, world: &mut World, suspended: bool) -> Result<()> {
        self.check_world(world)?;
        let refreshed = Layers::of(world).finish_refresh(world);
        if let Target::Object(object) = self.target {
            world.object(object)?;
        }
        let Some((layers, ..)) = self.find(world) else {
            let message = format!("the layer `{}` has been restored or replaced", self.name);
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        layers.adjust(world, self.target, self.kind, self.source, |to| to.suspended = suspended);
        refreshed
    }

    fn check_world(&self, world: &World) -> Result<()> {
        if world.id() == self.world {
            return Ok(());
        }
        let message = format!("the layer `{}` belongs to another world", self.name);
        Err(Error::new(ErrorKind::WrongWorld, message))
    }

    fn find(&self, world: &World) -> Option<(Rc<Layers>, Vec<Attachment>, usize)> {
        let layers = world.hooks::<Layers>().filter(|layers| layers.world == self.world)?;
        let list = layers.attachments(world, self.target).ok()?;
        let index = list.iter().position(|attachment| attachment.is(self.kind, self.source))?;
        let serial = layers.ledger(self.target, |ledger| ledger.serial(self.kind, self.source));
        (serial == Some(self.serial)).then_some((layers, list, index))
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layer").field("name", &self.name).field("kind", &self.kind).finish()
    }
}
