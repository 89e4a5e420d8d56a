//! A module's stay on one object: its hooks, and what ends when it leaves.

use std::rc::Rc;

use mlua::{Function, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Handle, Result, World};

use super::{ByName, Module};
use crate::runtime::{Anchor, Live, OrError, Origin, Runtime, Stack, backend};

/// The hooks that every spawn and destruction asks for.
#[derive(Clone, Default)]
pub(super) struct Hooks {
    initialize: Option<Rc<Anchor>>,
    /// Whether `Initialize` can see its `args`. If not, no table is made for them.
    takes_args: bool,
    deinitialize: Option<Rc<Anchor>>,
}

impl Hooks {
    pub(super) fn among(runtime: &Runtime, functions: &ByName<Rc<Anchor>>) -> Result<Self> {
        let initialize = functions.get("Initialize").cloned();
        let function = initialize.as_ref().map(|hook| runtime.fetch::<Function>(hook));
        Ok(Self {
            takes_args: function.transpose()?.is_some_and(|hook| backend::may_take(&hook, 2)),
            initialize,
            deinitialize: functions.get("Deinitialize").cloned(),
        })
    }

    pub(super) fn has_initialize(&self) -> bool {
        self.initialize.is_some()
    }

    pub(super) fn has_deinitialize(&self) -> bool {
        self.deinitialize.is_some()
    }
}

impl Module {
    pub(super) fn initialize(
        &self,
        world: &mut World,
        object: Handle,
        args: Option<&Value>,
    ) -> Result<()> {
        let Live { runtime, lua: _open } = self.live()?;
        // A call that outlived an earlier stay may have made new data.
        self.drop_data(&runtime, object)?;
        let Some(hook) = self.hooks.borrow().initialize.clone() else { return Ok(()) };
        let takes_args = self.hooks.borrow().takes_args;
        let (first, origin) = (runtime.next_number(), Origin::Initialize(self.id, object));
        let push_args = |stack: Stack<'_>| match args {
            _ if !takes_args => Ok(()),
            Some(args) => stack.push_value(args),
            None => stack.push_new_table(),
        };
        let run = || self.call_hook(&runtime, world, object, &hook, push_args);
        runtime.subscriptions.within(origin, run).inspect_err(|_| {
            runtime.end_subscriptions_since(first, |waiting| waiting.origin == origin);
            _ = self.release(&runtime, object);
        })
    }

    pub(super) fn deinitialize(&self, world: &mut World, object: Handle) -> Result<()> {
        let Live { runtime, lua: _open } = self.live()?;
        let hook = self.hooks.borrow().deinitialize.clone();
        let run = |hook: Rc<Anchor>| self.call_hook(&runtime, world, object, &hook, |_| Ok(()));
        hook.map_or(Ok(()), run).and(self.release(&runtime, object))
    }

    /// Runs another of its hooks on an object, if it has that hook.
    pub(super) fn run_hook(&self, world: &mut World, object: Handle, name: &str) -> Result<()> {
        let Some(hook) = self.anchored_function(name) else { return Ok(()) };
        self.call_hook(&self.live()?.runtime, world, object, &hook, |_| Ok(()))
    }

    #[inline]
    fn call_hook(
        &self,
        runtime: &Runtime,
        world: &mut World,
        object: Handle,
        hook: &Anchor,
        push_more: impl FnOnce(Stack<'_>) -> Result<()>,
    ) -> Result<()> {
        let push = |stack: Stack<'_>, world: &World| {
            stack.push_anchor(hook)?;
            stack.push_handle(world, object)?;
            push_more(stack)
        };
        runtime.enter(world, push, |_, _| Ok(())).map_err(|error| error.in_layer(&self.name))
    }

    /// Takes back what the module has on an object: its data, and what waits in its functions.
    fn release(&self, runtime: &Runtime, object: Handle) -> Result<()> {
        runtime.end_subscriptions_of(object, |waiting| waiting.module == Some(self.id));
        self.drop_data(runtime, object)
    }

    #[inline]
    fn drop_data(&self, runtime: &Runtime, object: Handle) -> Result<()> {
        let Some(kept) = runtime.kept_table(object)? else { return Ok(()) };
        kept.raw_set(self.id, Value::Nil).or_error()
    }
}
