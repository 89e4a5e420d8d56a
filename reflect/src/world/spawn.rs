//! Making objects.

use std::any::Any;
use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;

use super::error_collector::ErrorCollector;
use super::lifetime::{Lifetime, Moment};
use super::object::{Object, flag};
use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{Class, Kind};
use crate::types::{IntoValue, Reflected};

/// Options for [`World::spawn_with`].
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::Spawn;
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
///
/// let rider = world.spawn(Actor::default())?;
/// let wolf = world.spawn_with(Actor::default(), Spawn::new().parent(rider).tag("mount"))?;
/// assert_eq!(world.find_child(rider, "mount")?, Some(wolf.erase()));
///
/// // In a world with scripts, an object can get a module of its own.
/// let elite = Spawn::new().module("ai.elite").arg("rage", 3);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Spawn {
    /// Its name, which mostly needs no allocation. Invariant: the bytes are those of a `str`.
    module: Option<SmallVec<[u8; 32]>>,
    args: Vec<(String, Box<dyn Reflected>)>,
    payload: Option<Rc<dyn Any>>,
    parent: Option<Handle>,
    lifetime: Option<Lifetime>,
    tag: Option<String>,
    from_script: bool,
    /// The id of the class that is asked for, if the value is a `Default`.
    class: Option<u32>,
    transient: bool,
}

impl Spawn {
    /// No options.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a module to this one object.
    #[inline]
    pub fn module(mut self, module: impl AsRef<str>) -> Self {
        self.module = Some(SmallVec::from_slice(module.as_ref().as_bytes()));
        self
    }

    /// Adds a field to the `args` table that each `Initialize` gets.
    pub fn arg(mut self, name: impl Into<String>, value: impl IntoValue) -> Self {
        self.args.push((name.into(), value.into_boxed()));
        self
    }

    /// Makes it the last child of `parent`. Only an owned object has a parent.
    pub fn parent<T>(mut self, parent: Handle<T>) -> Self {
        self.parent = Some(parent.erase());
        self
    }

    /// Gives it this lifetime in place of its class's.
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.lifetime = Some(lifetime);
        self
    }

    /// Labels it in errors and reports, and for [`World::find_child`].
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tag = Some(tag.into());
        self
    }

    /// Leaves the object out of saves, with its descendants.
    pub fn transient(mut self) -> Self {
        self.transient = true;
        self
    }
}

/// For Overlua's own crates.
#[doc(hidden)]
impl Spawn {
    #[inline]
    pub fn module_name(&self) -> Option<&str> {
        // SAFETY: see the invariant of the field.
        Some(unsafe { str::from_utf8_unchecked(self.module.as_deref()?) })
    }

    pub fn args(&self) -> &[(String, Box<dyn Reflected>)] {
        &self.args
    }

    /// The arguments for `Initialize`, in the script runtime's own form.
    pub fn payload(&self) -> Option<&Rc<dyn Any>> {
        self.payload.as_ref()
    }

    pub fn set_from_script(&mut self) {
        self.from_script = true;
    }

    pub fn set_payload(&mut self, payload: Rc<dyn Any>) {
        self.payload = Some(payload);
    }
}

impl fmt::Debug for Spawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawn").field("module", &self.module_name()).finish_non_exhaustive()
    }
}

/// Sets a new object up before any hook sees it.
pub type Prepare<'a> = &'a mut dyn FnMut(&mut World, Handle) -> Result<()>;

impl World {
    /// Puts `value` into the world, and runs `Initialize` of the modules bound to its class.
    ///
    /// # Errors
    /// The class is not registered, or an `Initialize` fails. No object is left behind.
    pub fn spawn<T: Class>(&mut self, value: T) -> Result<Handle<T>> {
        self.spawn_with(value, Spawn::new())
    }

    /// Like [`spawn`](Self::spawn), with options.
    #[inline]
    pub fn spawn_with<T: Class>(&mut self, value: T, options: Spawn) -> Result<Handle<T>> {
        self.spawn_prepared(value, options, &mut |_, _| Ok(()))
    }

    /// Spawns the default value of the class with this name, which may be a script's. The `defaults`
    /// of its modules apply.
    pub fn spawn_by_name(&mut self, class: &str, options: Spawn) -> Result<Handle> {
        self.spawn_default(self.catalog().find(class)?, options, &mut |_, _| Ok(()))
    }

    /// Spawns an independent object of the prototype's class and lifetime, with copies of its
    /// properties. Other fields take their defaults. Children, layers, listeners, script fields
    /// and the tag are not copied.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn), or the prototype is dead, or its class has no `Default`.
    pub fn spawn_copy<T: Kind>(
        &mut self,
        prototype: Handle<T>,
        mut options: Spawn,
    ) -> Result<Handle<T>> {
        let prototype = prototype.erase();
        let object = self.object(prototype)?.clone();
        options.lifetime.get_or_insert(object.lifetime());
        let mut copy_properties = |world: &mut World, copy| {
            for (index, property) in object.class().properties().enumerate() {
                if property.value_type().has_listeners() || property.is_computed() {
                    continue;
                }
                let mut value = world.property(prototype, index)?.boxed_copy();
                world.property_mut(copy, index)?.exchange(&mut *value);
            }
            world.copy_declared(prototype, copy);
            Ok(())
        };
        let copy = self.spawn_default(object.class_id(), options, &mut copy_properties)?;
        Ok(copy.retype())
    }

    pub(crate) fn spawn_default(
        &mut self,
        class: usize,
        mut options: Spawn,
        prepare: Prepare<'_>,
    ) -> Result<Handle> {
        self.catalog().check_loaded(class)?;
        options.class = Some(class as u32);
        let class = self.catalog().native(class);
        let Some(spawn) = class.spawn_default else {
            let name = class.name();
            let message =
                format!("{name} cannot be spawned by name or copied, as it has no `Default`");
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        spawn(self, options, prepare)
    }

    #[inline]
    pub(crate) fn spawn_prepared<T: Class>(
        &mut self,
        value: T,
        mut options: Spawn,
        prepare: Prepare<'_>,
    ) -> Result<Handle<T>> {
        if let Some(parent) = options.parent {
            let class = self.registry.class_of::<T>()?;
            self.check_birth(class.name(), options.lifetime.unwrap_or(class.lifetime()), parent)?;
        }
        // The pin keeps a flush or a collection in a hook from taking the object.
        let object = self.store.insert(value, options.lifetime)?.clone();
        let handle = object.handle(self.id);
        self.finish_spawn(&object, &mut options, prepare).map(|()| handle.retype())
    }

    fn finish_spawn(
        &mut self,
        object: &Object,
        options: &mut Spawn,
        prepare: Prepare<'_>,
    ) -> Result<()> {
        let handle = object.handle(self.id);
        let mut out = ErrorCollector::default();
        if out.attempt(|| self.set_up(object, options, prepare)) {
            object.set(flag::SPAWNED, true);
            if self.has_observers() {
                self.notify(Moment::Spawn, handle, &mut out);
            }
        }
        if !out.is_clean() {
            let hooks = self.hooks.clone();
            self.end(handle, &mut out);
            hooks.iter().for_each(|hooks| _ = out.run(|| hooks.spawn_failed(self, handle)));
        }
        out.finish()
    }

    fn set_up(&mut self, object: &Object, options: &mut Spawn, prepare: Prepare<'_>) -> Result<()> {
        let handle = object.handle(self.id);
        object.set(flag::FROM_SCRIPT, options.from_script);
        if let Some(class) = options.class.filter(|class| *class as usize != object.class_id()) {
            object.set_table(self.class_table(class as usize));
        }
        if object.has_declarations() {
            self.apply_declarations(object, options.class.is_some())?;
        }
        if self.store.is_in_file() {
            object.set(flag::FROM_FILE, true);
        }
        if options.transient {
            object.set(flag::TRANSIENT, true);
        }
        if object.lifetime() == Lifetime::Counted {
            self.lifetimes.holds.released.borrow_mut().push(handle);
        }
        if let Some(parent) = options.parent {
            self.lifetimes.links.attach(handle.slot(), parent.slot());
        }
        if let Some(tag) = options.tag.take() {
            self.set_tag(handle, tag)?;
        }
        let all = self.hooks.clone();
        let mut scripted = false;
        prepare(self, handle)?;
        for hooks in all.iter() {
            scripted |= hooks.configure(self, handle, options)?;
        }
        if !scripted && let Some(module) = options.module_name() {
            let message = format!("cannot bind `{module}`: no `Scripts` is attached to the world");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        object.set(flag::BEGUN, true);
        all.iter().try_for_each(|hooks| hooks.spawned(self, handle, options))
    }
}
