//! The modules that a save names.

use std::rc::Rc;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Result, World};

use crate::binding::{Module, find_dynamic_members};
use crate::save::format::{Document, Item, Map, Name, word};
use crate::save::{Runtime, names};

/// What a module's name stands for in the world that is being loaded.
pub(super) enum Found<'a> {
    Loaded(&'a Rc<Module>),
    /// It is a module of the mod with this name, which is not loaded.
    Absent(&'a str),
    /// Its scope has no such module any longer.
    Gone,
}

pub(super) struct Modules<'a> {
    document: &'a Document,
    runtime: Runtime<'a>,
    loaded: Map<Name, Rc<Module>>,
}

impl<'a> Modules<'a> {
    /// Runs the files that had run in the saved game, and that the set-up has not needed.
    pub(super) fn require(
        document: &'a Document,
        world: &mut World,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let scopes = runtime.binder.scopes();
        let saved = document.get(document.root, word::MODULES);
        let records: Map<&str, Item> = document.named(saved).collect();
        let order = document.list(document.get(document.root, word::LOAD_ORDER)).iter();
        let order = order.filter_map(|name| document.as_str(*name));
        for name in order.chain(document.named(saved).map(|(name, _)| name)) {
            let is_file =
                records.get(name).is_some_and(|it| !document.get(*it, word::TEXT).is_set());
            if is_file && names::mod_of(name).is_none_or(|owner| scopes.has_mod(owner)) {
                let failed = |error: overlua_reflect::Error| {
                    error.context(format_args!("loading the saved module `{name}`"))
                };
                // A file that is gone is reported where something of it is needed.
                _ = runtime.loader.try_require(world, scopes.host(), name).map_err(failed)?;
            }
        }
        let all = runtime.loader.loaded_modules().into_iter().chain(runtime.loader.text_patches());
        let loaded =
            all.filter_map(|module| Some((document.find_name(module.name().as_bytes())?, module)));
        let modules = Self { document, runtime, loaded: loaded.collect() };
        // A script's `__index` may run for this, which it must not once objects are half made.
        let layouts =
            document.all_shared().iter().filter(|it| document.kind(**it) == Some(word::LAYERS));
        for layer in layouts.flat_map(|layout| document.list(document.get(*layout, word::OWN))) {
            if let Found::Loaded(module) = modules.find(document.get(*layer, word::MODULE)) {
                find_dynamic_members(world, module)?;
            }
        }
        Ok(modules)
    }

    pub(super) fn find(&self, name: Item) -> Found<'_> {
        if let Item::Text(name) = name
            && let Some(module) = self.loaded.get(&name)
        {
            return Found::Loaded(module);
        }
        let owner = self.document.as_str(name).and_then(names::mod_of);
        owner.filter(|owner| self.is_absent(owner)).map_or(Found::Gone, Found::Absent)
    }

    pub(super) fn loaded(&self, name: &str) -> Option<&Rc<Module>> {
        self.loaded.get(&self.document.find_name(name.as_bytes())?)
    }

    pub(super) fn is_absent(&self, mod_name: &str) -> bool {
        !self.runtime.binder.scopes().has_mod(mod_name)
    }
}
