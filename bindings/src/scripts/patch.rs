//! A patch before it is applied.

use overlua_override::__private::Target;
use overlua_override::{Layer, LayerKind};
use overlua_reflect::{Result, World};

use super::parts::Parts;
use crate::binding::attach;
use crate::scope::Transaction;

/// What [`Scripts::patch_with`](crate::Scripts::patch_with) lays over a class.
///
/// ```
/// use overlua::prelude::*;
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
/// # let scripts = Scripts::builder().attach(&mut world)?;
/// # let hero = world.spawn(Actor::default())?;
///
/// let text = "
///     local M = Class()
///     function M:armor() return M.Super.armor(self) + 4 end
///     return M
/// ";
/// let fix = scripts.patch_with::<Actor>(&mut world, Patch::source("fix-2", text).priority(10))?;
/// assert_eq!(world.get_mut(hero)?.armor()?, 5);
/// fix.restore(&mut world)?;
/// assert_eq!(world.get_mut(hero)?.armor()?, 1);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Patch {
    name: String,
    text: Option<String>,
    priority: i32,
}

impl Patch {
    /// A module from the roots.
    pub fn module(name: impl Into<String>) -> Self {
        Self { name: name.into(), text: None, priority: 0 }
    }

    /// A module given as text, such as a hotfix from a server. Errors and listings use `name`,
    /// which stands for this text until the patch is restored.
    pub fn source(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: Some(text.into()), priority: 0 }
    }

    /// The higher priority runs first, and among equals the later patch. The default is zero.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn has_text(&self) -> bool {
        self.text.is_some()
    }

    pub(super) fn apply(self, parts: &Parts, world: &mut World, target: Target) -> Result<Layer> {
        let scopes = parts.binder.scopes();
        Transaction::begin(scopes).run(scopes, world, |world, transaction| {
            let module = match &self.text {
                Some(text) => parts.loader.load_text_in(transaction, world, &self.name, text),
                None => parts.loader.require_in(transaction, world, scopes.host(), &self.name),
            }?;
            attach(&parts.binder, world, target, &module, LayerKind::Patch, self.priority, None)
        })
    }
}
