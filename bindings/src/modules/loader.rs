//! Running files: `require` and `Class`.

use std::rc::Rc;

use mlua::chunk::ChunkMode;
use mlua::{Function, Value};
use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashSet;

use super::{Module, Scope};
use crate::runtime::{Call, OrError, Origin, Runtime};
use crate::sandbox::compile_traceable;
use crate::source;

/// Ends a file's run however it goes, and takes back what a failed one has started.
struct Running<'a> {
    runtime: &'a Runtime,
    module: &'a Module,
    first: u64,
    succeeded: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ended = self.runtime.modules.loading.borrow_mut().pop();
        if !self.succeeded {
            let origin = Origin::File(self.module.id);
            self.runtime.end_subscriptions_since(self.first, |waiting| waiting.origin == origin);
        }
    }
}

impl Runtime {
    /// Defines `require` and `Class` in a scope's globals.
    pub(crate) fn install_loader(&self, scope: &Rc<Scope>) -> Result<()> {
        let fallback = scope.globals.raw_get::<Option<Function>>("require").ok().flatten();
        let weak = Rc::downgrade(scope);
        self.define(&scope.globals, "require", move |call, world| {
            let name: String = call.argument(0, "require: the module", world)?;
            let scope = weak.upgrade().ok_or_else(unloaded)?;
            let missing = match call.runtime.try_require(world, &scope, &name)? {
                Ok(module) => {
                    let value = call.runtime.import(&module.scope, &scope, module.value()?)?;
                    return call.give_value(value);
                }
                Err(missing) => missing,
            };
            // Lua's own `require` knows the standard libraries, and what a host has added.
            let found =
                fallback.as_ref().map(|require| call.runtime.call(world, require, name.as_str()));
            match found {
                Some(Ok(mut values)) => call.give_value(values.pop_front().unwrap_or(Value::Nil)),
                Some(Err(error))
                    if !error.message().contains(&format!("module '{name}' not found")) =>
                {
                    Err(error)
                }
                _ => Err(missing),
            }
        })?;
        self.define(&scope.globals, "Class", class)
    }

    /// The module with this name, whose file runs the first time.
    pub(crate) fn require(
        &self,
        world: &mut World,
        scope: &Rc<Scope>,
        name: &str,
    ) -> Result<Rc<Module>> {
        self.try_require(world, scope, name)?
    }

    /// The inner error says that there is no such file. The outer one is any other failure.
    pub(crate) fn try_require(
        &self,
        world: &mut World,
        scope: &Rc<Scope>,
        name: &str,
    ) -> Result<Result<Rc<Module>>> {
        self.check(world)?;
        let (scope, name) = self.resolve_module(scope, name)?;
        let scope = &scope;
        self.refuse_circle(scope, name)?;
        let known = scope.modules.borrow().get(name).cloned();
        if let Some(module) = known {
            return self.reload_early(world, &module).map(|()| Ok(module));
        }
        let found = match source::find(&scope.roots, name) {
            Err(missing) if missing.kind() == ErrorKind::NotFound => return Ok(Err(missing)),
            found => found?,
        };
        // `a.init` and `a` can be one file, and a file is one module.
        let chunk = format!("@{}", scope.qualify(&found.path));
        let same_file = self
            .modules
            .by_chunk(chunk.as_bytes())
            .filter(|other| other.scope.as_ptr() == Rc::as_ptr(scope));
        let module = match same_file
            .filter(|other| scope.modules.borrow().values().any(|m| Rc::ptr_eq(m, other)))
        {
            Some(module) => module,
            None => {
                let module = Module::new(self, scope, name, &found.path);
                self.run_file(world, &module, &found.text)?;
                module
            }
        };
        scope.modules.borrow_mut().insert(name.to_owned(), module.clone());
        Ok(Ok(module))
    }

    fn refuse_circle(&self, scope: &Scope, name: &str) -> Result<()> {
        let loading = self.modules.loading.borrow();
        match loading.iter().position(|module| module.name == scope.qualify(name)) {
            Some(start) => Err(circle(&loading[start..])),
            None => Ok(()),
        }
    }

    /// A patch that is given as text. While it is installed, its name stands for that text.
    pub(crate) fn load_text(
        &self,
        world: &mut World,
        name: &str,
        text: &str,
    ) -> Result<Rc<Module>> {
        self.check(world)?;
        match self.modules.texts.borrow().get(name) {
            Some((module, known)) if known == text && !text.is_empty() => return Ok(module.clone()),
            Some((module, _)) if module.patches.get() > 0 => {
                let message =
                    format!("another patch named `{name}` is installed; restore it first");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            _ => {}
        }
        let module = Module::new(self, &self.modules.host, name, &format!("patch {name}"));
        self.run_file(world, &module, &source::decode(text.as_bytes(), &module.path)?)?;
        let _old = self
            .modules
            .texts
            .borrow_mut()
            .insert(name.to_owned(), (module.clone(), text.to_owned()));
        Ok(module)
    }

    /// Ends what a patch from text has started, once it is on no class or object. The module stays for the
    /// calls that are still running, until its name is used again.
    pub(crate) fn retire_text(&self, module: &Module) {
        let mut texts = self.modules.texts.borrow_mut();
        if let Some((_, text)) =
            texts.get_mut(&module.name).filter(|(known, _)| known.id == module.id)
        {
            text.clear();
            drop(texts);
            let file = Origin::File(module.id);
            self.end_subscriptions(|waiting| {
                waiting.module == Some(module.id) || waiting.origin == file
            });
        }
    }

    /// Forgets a module that could not be attached, and its parents, if their files have run since
    /// the number `first` and nothing else has them as layers. What those files started ends, and
    /// the next use reads them again.
    #[cold]
    pub(crate) fn forget_refused(&self, world: &World, module: &Rc<Module>, first: u64) {
        let Some(layers) = world.hooks::<Layers>().filter(|_| module.id > first) else { return };
        let attached = layers.all_attachments(world, true);
        let mut used: Vec<_> = attached.iter().filter_map(|(_, a)| Module::of(&a.unit)).collect();
        let is_refused = |other: &Rc<Module>| module.lineage().any(|link| link.id == other.id);
        used.extend(self.loaded_modules().into_iter().filter(|other| !is_refused(other)));
        let used: FxHashSet<u64> = used.iter().flat_map(Module::lineage).map(|m| m.id).collect();
        for link in module.lineage().filter(|link| link.id > first && !used.contains(&link.id)) {
            if let Some(scope) = link.scope.upgrade() {
                scope.modules.borrow_mut().retain(|_, other| other.id != link.id);
            }
            self.end_subscriptions_since(first, |waiting| {
                waiting.module == Some(link.id) || waiting.origin == Origin::File(link.id)
            });
        }
    }

    /// Compiles text for a scope. `chunk` starts with `@` or `=`.
    pub(crate) fn compile(&self, scope: &Scope, chunk: &str, text: &str) -> Result<Function> {
        let lua = self.lua();
        if scope.name.is_some() {
            let globals = scope.globals.clone();
            return compile_traceable(&lua, chunk, text.as_bytes(), globals).or_error();
        }
        let chunk = lua.load(text).set_name(chunk).set_mode(ChunkMode::Text);
        chunk.set_environment(scope.globals.clone()).into_function().or_error()
    }

    pub(super) fn compile_file(&self, module: &Module, text: &str) -> Result<Function> {
        let scope = module.scope.upgrade().ok_or_else(unloaded)?;
        self.compile(&scope, &format!("@{}", module.path), text)
            .map_err(|error| error.in_layer(&module.name))
    }

    pub(super) fn run_file(
        &self,
        world: &mut World,
        module: &Rc<Module>,
        text: &str,
    ) -> Result<()> {
        let (file, chunk) = (self.compile_file(module, text)?, format!("@{}", module.path));
        self.modules.by_chunk.borrow_mut().insert(chunk.as_bytes().into(), Rc::downgrade(module));
        self.modules.loading.borrow_mut().push(module.clone());
        let mut running =
            Running { runtime: self, module, first: self.next_number(), succeeded: false };
        let run = || self.call(world, &file, module.name.as_str());
        let returned = self.subscriptions.within(Origin::File(module.id), run);
        let returned = returned.map_err(|error| error.in_layer(&module.name))?.pop_front();
        match (module.value()?, returned.unwrap_or(Value::Nil)) {
            (Value::Nil, Value::Nil) => _ = module.value.replace(Some(self.anchor(true)?.into())),
            (Value::Nil, value) => _ = module.value.replace(Some(self.anchor(value)?.into())),
            (made, value) if made == value => {}
            _ => {
                let message =
                    format!("{} must end by returning the table from `Class()`", module.path);
                return Err(Error::new(ErrorKind::Invalid, message).in_layer(&module.name));
            }
        }
        module.read_functions(self)?;
        module.text.replace(text.into());
        self.modules.files_run.set(self.modules.files_run.get() + 1);
        module.has_run.set(true);
        running.succeeded = true;
        Ok(())
    }
}

fn circle(modules: &[Rc<Module>]) -> Error {
    let names: Vec<&str> = modules.iter().chain(modules.first()).map(|m| m.name.as_str()).collect();
    let message = format!("modules need each other in a circle: {}", names.join(" -> "));
    Error::new(ErrorKind::Invalid, message)
}

pub(super) fn unloaded() -> Error {
    Error::new(ErrorKind::Invalid, "this code has been unloaded")
}

/// The global `Class`.
fn class(call: &Call<'_>, world: &mut World) -> Result<()> {
    let runtime = call.runtime;
    let parent: Option<String> = call.argument(0, "Class: the name of the parent module", world)?;
    let invalid = |message: &str| Error::new(ErrorKind::Invalid, message);
    let running = runtime.modules.loading.borrow().last().cloned();
    let module = running
        .ok_or_else(|| invalid("`Class()` starts a module, so it belongs in a module's file"))?;
    if module.value.borrow().is_some() {
        return Err(invalid("a file has one `Class()`; give the second module a file of its own"));
    }
    let scope = module.scope.upgrade().ok_or_else(unloaded)?;
    if runtime.calling_scope().name.as_ref().is_some_and(|caller| !runtime.trusts(&scope, caller)) {
        return Err(invalid("`Class()` starts a module, so it belongs in that module's own file"));
    }
    let parent = parent.map(|name| runtime.require(world, &scope, &name)).transpose()?;
    if let Some(parent) = &parent {
        let above: Vec<_> = parent.lineage().take_while(|link| link.id != module.id).collect();
        if above.len() < parent.lineage().count() {
            return Err(circle(&[vec![module], above].concat()));
        }
        parent.equip(runtime)?;
    }
    module.parent.replace(parent);
    let table = module.heir.take().map_or_else(|| runtime.table(), Ok)?;
    table.clear().and_then(|()| table.set_metatable(None)).or_error()?;
    module.value.replace(Some(runtime.anchor(&table)?.into()));
    module.equip(runtime)?;
    call.give_value(table)
}
