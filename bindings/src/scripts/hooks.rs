//! What scripts do when the world spawns and destroys objects.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, Frame, Hooks, Marks, Object, Tracer, WorldInternals};
use overlua_reflect::{Handle, Result, Spawn, World};

use super::Scripts;
use crate::binding::{bind_at_spawn, call_method};
use crate::collect;
use crate::scope::{Started, Transaction};
use crate::vm::OrError;

/// The world's hold on its scripts.
pub(super) struct ScriptHooks {
    pub(super) scripts: Scripts,
    layers: Rc<Layers>,
    /// The spawns that have not finished, by the id of their object.
    spawning: RefCell<Vec<(u64, Transaction<'static>)>>,
}

impl ScriptHooks {
    pub(super) fn new(scripts: Scripts, layers: Rc<Layers>) -> Self {
        Self { scripts, layers, spawning: RefCell::default() }
    }

    #[inline]
    fn end_spawn(&self, object: Handle) -> Option<Transaction<'static>> {
        let mut spawning = self.spawning.borrow_mut();
        let position = spawning.iter().rposition(|other| other.0 == object.id())?;
        Some(spawning.swap_remove(position).1)
    }
}

impl Hooks for ScriptHooks {
    fn configure(&self, world: &mut World, object: Handle, options: &mut Spawn) -> Result<bool> {
        let parts = &*self.scripts.parts;
        let binder = &*parts.binder;
        let mut transaction = Transaction::covering(binder.scopes(), Started::ByHooksOn(object));
        let find = |name| match parts.loader.settled(name) {
            Some(module) => Ok(module),
            None => parts.loader.require_in(&mut transaction, world, binder.scopes().host(), name),
        };
        let module = options.module_name().map(find).transpose()?;
        self.spawning.borrow_mut().push((object.id(), transaction));
        // The module's file may have destroyed the object.
        world.object(object)?;
        if let Some(module) = &module {
            bind_at_spawn(binder, world, &self.layers, object, module)?;
        }
        if !options.args().is_empty() {
            let args = self.scripts.vm().table()?;
            for (name, value) in options.args() {
                let value = binder.converter().to_lua(world, value.as_data());
                let value = value
                    .map_err(|error| error.within(format_args!("the spawn argument `{name}`")))?;
                args.raw_set(name.as_str(), value).or_error()?;
            }
            options.set_payload(Rc::new(Value::Table(args)));
        }
        Ok(true)
    }

    // The layers were attached to the world first, so every `Initialize` has run by now.
    fn spawned(&self, world: &mut World, object: Handle, _: &Spawn) -> Result<()> {
        if world.is_alive(object) {
            self.end_spawn(object);
        } else {
            self.spawn_failed(world, object);
        }
        Ok(())
    }

    fn spawn_failed(&self, world: &mut World, object: Handle) {
        if let Some(transaction) = self.end_spawn(object) {
            transaction.roll_back(self.scripts.binder().scopes(), world);
        }
    }

    fn destroyed(&self, world: &World, object: &Object) {
        let binder = self.scripts.binder();
        let handle = object.handle(world.id());
        binder.converter().objects().mark_dead(self.scripts.vm(), object, handle);
        binder.scopes().subscriptions().end_owned(handle, |_| true);
        binder.private_data().remove_object(handle);
    }

    fn never_held(&self, world: &World, object: Handle) {
        let class = world.class_of(object).map_or("object", |class| class.name());
        self.scripts.vm().warn(format!(
            "a counted {class} that a script spawned is freed, as nothing held it; store it in a \
             `Shared` property before the frame ends, or spawn it with another `lifetime`"
        ));
    }

    fn trace_copies(&self, world: &World, tracer: &mut dyn Tracer) {
        self.scripts.converter().views().trace_shared(world, tracer);
    }

    fn mark(&self, world: &World, marks: &mut Marks<'_>) -> Result<()> {
        collect::mark(self.scripts.binder(), world, marks)
    }

    fn heap_bytes(&self) -> usize {
        // The size differs between processes, and would decide in which tick objects are collected.
        if self.scripts.binder().scopes().is_deterministic() {
            return 0;
        }
        self.scripts.vm().lua().used_memory()
    }

    fn call_method(
        &self,
        world: &mut World,
        object: Handle,
        name: &str,
        frame: &mut dyn Frame,
    ) -> Option<Result<()>> {
        call_method(self.scripts.binder(), world, object, name, frame)
    }

    fn closing(&self) {
        self.scripts.parts.close();
    }
}
