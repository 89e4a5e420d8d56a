//! A module's stay on one object: its hooks, and what ends when it leaves.

use std::rc::Rc;

use mlua::Value;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Handle, Result, World};

use super::{Binder, ByName, Module};
use crate::convert::ValueStack;
use crate::scope::{Origin, Started, Transaction, Turn};
use crate::vm::{Anchor, Part, Vm, backend};

/// The hooks that every spawn and destruction asks for.
#[derive(Clone, Default)]
pub(super) struct Hooks {
    initialize: Option<Rc<Anchor>>,
    /// Whether `Initialize` can see its `args`. If not, no table is made for them.
    takes_args: bool,
    deinitialize: Option<Rc<Anchor>>,
}

impl Hooks {
    pub(super) fn among(vm: &Vm, functions: &ByName<Rc<Anchor>>) -> Result<Self> {
        let initialize = functions.get("Initialize").cloned();
        let takes_args = |hook: &Anchor| backend::may_take(&vm.lua(), &vm.fetch(hook)?, 2);
        Ok(Self {
            takes_args: initialize.as_deref().map_or(Ok(false), takes_args)?,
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

/// Runs `Initialize`. If that fails, the module leaves nothing behind on the object.
pub(super) fn initialize(
    module: &Module,
    world: &mut World,
    object: Handle,
    args: Option<&Value>,
) -> Result<()> {
    let binder = module.binder()?;
    // A call that outlived an earlier stay may have made new data.
    binder.private_data.remove_module(binder.vm(), object, module.id())?;
    let Some(hook) = module.hooks.borrow().initialize.clone() else { return Ok(()) };
    // The load runs it, if the layer was not on the object when that was saved.
    #[cfg(feature = "save")]
    if overlua_reflect::__private::WorldSaving::awaits_state(world, object)
        && !binder.content.has_transient_class(world, object)
    {
        return Ok(());
    }
    let takes_args = module.hooks.borrow().takes_args;
    let push_args = |stack: ValueStack<'_>| match args {
        _ if !takes_args => Ok(()),
        Some(args) => stack.push_value(args),
        None => stack.converter().objects().push_new_table(stack),
    };
    let scopes = binder.scopes();
    let run = |world: &mut World, _: &mut Transaction<'_>| {
        let call = || call_hook(&binder, module, world, object, &hook, push_args);
        scopes.subscriptions().within(Origin::Hook(module.id(), object), call)
    };
    let transaction = Transaction::covering(scopes, Started::ByHook(module.id(), object));
    transaction.run_or(scopes, world, run, |world| release(&binder, world, module, object))
}

pub(super) fn deinitialize(module: &Module, world: &mut World, object: Handle) -> Result<()> {
    let binder = module.binder()?;
    let scopes = binder.scopes();
    let hook =
        module.hooks.borrow().deinitialize.clone().filter(|_| !module.script().is_suspended());
    let run = |hook: Rc<Anchor>| {
        call_hook(&binder, module, world, object, &hook, |_| Ok(())).or_else(|error| {
            scopes.blame().callback_failed(scopes, world, error, module.script().into())
        })
    };
    hook.map_or(Ok(()), run).and(release(&binder, world, module, object))
}

/// Runs another of a module's hooks, if it has that one.
pub(super) fn run_named(
    module: &Module,
    world: &mut World,
    object: Handle,
    name: &str,
) -> Result<()> {
    let hook = module.anchored_function(name).filter(|_| !module.script().is_suspended());
    let Some(hook) = hook else { return Ok(()) };
    let binder = module.binder()?;
    let call = || call_hook(&binder, module, world, object, &hook, |_| Ok(()));
    binder.scopes().subscriptions().within(Origin::Hook(module.id(), object), call)
}

#[inline]
fn call_hook(
    binder: &Binder,
    module: &Module,
    world: &mut World,
    object: Handle,
    hook: &Anchor,
    push_more: impl FnOnce(ValueStack<'_>) -> Result<()>,
) -> Result<()> {
    let push = |stack: ValueStack<'_>, world: &World| {
        stack.push_anchor(hook)?;
        stack.push_handle(world, object)?;
        push_more(stack)
    };
    let scopes = binder.scopes();
    let timed = scopes.timing().begin(scopes, || module.script().owner());
    let outcome = begin_turn(binder, module)
        .and_then(|_turn| binder.converter.enter_uncounted(world, push, |_, _, ()| Ok(())));
    scopes.timing().end(scopes, timed);
    outcome.map_err(|error| {
        let error =
            scopes.blame().charge(scopes, error.in_layer(module.name()), module.script().into());
        scopes.blame().call_failed(scopes, world, error)
    })
}

/// Counts a hook's time against its mod's allowance, or refuses the hook if that is spent.
#[inline]
fn begin_turn<'a>(binder: &'a Binder, module: &Module) -> Result<Option<Turn<'a>>> {
    let accounts = binder.scopes().accounts();
    let allowance = accounts.allowance();
    match allowance.is_open().then(|| accounts.find(module.script().owner())).flatten() {
        Some(account) if allowance.is_spent(&account) => Err(allowance.skipped(&account)),
        account => Ok(account.and_then(|account| allowance.begin_turn(&account))),
    }
}

/// Takes back what a module has on an object: its data, and what waits in its functions.
fn release(binder: &Binder, world: &World, module: &Module, object: Handle) -> Result<()> {
    binder.release_subscriptions(world, module, object);
    binder.private_data.remove_module(binder.vm(), object, module.id())
}
