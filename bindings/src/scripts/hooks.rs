//! What scripts do when the world spawns and destroys objects.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, Hooks, Marks, Object, Tracer, WorldInternals};
use overlua_reflect::{Handle, Result, Spawn, World};

use crate::modules::Module;
use crate::runtime::{Live, OrError, Origin};

/// The world's hold on its scripts.
pub(super) struct ScriptHooks {
    pub(super) live: Live,
    layers: Rc<Layers>,
    spawning: RefCell<Vec<Spawning>>,
}

/// An object whose spawn has not finished.
struct Spawning {
    id: u64,
    /// The first number that was given during it.
    first: u64,
    /// Its module, if the spawn has had to load that.
    loaded: Option<Rc<Module>>,
}

impl ScriptHooks {
    pub(super) fn new(live: Live, layers: Rc<Layers>) -> Self {
        Self { live, layers, spawning: RefCell::default() }
    }

    #[inline]
    fn end_spawn(&self, object: Handle) -> Option<Spawning> {
        let mut spawning = self.spawning.borrow_mut();
        let position = spawning.iter().rposition(|other| other.id == object.id())?;
        Some(spawning.swap_remove(position))
    }
}

impl Hooks for ScriptHooks {
    fn configure(&self, world: &mut World, object: Handle, options: &mut Spawn) -> Result<bool> {
        let runtime = &self.live.runtime;
        let (first, host) = (runtime.next_number(), &runtime.modules.host);
        let find = |name| {
            runtime.modules.settled(name).map_or_else(|| runtime.require(world, host, name), Ok)
        };
        let module = options.module_name().map(find).transpose()?;
        // The module's file may have destroyed the object.
        world.object(object)?;
        let loaded = module.as_ref().filter(|module| module.id > first).cloned();
        self.spawning.borrow_mut().push(Spawning { id: object.id(), first, loaded });
        if let Some(module) = &module {
            runtime.bind_at_spawn(world, &self.layers, object, module)?;
        }
        if !options.args().is_empty() {
            let args = runtime.table()?;
            for (name, value) in options.args() {
                let value = runtime.to_lua(world, value.as_data());
                let value = value
                    .map_err(|error| error.within(format_args!("the spawn argument `{name}`")))?;
                args.raw_set(name.as_str(), value).or_error()?;
            }
            options.set_payload(Rc::new(Value::Table(args)));
        }
        Ok(true)
    }

    // The layers were attached to the world first, so every `Initialize` has run by now.
    fn spawned(&self, _: &mut World, object: Handle, _: &Spawn) -> Result<()> {
        self.end_spawn(object);
        Ok(())
    }

    fn destroyed(&self, world: &World, object: &Object) {
        let (runtime, handle) = (&self.live.runtime, object.handle(world.id()));
        runtime.bury(object, handle);
        if let Some(Spawning { first, loaded, .. }) = self.end_spawn(handle) {
            runtime.end_subscriptions_since(
                first,
                |waiting| matches!(waiting.origin, Origin::Initialize(_, on) if on == handle),
            );
            loaded.inspect(|module| runtime.forget_refused(world, module, first));
        }
        runtime.end_subscriptions_of(handle, |_| true);
        runtime.kept.remove(handle);
    }

    fn never_held(&self, world: &World, object: Handle) {
        let class = world.class_of(object).map_or("object", |class| class.name());
        self.live.runtime.warn(format!(
            "a counted {class} that a script spawned is freed, as nothing held it; store it in a \
             `Shared` property before the frame ends, or spawn it with another `lifetime`"
        ));
    }

    fn trace_copies(&self, world: &World, tracer: &mut dyn Tracer) {
        self.live.runtime.views.trace_shared(world, tracer);
    }

    fn mark(&self, world: &World, marks: &mut Marks<'_>) -> Result<()> {
        self.live.runtime.mark(world, marks)
    }

    fn closing(&self) {
        self.live.runtime.close();
    }
}
