//! Running files as modules: `require`, `Class`, patches from text, and reloads.
#![forbid(unsafe_code)]

#[cfg(feature = "save")]
mod files;
mod globals;
mod library;
mod namespaces;
mod package;
mod reload;
mod texts;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashSet;

#[cfg(feature = "save")]
pub(crate) use files::{ChangedMembers, Files, Indexed, MemberKey};
pub(crate) use globals::define_globals;
pub(crate) use library::{LIBRARY_NAME, Library};
pub(crate) use namespaces::Namespaces;
pub(crate) use package::CONFINED_PATH;
#[cfg(feature = "watch")]
pub(crate) use reload::reload;
pub(crate) use reload::reload_named;

use self::package::Entries;
use self::texts::TextPatches;
use crate::binding::{Binder, Module, compile_linked, find_dynamic_members};
use crate::scope::{Origin, Scope, Started, Transaction, unloaded};
use crate::source;
use crate::vm::Part;

/// The modules of one world.
pub(crate) struct Loader {
    binder: Rc<Binder>,
    namespaces: Namespaces,
    library: Library,
    /// The files that are running, outermost first.
    running: RefCell<Vec<RunningFile>>,
    /// The batch that is being reloaded.
    reloading: RefCell<Option<Rc<[reload::Replacement]>>>,
    texts: TextPatches,
    files_run: Cell<u64>,
    #[cfg(feature = "save")]
    files: Files,
}

struct RunningFile {
    module: Rc<Module>,
    /// During a reload, the old table, which `Class` gives out again.
    old_table: Option<Table>,
}

/// Ends a file's run however it goes.
struct EndRun<'a>(&'a Loader);

impl Drop for EndRun<'_> {
    fn drop(&mut self) {
        let _ended = self.0.running.borrow_mut().pop();
    }
}

impl Loader {
    pub(crate) fn new(binder: &Rc<Binder>) -> Rc<Self> {
        Rc::new(Self {
            binder: binder.clone(),
            namespaces: Namespaces::default(),
            library: Library::default(),
            running: RefCell::default(),
            reloading: RefCell::default(),
            texts: TextPatches::default(),
            files_run: Cell::new(0),
            #[cfg(feature = "save")]
            files: Files::default(),
        })
    }

    pub(crate) fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    #[cfg(feature = "save")]
    pub(crate) fn files(&self) -> &Files {
        &self.files
    }

    /// The patches that were given as text, and are installed.
    pub(crate) fn text_patches(&self) -> Vec<Rc<Module>> {
        self.texts.live()
    }

    /// Every module that a file has made and that is in force, oldest first.
    pub(crate) fn loaded_modules(&self) -> Vec<Rc<Module>> {
        self.namespaces.in_force(self.binder.scopes().scripts())
    }

    /// The same, and after them the text patches that are in use.
    #[cfg(feature = "debug")]
    pub(crate) fn modules_and_patches(&self) -> Vec<Rc<Module>> {
        [self.loaded_modules(), self.texts.live()].concat()
    }

    /// The text of the patch with this chunk name.
    #[cfg(feature = "debug")]
    pub(crate) fn patch_text(&self, chunk: &[u8]) -> Option<String> {
        self.texts.text(self.binder.scopes().scripts().by_chunk(chunk)?.as_ref())
    }

    /// How many times a file has run to its end.
    #[cfg(feature = "watch")]
    pub(crate) fn files_run(&self) -> u64 {
        self.files_run.get()
    }

    pub(crate) fn clear(&self) {
        self.namespaces.clear();
        self.library.clear();
        self.texts.clear();
    }

    /// Whether no file is running, and none is due to.
    #[inline]
    fn is_idle(&self) -> bool {
        self.running.borrow().is_empty() && self.reloading.borrow().is_none()
    }

    /// A module of the host's that has loaded, if it can be had without running anything.
    #[inline]
    pub(crate) fn settled(&self, name: &str) -> Option<Rc<Module>> {
        self.namespaces
            .get(self.binder.scopes().host(), name)
            .filter(|module| self.is_idle() && !module.has_unknown_members())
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

    /// Like [`require`](Self::require). If `transaction` fails, so does the load.
    pub(crate) fn require_in(
        self: &Rc<Self>,
        transaction: &mut Transaction<'_>,
        world: &mut World,
        scope: &Rc<Scope>,
        name: &str,
    ) -> Result<Rc<Module>> {
        let module = self.require(world, scope, name)?;
        self.forget_on_failure(transaction, &module);
        find_dynamic_members(world, &module)?;
        Ok(module)
    }

    /// The inner error says that there is no such file. The outer one is any other failure.
    pub(crate) fn try_require(
        &self,
        world: &mut World,
        scope: &Rc<Scope>,
        name: &str,
    ) -> Result<Result<Rc<Module>>> {
        self.binder.vm().check(world)?;
        let (scope, name) = self.binder.scopes().resolve(scope, name)?;
        self.refuse_circle(&scope.qualify(name))?;
        if let Some(module) = self.namespaces.get(&scope, name) {
            return reload::reload_early(self, world, &module).map(|()| Ok(module));
        }
        let found = match source::find(scope.roots(), name) {
            Err(missing) if missing.kind() == ErrorKind::NotFound => return Ok(Err(missing)),
            found => found?,
        };
        let module = match self.namespaces.of_file(&scope, name, &found.path) {
            Some(module) => module,
            None => {
                let module = Module::new(&self.binder, &scope, name, &found.path);
                self.run_file(world, &module, &found.text, None)?;
                module
            }
        };
        self.namespaces.insert(&scope, name, module.clone());
        // Without memory for the entry the module has loaded all the same, and `require` tries again.
        _ = package::show(&module);
        Ok(Ok(module))
    }

    /// Forgets a module that a script has removed from `package.loaded`, so that its file runs again.
    fn forget_cleared(&self, scope: &Rc<Scope>, name: &str) -> Result<()> {
        let (scope, name) = self.binder.scopes().resolve(scope, name)?;
        let Some(module) = self.namespaces.get(&scope, name) else { return Ok(()) };
        if module.script().is_layer() {
            package::show(&module)?;
            let message = format!(
                "`{}` has been laid over objects, so removing it from `package.loaded` cannot run \
                 its file again; have the host reload it",
                module.name()
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.namespaces.remove(&module);
        Ok(())
    }

    fn refuse_circle(&self, name: &str) -> Result<()> {
        let running = self.running.borrow();
        let Some(start) = running.iter().position(|file| file.module.name() == name) else {
            return Ok(());
        };
        Err(circle(&Vec::from_iter(running[start..].iter().map(|file| file.module.clone()))))
    }

    /// A patch that is given as text. While it is installed, its name stands for that text. If
    /// `transaction` fails, so does the load.
    pub(crate) fn load_text_in(
        self: &Rc<Self>,
        transaction: &mut Transaction<'_>,
        world: &mut World,
        name: &str,
        text: &str,
    ) -> Result<Rc<Module>> {
        self.binder.vm().check(world)?;
        self.texts.sweep(&self.binder)?;
        match self.texts.get(name, text) {
            Some((module, true)) if module.is_live_text() => return Ok(module),
            Some((module, _)) if module.is_patch() => {
                let message =
                    format!("another patch named `{name}` is installed; restore it first");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            _ => {}
        }
        let module =
            Module::new(&self.binder, self.binder.scopes().host(), name, &format!("patch {name}"));
        self.run_file(
            world,
            &module,
            &source::decode(text.as_bytes(), module.script().path())?,
            None,
        )?;
        module.mark_as_text();
        self.texts.insert(name, &module, text);
        self.forget_on_failure(transaction, &module);
        Ok(module)
    }

    fn forget_on_failure(self: &Rc<Self>, transaction: &mut Transaction<'_>, module: &Rc<Module>) {
        if transaction.has_made(module.id()) {
            let (this, module, first) = (self.clone(), module.clone(), transaction.first_number());
            transaction.on_failure(move |world| {
                module.retire_text();
                this.forget_refused(world, &module, first);
                Ok(())
            });
        }
    }

    /// Forgets a module that could not be attached, and its parents, if their files have run since
    /// the number `first` and nothing else has them as layers. What those files started ends, and
    /// the next use reads them again.
    fn forget_refused(&self, world: &World, module: &Rc<Module>, first: u64) {
        let Some(layers) = world.hooks::<Layers>() else { return };
        let attached = layers.all_attachments(world, true);
        let mut used: Vec<_> = attached.iter().filter_map(|(_, a)| Module::of(&a.source)).collect();
        let is_refused = |other: &Rc<Module>| module.lineage().any(|link| link.id() == other.id());
        used.extend(self.loaded_modules().into_iter().filter(|other| !is_refused(other)));
        let used: FxHashSet<u64> = used.iter().flat_map(Module::lineage).map(|m| m.id()).collect();
        let subscriptions = self.binder.scopes().subscriptions();
        for link in module.lineage().filter(|link| link.id() > first && !used.contains(&link.id()))
        {
            self.namespaces.remove(&link);
            _ = package::hide(&link);
            subscriptions.end_since(first, |waiting| waiting.was(Started::WithScript(link.id())));
        }
    }

    /// Compiles `text` as a module's file with no rewrite, so a syntax error is about what was written.
    fn compile_as_written(&self, module: &Module, text: &[u8]) -> Result<Function> {
        let scope = module.script().scope().ok_or_else(unloaded)?;
        let compiled = scope.compile(self.binder.vm(), &module.script().chunk(), text);
        compiled.map_err(|error| error.in_layer(module.name()))
    }

    fn compile_file(&self, module: &Rc<Module>, text: &[u8]) -> Result<Function> {
        let scope = module.script().scope().ok_or_else(unloaded)?;
        let is_overridable = |name: &[u8]| {
            let mut functions =
                self.binder.registry().classes().flat_map(|class| class.functions());
            functions
                .any(|function| function.is_overridable() && function.name().as_bytes() == name)
        };
        // The rewrites take only valid text.
        let plain = self.compile_as_written(module, text)?;
        let kept = crate::vm::backend::keep_self_calls(text, is_overridable);
        let linked = compile_linked(&self.binder, module, &scope, kept.as_deref().unwrap_or(text));
        match linked.map_err(|error| error.in_layer(module.name()))? {
            Some(linked) => Ok(linked),
            None => kept.map_or(Ok(plain), |text| self.compile_as_written(module, &text)),
        }
    }

    /// Runs `text` as a module's file. If that fails, what the file has started ends.
    fn run_file(
        &self,
        world: &mut World,
        module: &Rc<Module>,
        text: &[u8],
        old_table: Option<Table>,
    ) -> Result<()> {
        let run = |world: &mut World| self.run_text(world, module, text, old_table);
        cfg_select! {
            feature = "save" => {
                let is_outermost = self.running.borrow().is_empty();
                self.files.record(&self.binder, world, module, is_outermost, run)
            }
            _ => run(world),
        }
    }

    fn run_text(
        &self,
        world: &mut World,
        module: &Rc<Module>,
        text: &[u8],
        old_table: Option<Table>,
    ) -> Result<()> {
        let scopes = self.binder.scopes();
        let file = self.compile_file(module, text)?;
        let scope = module.script().scope().ok_or_else(unloaded)?;
        let entries = Entries::of(&scope, module.name()).map(Entries::set_aside).transpose()?;
        scopes.scripts().claim_chunk(module.script());
        self.running.borrow_mut().push(RunningFile { module: module.clone(), old_table });
        let _guards = (EndRun(self), module.begin_run());
        Transaction::covering(scopes, Started::ByFile(module.id())).run(
            scopes,
            world,
            |world, _| {
                let run = || self.binder.converter().call(world, &file, module.name());
                let returned = scopes.subscriptions().within(Origin::File(module.id()), run);
                let mut returned = returned.map_err(|error| error.in_layer(module.name()))?;
                let value = match (returned.pop_front(), &entries) {
                    (None | Some(Value::Nil), Some(entries)) => entries.own_entry()?,
                    (value, _) => value,
                };
                module.finish_run(value.unwrap_or(Value::Nil), text)?;
                // A reload names them once it has merged the new tables into the old.
                #[cfg(feature = "save")]
                if self
                    .reloading
                    .borrow()
                    .as_ref()
                    .is_none_or(|batch| batch.iter().all(|it| it.module().id() != module.id()))
                {
                    self.files.name_members(&self.binder, module, false)?;
                }
                Ok(())
            },
        )?;
        self.files_run.set(self.files_run.get() + 1);
        Ok(())
    }
}

fn circle(modules: &[Rc<Module>]) -> Error {
    let names: Vec<&str> = modules.iter().chain(modules.first()).map(|m| m.name()).collect();
    let message = format!("modules need each other in a circle: {}", names.join(" -> "));
    Error::new(ErrorKind::Invalid, message)
}
