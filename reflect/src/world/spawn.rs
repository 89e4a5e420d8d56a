//! Making objects.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::Class;
use crate::types::IntoValue;
use crate::types::internal::Reflected;

/// Options for [`World::spawn_with`].
#[derive(Default)]
#[must_use]
pub struct Spawn {
    module: Option<String>,
    args: Vec<(String, Box<dyn Reflected>)>,
    payload: Option<Rc<dyn Any>>,
}

impl Spawn {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a module to this one object.
    pub fn module(mut self, module: impl Into<String>) -> Self {
        self.module = Some(module.into());
        self
    }

    /// Adds a field to the `args` table that each `Initialize` gets.
    pub fn arg(mut self, name: impl Into<String>, value: impl IntoValue) -> Self {
        self.args.push((name.into(), value.into_boxed()));
        self
    }
}

/// For Overlua's own crates.
#[doc(hidden)]
impl Spawn {
    pub fn module_name(&self) -> Option<&str> {
        self.module.as_deref()
    }

    pub fn args(&self) -> &[(String, Box<dyn Reflected>)] {
        &self.args
    }

    /// The arguments for `Initialize`, in the script runtime's own form.
    pub fn payload(&self) -> Option<&Rc<dyn Any>> {
        self.payload.as_ref()
    }

    pub fn set_payload(&mut self, payload: Rc<dyn Any>) {
        self.payload = Some(payload);
    }
}

impl fmt::Debug for Spawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawn").field("module", &self.module).finish_non_exhaustive()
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
    pub fn spawn_with<T: Class>(&mut self, value: T, options: Spawn) -> Result<Handle<T>> {
        self.spawn_prepared(value, options, &mut |_, _| Ok(()))
    }

    /// Spawns the default value of the class with this name.
    pub fn spawn_by_name(&mut self, class: &str, options: Spawn) -> Result<Handle> {
        self.spawn_default(self.registry.class(class)?.index(), options, &mut |_, _| Ok(()))
    }

    #[doc(hidden)]
    pub fn spawn_default(
        &mut self,
        class: usize,
        options: Spawn,
        prepare: Prepare<'_>,
    ) -> Result<Handle> {
        let class = self.registry.class_at(class);
        let Some(spawn) = class.spawn_default else {
            let name = class.name();
            let message = format!("{name} cannot be spawned by name, as it has no `Default`");
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        spawn(self, options, prepare)
    }

    pub(crate) fn spawn_prepared<T: Class>(
        &mut self,
        value: T,
        options: Spawn,
        prepare: Prepare<'_>,
    ) -> Result<Handle<T>> {
        let handle = self.store.insert(value)?.handle(self.id);
        self.finish_spawn(handle, options, prepare).map(|()| handle.retype())
    }

    fn finish_spawn(&mut self, handle: Handle, options: Spawn, prepare: Prepare<'_>) -> Result<()> {
        let mut begun = false;
        let set_up = AssertUnwindSafe(|| self.set_up(handle, options, prepare, &mut begun));
        let outcome = catch_unwind(set_up);
        if let Ok(Ok(())) = outcome {
            return Ok(());
        }
        let undone = match begun && self.is_alive(handle) {
            true => self.destroy(handle),
            false => {
                self.release(handle);
                Ok(())
            }
        };
        let failed = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        Error::gather([failed, undone].into_iter().filter_map(Result::err).collect())
    }

    fn set_up(
        &mut self,
        handle: Handle,
        mut options: Spawn,
        prepare: Prepare<'_>,
        begun: &mut bool,
    ) -> Result<()> {
        let all = self.hooks.clone();
        let mut scripted = false;
        prepare(self, handle)?;
        for hooks in all.iter() {
            scripted |= hooks.configure(self, handle, &mut options)?;
        }
        if let Some(module) = options.module_name().filter(|_| !scripted) {
            let message = format!("cannot bind `{module}`: no `Scripts` is attached to the world");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        *begun = true;
        all.iter().try_for_each(|hooks| hooks.spawned(self, handle, &options))
    }
}
