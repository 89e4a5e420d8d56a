//! Values on their way into and out of Lua.
//!
//! This folder knows which Lua value stands for which object, class, view, event or opaque value,
//! and keeps that so for as long as both live. What scripts can do with such a value is the business
//! of the folders above, which hand their metatables down when they are installed.

mod addresses;
#[cfg(feature = "save")]
mod bulk;
mod by_reference;
mod charges;
mod copies;
mod dead_objects;
mod event_proxy;
pub(crate) mod ffi;
mod gap;
mod identity;
mod inherited;
mod key;
mod node;
mod owned_events;
mod push;
mod read;
pub(crate) mod show;
mod view_store;

use std::cell::OnceCell;
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Weak;

use mlua::ffi::lua_State;
use mlua::{Function, IntoLua, IntoLuaMulti, MultiValue, Value};
use overlua_reflect::__private::{Data, Header, Values};
use overlua_reflect::{Error, Reflect, Registry, Result, World};

#[cfg(feature = "save")]
pub(crate) use bulk::{Reference, ValueList};
pub(crate) use by_reference::{ClassValues, HostUserdata, OpaqueMetatables, OpaqueValues};
pub(crate) use copies::{give_list_methods, push_owned_copy};
pub(crate) use copies::{is_viewed, push_boxed, push_plain, push_row};
pub(crate) use event_proxy::{EventKind, EventProxies, EventProxy};
pub(crate) use identity::ObjectValues;
pub(crate) use key::Key;
#[cfg(feature = "save")]
pub(crate) use node::Origin as ViewOrigin;
pub(crate) use node::{Node, Place, moved};
pub(crate) use owned_events::new_event;
pub(crate) use read::StackValues;
pub(crate) use view_store::{HeldView, ViewStore};

use crate::scope::Scopes;
use crate::vm::raw::Held;
use crate::vm::{self, Anchor, OrError, Part, Raised, Stack, Vm};

/// Makes what a class or an object needs the first time that it crosses.
pub(crate) trait ClassSupport {
    /// The metatable for a live object. The implementor keeps it alive while the object's layers
    /// stay as they are.
    fn metatable(&self, object: &Header) -> Held;

    /// The value of the class with this id.
    fn class_value(&self, world: &World, class: usize) -> Result<Value>;
}

/// The Lua values that stand for Rust's, around the [`Scopes`] that use them.
pub(crate) struct Converter {
    scopes: Scopes,
    registry: Registry,
    objects: ObjectValues,
    classes: ClassValues,
    views: ViewStore,
    events: EventProxies,
    opaque: OpaqueValues,
    ffi: ffi::Ffi,
    support: OnceCell<Weak<dyn ClassSupport>>,
}

impl Part for Converter {
    #[inline(always)]
    fn vm(&self) -> &Vm {
        self.scopes.vm()
    }
}

impl Converter {
    pub(crate) fn new(scopes: Scopes, registry: &Registry) -> Self {
        Self {
            scopes,
            registry: registry.clone(),
            objects: ObjectValues::default(),
            classes: ClassValues::default(),
            views: ViewStore::default(),
            events: EventProxies::default(),
            opaque: OpaqueValues::default(),
            ffi: ffi::Ffi::default(),
            support: OnceCell::new(),
        }
    }

    /// Comes before any object or class crosses. `dead` is the metatable of dead objects.
    pub(crate) fn install_classes(
        &self,
        support: Weak<dyn ClassSupport>,
        dead: Anchor,
    ) -> Result<()> {
        _ = self.support.set(support);
        self.objects.install(self.vm(), dead)
    }

    fn support(&self) -> std::rc::Rc<dyn ClassSupport> {
        let support = self.support.get().and_then(Weak::upgrade);
        support.expect("the part around this one is installed before any value crosses")
    }

    #[inline(always)]
    pub(crate) fn scopes(&self) -> &Scopes {
        &self.scopes
    }

    #[inline]
    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    #[inline(always)]
    pub(crate) fn objects(&self) -> &ObjectValues {
        &self.objects
    }

    #[inline(always)]
    pub(crate) fn views(&self) -> &ViewStore {
        &self.views
    }

    #[inline]
    pub(crate) fn events(&self) -> &EventProxies {
        &self.events
    }

    pub(crate) fn opaque(&self) -> &OpaqueValues {
        &self.opaque
    }

    #[inline(always)]
    pub(crate) fn ffi(&self) -> &ffi::Ffi {
        &self.ffi
    }

    /// Lets go of the world, and drops every Rust value that Lua owns. No script runs.
    pub(crate) fn close(&self) {
        self.scopes.close();
        self.objects.release_vacant(self.vm());
        self.views.clear();
        self.opaque.clear();
        self.events.owned.clear();
    }

    /// The stack that calls into Lua use.
    #[inline]
    pub(crate) fn stack(&self) -> ValueStack<'_> {
        ValueStack(self.raw_stack())
    }

    /// A value as scripts see it. The error does not name the value, so the caller adds that.
    pub(crate) fn to_lua(&self, world: &World, data: Data<'_>) -> Result<Value> {
        self.pushed(|stack| stack.push(world, data))
    }

    /// Like [`to_lua`](Self::to_lua), for a value that all scripts share, so that none may change it.
    pub(crate) fn constant(&self, world: &World, data: Data<'_>) -> Result<Value> {
        self.pushed(|stack| match data {
            Data::Rust(value) => push_owned_copy(stack, world, value, true),
            other => stack.push(world, other),
        })
    }

    fn pushed(&self, push: impl FnOnce(ValueStack<'_>) -> Result<()>) -> Result<Value> {
        let stack = self.stack();
        let _mark = stack.mark();
        push(stack)?;
        stack.value(stack.top())
    }

    /// Shows a value of `mlua`'s to `body` as the one value of a run.
    pub(crate) fn with_value<R>(
        &self,
        value: impl IntoLua,
        body: impl FnOnce(&StackValues<'_>) -> Result<R>,
    ) -> Result<R> {
        let stack = self.stack();
        let mark = stack.mark();
        stack.push_value(value)?;
        body(&StackValues::above(stack, mark.top()))
    }

    /// Converts a value of `mlua`'s. The error does not name the value, so the caller adds that.
    pub(crate) fn read<T: Reflect>(&self, world: &World, value: impl IntoLua) -> Result<T> {
        self.with_value(value, |values| values.read(0, world))
    }

    /// Calls Lua. `push` pushes a function and its arguments, and `read` takes the results. The
    /// world is lent in between. A Rust panic under the call resumes here.
    #[inline(always)]
    pub(crate) fn enter<R>(
        &self,
        world: &mut World,
        push: impl FnOnce(ValueStack<'_>, &World) -> Result<()>,
        read: impl FnOnce(&StackValues<'_>, &mut World) -> Result<R>,
    ) -> Result<R> {
        self.enter_with(
            world,
            push,
            #[inline(always)]
            |results, world, ()| read(results, world),
        )
    }

    /// Like [`enter`](Self::enter), and `read` gets what `push` has given.
    #[inline(always)]
    pub(crate) fn enter_with<T, R>(
        &self,
        world: &mut World,
        push: impl FnOnce(ValueStack<'_>, &World) -> Result<T>,
        read: impl FnOnce(&StackValues<'_>, &mut World, T) -> Result<R>,
    ) -> Result<R> {
        vm::protected_call(
            self,
            world,
            #[inline(always)]
            |stack, world| push(ValueStack(stack), world),
            #[inline(always)]
            |stack, base, world, pushed| {
                read(&StackValues::above(ValueStack(stack), base), world, pushed)
            },
            |raised, world| self.failed(world, raised),
        )
    }

    /// Like [`enter_with`](Self::enter_with), for a caller that knows whose code it runs, and so
    /// passes a failure to [`Blame`](crate::scope::Blame) itself.
    #[inline(always)]
    pub(crate) fn enter_uncounted<T, R>(
        &self,
        world: &mut World,
        push: impl FnOnce(ValueStack<'_>, &World) -> Result<T>,
        read: impl FnOnce(&StackValues<'_>, &mut World, T) -> Result<R>,
    ) -> Result<R> {
        vm::protected_call(
            self,
            world,
            #[inline(always)]
            |stack, world| push(ValueStack(stack), world),
            #[inline(always)]
            |stack, base, world, pushed| {
                read(&StackValues::above(ValueStack(stack), base), world, pushed)
            },
            |raised, _| self.scopes.blame().explain(&self.scopes, raised),
        )
    }

    /// Calls a Lua function with values of `mlua`'s.
    pub(crate) fn call(
        &self,
        world: &mut World,
        function: &Function,
        arguments: impl IntoLuaMulti,
    ) -> Result<MultiValue> {
        self.vm().check(world)?;
        let arguments = arguments.into_lua_multi(&self.vm().lua()).or_error()?;
        let push = |stack: ValueStack<'_>, _: &World| {
            stack.push_value(function)?;
            arguments.into_iter().try_for_each(|argument| stack.push_value(argument))
        };
        self.enter(world, push, |results, _| {
            (0..results.count()).map(|position| results.value(position)).collect()
        })
    }

    /// Lends the world for a host's own `mlua` calls.
    pub(crate) fn lend_to_host<R>(
        &self,
        world: &mut World,
        body: impl FnOnce() -> mlua::Result<R>,
    ) -> Result<R> {
        let vm = self.vm();
        vm.check(world)?;
        let outcome =
            vm::lend_to_host(vm, world, body, |raised, world| self.failed(world, raised))?;
        let blame = self.scopes.blame();
        vm.failures()
            .recover(outcome)
            .map_err(|error| blame.call_failed(&self.scopes, world, error))
    }

    #[cold]
    #[inline(never)]
    fn failed(&self, world: &mut World, raised: Raised) -> Error {
        let blame = self.scopes.blame();
        blame.call_failed(&self.scopes, world, blame.explain(&self.scopes, raised))
    }

    /// The body of a C function that converts values. See [`vm::crossing`].
    ///
    /// # Safety
    /// Lua has called the current C function on `state`, and no frame of that function holds a
    /// value that needs dropping.
    #[inline(always)]
    pub(crate) unsafe fn crossing<'a>(
        &'a self,
        state: *mut lua_State,
        body: impl FnOnce(ValueStack<'a>, &mut World) -> Result<c_int>,
    ) -> c_int {
        // SAFETY: the caller's promise is the one that `vm::crossing` asks for.
        unsafe {
            vm::crossing(
                self,
                state,
                #[inline(always)]
                |stack, world| body(ValueStack(stack), world),
            )
        }
    }
}

/// A Lua stack that takes and gives reflected values. `push.rs` has the one way, and `read.rs` the
/// other.
#[derive(Clone, Copy)]
pub(crate) struct ValueStack<'a>(Stack<'a, Converter>);

impl<'a> From<Stack<'a, Converter>> for ValueStack<'a> {
    #[inline(always)]
    fn from(stack: Stack<'a, Converter>) -> Self {
        Self(stack)
    }
}

impl<'a> Deref for ValueStack<'a> {
    type Target = Stack<'a, Converter>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
