//! `overlua.Mod`: what a mod's scripts know of their own mod, and of the others.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, WorldSaving};
use overlua_reflect::{Error, ErrorKind, Reflect, Result, World};
use semver::Version;

use super::manifest::parse_version;
use super::{Mod, Mods};
use crate::calls::{Call, define, read_only};
use crate::convert::{Converter, ValueStack};
use crate::scope::{Author, Scope, Subscription, unloaded};
use crate::source::{self, MAX_FILE_SIZE};
use crate::vm::{OrError, Part};

/// The functions given to `OnStart`, `OnUnload` and `Migrate`. They are subscriptions, so they end as a file's
/// listeners do when that file fails or is reloaded.
#[derive(Default)]
pub(super) struct Hooks {
    start: HookList,
    unload: HookList,
    pub(super) migrate: RefCell<Vec<(Version, Rc<Subscription>)>>,
}

type HookList = RefCell<Vec<Rc<Subscription>>>;

impl Mods {
    pub(super) fn install_library(self: &Rc<Self>) {
        let mods = Rc::downgrade(self);
        self.loader.library().add("Mod", move |converter, scope| {
            let mods = mods.upgrade().ok_or_else(unloaded)?;
            mods.library_for(converter, scope).map(Value::Table)
        });
    }

    fn library_for(self: &Rc<Self>, converter: &Converter, scope: &Rc<Scope>) -> Result<Table> {
        let table = converter.vm().table()?;
        let mods = Rc::downgrade(self);
        define(converter, &table, "Find", move |call, world| {
            let name: String = call.argument(0, "Mod.Find: the name", world)?;
            let mods = mods.upgrade().ok_or_else(unloaded)?;
            match call.scopes().has_mod(&name).then(|| mods.find(&name)).transpose()? {
                Some(found) => call.give(world, found.manifest.version.to_string()),
                None => call.give_value(Value::Nil),
            }
        })?;
        // A mod that is loading is the last.
        let own = self.list.borrow().iter().rfind(|own| Rc::ptr_eq(&own.scope, scope)).cloned();
        let Some(own) = own else { return Ok(table) };
        table.raw_set("name", own.name()).or_error()?;
        table.raw_set("version", own.manifest.version.to_string()).or_error()?;
        let weak = Rc::downgrade(&own);
        let (settings, cache) =
            read_only(converter, "Mod.settings", move |converter, world, name| {
                let own = weak.upgrade().ok_or_else(unloaded)?;
                let value = own.settings.borrow().get(own.name(), name)?.clone();
                converter.to_lua(world, value.data())
            })?;
        _ = own.settings_cache.set(cache);
        table.raw_set("settings", settings).or_error()?;
        let weak = Rc::downgrade(&own);
        define(converter, &table, "Read", move |call, world| read(&weak, call, world))?;
        let weak = Rc::downgrade(&own);
        define(converter, &table, "OnUnload", move |call, world| {
            let own = weak.upgrade().ok_or_else(unloaded)?;
            add_hook(&own.hooks.unload, "OnUnload", call, world)
        })?;
        let weak = Rc::downgrade(&own);
        define(converter, &table, "OnStart", move |call, world| {
            let own = weak.upgrade().ok_or_else(unloaded)?;
            add_hook(&own.hooks.start, "OnStart", call, world)
        })?;
        let weak = Rc::downgrade(&own);
        define(converter, &table, "Migrate", move |call, world| {
            add_migration(&*weak.upgrade().ok_or_else(unloaded)?, call, world)
        })?;
        Ok(table)
    }

    pub(crate) fn set_setting(&self, name: &str, setting: &str, value: Data<'_>) -> Result<()> {
        let mod_ = self.find(name)?;
        mod_.settings.borrow_mut().set(name, setting, value)?;
        let forget = |cache: &Table| cache.raw_set(setting, Value::Nil).or_error();
        mod_.settings_cache.get().map_or(Ok(()), forget)
    }

    /// Runs a mod's `OnStart` functions, unless it has been in this world before.
    pub(super) fn start(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        // Only the save can tell whether the mod is new to the game.
        if world.reserved_limit().is_some() {
            return Ok(());
        }
        let is_new = !self.started.borrow().contains(mod_.name());
        for hook in mod_.hooks.start.take() {
            if is_new {
                self.call_hook(world, mod_, &hook)?;
            }
            self.binder.scopes().subscriptions().end(&hook);
        }
        self.started.borrow_mut().insert(mod_.name().into());
        Ok(())
    }

    /// Runs a mod's `OnUnload` functions, the latest first, and gives their failures.
    pub(super) fn announce_unload(&self, world: &mut World, mod_: &Mod) -> Vec<Error> {
        let hooks = mod_.hooks.unload.borrow().clone();
        let scopes = self.binder.scopes();
        let run = |hook: &Rc<Subscription>| {
            let error = self.call_hook(world, mod_, hook).err()?;
            scopes.blame().callback_failed(scopes, world, error, author(mod_)).err()
        };
        hooks.iter().rev().filter_map(run).collect()
    }

    pub(super) fn call_hook(
        &self,
        world: &mut World,
        mod_: &Mod,
        hook: &Subscription,
    ) -> Result<()> {
        if !hook.is_live() || hook.is_suspended() {
            return Ok(());
        }
        let scopes = self.binder.scopes();
        scopes.vm().check(world)?;
        let account = scopes.accounts().of(&mod_.scope);
        let allowance = scopes.accounts().allowance();
        if allowance.is_spent(&account) {
            return Err(allowance.skipped(&account));
        }
        let _turn = allowance.begin_turn(&account);
        let push = |stack: ValueStack<'_>, _: &World| {
            stack.push_anchor(&*hook.callback().ok_or_else(unloaded)?)
        };
        let outcome = self.binder.converter().enter_uncounted(world, push, |_, _, ()| Ok(()));
        outcome.map_err(|error| scopes.blame().charge(scopes, error, author(mod_)))
    }
}

pub(super) fn author(mod_: &Mod) -> Author<'_> {
    Author { module: None, owner: Some(mod_.name()) }
}

/// Keeps the function that `Mod[name]` has been given as an argument.
fn new_hook(
    name: &str,
    position: usize,
    call: &Call<'_>,
    world: &World,
) -> Result<Rc<Subscription>> {
    let given = call.value(position)?;
    let Value::Function(function) = given else {
        let message = format!("Mod.{name}: expected a function, got {}", given.type_name());
        return Err(Error::new(ErrorKind::Conversion, message));
    };
    let hook = call.scopes().subscriptions().add(call.scopes(), world, None, &function)?;
    #[cfg(feature = "save")]
    hook.mark_as_mod_hook();
    Ok(hook)
}

fn add_migration(own: &Mod, call: &Call<'_>, world: &World) -> Result<()> {
    let text: String = call.argument(0, "Mod.Migrate: the version", world)?;
    let shown = &text[..text.floor_char_boundary(100)];
    let refuse =
        |problem| Error::new(ErrorKind::Invalid, format!("Mod.Migrate: {shown:?} {problem}"));
    let version =
        parse_version(shown).map_err(|_| refuse("is no version such as \"1.2.0\"".into()))?;
    if version > own.manifest.version {
        return Err(refuse(format!(
            "is later than the mod's own version, {}",
            own.manifest.version
        )));
    }
    let hook = new_hook("Migrate", 1, call, world)?;
    let mut hooks = own.hooks.migrate.borrow_mut();
    if hooks.len() == hooks.capacity() {
        hooks.retain(|(_, hook)| hook.is_live());
    }
    hooks.push((version, hook));
    Ok(())
}

fn add_hook(hooks: &HookList, name: &str, call: &Call<'_>, world: &World) -> Result<()> {
    let hook = new_hook(name, 0, call, world)?;
    let mut hooks = hooks.borrow_mut();
    if hooks.len() == hooks.capacity() {
        hooks.retain(|hook| hook.is_live());
    }
    hooks.push(hook);
    Ok(())
}

fn read(own: &Weak<Mod>, call: &Call<'_>, world: &World) -> Result<()> {
    let own = own.upgrade().ok_or_else(unloaded)?;
    let path: String = call.argument(0, "Mod.Read: the path", world)?;
    let is_odd = |step| matches!(step, "" | "." | "..");
    if path.split('/').any(is_odd) || path.contains(['\\', ':', '\0']) {
        let shown = &path[..path.floor_char_boundary(100)];
        let message =
            format!("Mod.Read: {shown:?} is not a path within the mod, such as \"data/names.txt\"");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    match source::read(&*own.package.source(), &path)? {
        None => call.give_value(Value::Nil),
        Some(bytes) if bytes.len() > MAX_FILE_SIZE => {
            let message = format!("Mod.Read: {path} is larger than {} MiB", MAX_FILE_SIZE >> 20);
            Err(Error::new(ErrorKind::Limit, message))
        }
        Some(bytes) => call.give(world, overlua_reflect::Value::Bytes(bytes)),
    }
}
