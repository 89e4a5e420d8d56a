//! What a module does as a layer: how calls reach its overrides, and when its hooks run.

use std::rc::Rc;

use mlua::Function;
use overlua_override::__private::{Args, LayerSource};
use overlua_reflect::__private::Handler;
use overlua_reflect::{Error, FunctionInfo, Handle, Result, World};

use super::Module;
use crate::binding::handler::LuaHandler;
use crate::binding::{Binder, defaults, guard, hooks, misfit};
use crate::vm::{Anchor, Part};

impl Module {
    /// Whether the failures of its overrides go to a handler, and their calls carry on.
    pub(in crate::binding) fn carries_on(&self, binder: &Binder) -> bool {
        binder.scopes().blame().carries_on(self.script.owner())
    }

    /// The handler of an override with nothing around it.
    pub(in crate::binding) fn bare_handler(
        self: Rc<Self>,
        function: &FunctionInfo,
    ) -> Option<Rc<dyn Handler>> {
        let body = self.anchored_function(function.name())?;
        let binder = self.binder().ok()?;
        Some(Rc::new(LuaHandler { binder, module: self, body, function: function.clone() }))
    }

    /// An override as calls reach it, which may be through a guard and through the clock that times
    /// it. `is_for_super` says that the caller is the layer above.
    fn callable(
        self: &Rc<Self>,
        function: &FunctionInfo,
        is_for_super: bool,
    ) -> Result<Option<Rc<Anchor>>> {
        let Some(mut body) = self.anchored_function(function.name()) else { return Ok(None) };
        let binder = self.binder()?;
        if self.carries_on(&binder) || function.plain().is_some() {
            let wrap = |body| guard::guarded(&binder, self, function, body);
            body = self.guarded.get_or_make(binder.vm(), function, &body, wrap)?;
        } else if is_for_super && self.script.owner().is_some() && !function.results().is_empty() {
            let wrap = |body| misfit::inspected(&binder, self, function, body);
            body = self.inspected.get_or_make(binder.vm(), function, &body, wrap)?;
        }
        binder.scopes().timing().wrap(binder.scopes(), self.script.owner(), body).map(Some)
    }

    /// What a Lua caller of `function` calls to reach this module's override.
    pub(in crate::binding) fn entry(
        self: &Rc<Self>,
        function: &FunctionInfo,
    ) -> Result<Option<Function>> {
        self.entry_for(function, false)
    }

    /// The same for the `Super` of the layer above, if `is_for_super` is set.
    pub(in crate::binding) fn entry_for(
        self: &Rc<Self>,
        function: &FunctionInfo,
        is_for_super: bool,
    ) -> Result<Option<Function>> {
        let Some(body) = self.callable(function, is_for_super)? else { return Ok(None) };
        let binder = self.binder()?;
        defaults::with_defaults(&binder, binder.vm().fetch(&body)?, function).map(Some)
    }
}

impl LayerSource for Module {
    fn name(&self) -> &str {
        self.script.name()
    }

    fn owner(&self) -> Option<&str> {
        self.script.owner()
    }

    fn parent(&self) -> Option<Rc<dyn LayerSource>> {
        self.parent.borrow().clone().map(|parent| parent as Rc<dyn LayerSource>)
    }

    fn handler(self: Rc<Self>, function: &FunctionInfo) -> Option<Rc<dyn Handler>> {
        let name = function.name();
        let body =
            self.callable(function, false).unwrap_or_else(|_| self.anchored_function(name))?;
        let binder = self.binder().ok()?;
        Some(Rc::new(LuaHandler { binder, module: self, body, function: function.clone() }))
    }

    fn has_enter_hook(&self) -> bool {
        self.hooks.borrow().has_initialize()
    }

    fn has_leave_hook(&self) -> bool {
        self.hooks.borrow().has_deinitialize()
    }

    fn on_patch(&self, attached: bool) {
        self.patches.set(if attached { self.patches.get() + 1 } else { self.patches.get() - 1 });
        if !self.is_patch() {
            self.retire_text();
        }
    }

    fn enter(&self, world: &mut World, object: Handle, args: Args<'_>) -> Result<()> {
        hooks::initialize(self, world, object, args.and_then(|args| args.downcast_ref()))
    }

    fn spawn_failed(&self, world: &mut World, error: Error) -> Result<()> {
        let Ok(binder) = self.binder() else { return Err(error) };
        binder.scopes().blame().callback_failed(binder.scopes(), world, error, self.script().into())
    }

    fn is_suspended(&self) -> bool {
        self.script.is_suspended()
    }

    fn on_resume(&self) {
        self.set_suspended(false);
    }

    fn leave(&self, world: &mut World, object: Handle) -> Result<()> {
        hooks::deinitialize(self, world, object)
    }
}
