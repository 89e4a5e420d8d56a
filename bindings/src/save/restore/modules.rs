//! The modules that a save names.

use std::collections::BTreeMap;
use std::rc::Rc;

use overlua_override::__private::chain;
use overlua_reflect::__private::{Cause, ErrorExt};
use overlua_reflect::{Error, Result, World};

use crate::binding::{Module, find_dynamic_members};
use crate::save::format::{Document, Item, Map, Name, word};
use crate::save::{Runtime, names};

/// What a module's name stands for in the world that is being loaded.
pub(super) enum Found<'a> {
    Loaded(&'a Rc<Module>),
    /// It is a module of the mod with this name, which is not loaded. Or this is the module's own
    /// name, and its file cannot run without such a mod.
    Absent(&'a str),
    /// Its scope has no such module any longer.
    Gone,
}

pub(super) struct Modules<'a> {
    document: &'a Document,
    runtime: Runtime<'a>,
    loaded: Map<Name, Rc<Module>>,
    /// The files that cannot run without an absent mod, each with its error.
    waiting: BTreeMap<&'a str, Error>,
    /// The loaded modules that cannot be layers, since a property has an absent mod's class as its type.
    waiting_layers: BTreeMap<String, Error>,
}

impl<'a> Modules<'a> {
    /// Runs the files that had run in the saved game, and that the set-up has not needed. One that
    /// a script had required only because some mod was there may need that mod, and then waits with it.
    pub(super) fn require(
        document: &'a Document,
        world: &mut World,
        runtime: Runtime<'a>,
    ) -> Result<Self> {
        let scopes = runtime.binder.scopes();
        let saved = document.get(document.root, word::MODULES);
        let mut records: Map<&str, Item> = document.named(saved).collect();
        let order = document.list(document.get(document.root, word::LOAD_ORDER)).iter();
        let order = order.filter_map(|name| document.as_str(*name));
        let mut waiting = BTreeMap::new();
        for name in order.chain(document.named(saved).map(|(name, _)| name)) {
            let is_file =
                records.remove(name).is_some_and(|it| !document.get(it, word::TEXT).is_set());
            if is_file && names::mod_of(name).is_none_or(|owner| scopes.has_mod(owner)) {
                match runtime.loader.try_require(world, scopes.host(), name) {
                    // A file that is gone is reported where something of it is needed.
                    Ok(_) => {}
                    Err(error) if error.is_caused_by(Cause::MissingMod) => {
                        waiting.insert(name, error);
                    }
                    Err(error) => {
                        return Err(
                            error.context(format_args!("loading the saved module `{name}`"))
                        );
                    }
                }
            }
        }
        let all = runtime.loader.loaded_modules().into_iter().chain(runtime.loader.text_patches());
        let loaded =
            all.filter_map(|module| Some((document.find_name(module.name().as_bytes())?, module)));
        let loaded: Map<_, _> = loaded.collect();
        // A later file may have required it with success.
        loaded.values().for_each(|module| _ = waiting.remove(module.name()));
        let mut modules =
            Self { document, runtime, loaded, waiting, waiting_layers: BTreeMap::new() };
        // A script's `__index` may run for this, which it must not once objects are half made.
        let layouts =
            document.all_shared().iter().filter(|it| document.kind(**it) == Some(word::LAYERS));
        for layer in layouts.flat_map(|layout| document.list(document.get(*layout, word::OWN))) {
            if let Found::Loaded(module) = modules.find(document.get(*layer, word::MODULE)) {
                let module = module.clone();
                find_dynamic_members(world, &module)?;
                let mut lineage = chain(module.clone()).filter_map(|source| Module::of(&source));
                let missing = lineage.find_map(|it| {
                    let error = it.declaration()?.resolve(runtime.binder, world, &it).err()?;
                    error.is_caused_by(Cause::MissingMod).then_some(error)
                });
                modules.waiting_layers.extend(missing.map(|error| (module.name().into(), error)));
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
        let awaited = self.document.as_str(name).and_then(|name| self.awaited_by(name));
        awaited.map_or(Found::Gone, Found::Absent)
    }

    /// What a class or a layer waits for, as [`Found::Absent`] has it.
    pub(super) fn awaited_by<'n>(&self, name: &'n str) -> Option<&'n str> {
        let absent = names::mod_of(name).filter(|owner| self.is_absent(owner));
        let is_waiting =
            || self.waiting.contains_key(name) || self.waiting_layers.contains_key(name);
        absent.or_else(|| is_waiting().then_some(name))
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.waiting.iter().map(|(name, error)| (*name, error))
    }

    pub(super) fn waiting_layers(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.waiting_layers.iter().map(|(name, error)| (&**name, error))
    }

    pub(super) fn loaded(&self, name: &str) -> Option<&Rc<Module>> {
        self.loaded.get(&self.document.find_name(name.as_bytes())?)
    }

    pub(super) fn is_absent(&self, mod_name: &str) -> bool {
        !self.runtime.binder.scopes().has_mod(mod_name)
    }
}
