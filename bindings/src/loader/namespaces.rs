//! The modules that each scope has loaded, by name.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use crate::binding::{ByName, Module};
use crate::scope::{Scope, ScriptIndex};
use crate::source;

/// By the address of the scope.
#[derive(Default)]
pub(crate) struct Namespaces(RefCell<FxHashMap<usize, Namespace>>);

struct Namespace {
    /// Keeps the scope's address from being used again.
    _scope: Weak<Scope>,
    /// By their names within the scope. `a` and `a.init` can be one file, and then are one module.
    modules: ByName<Rc<Module>>,
}

fn key(scope: &Scope) -> usize {
    std::ptr::from_ref(scope).addr()
}

/// The names that may stand for the same file as `name`.
fn spellings(name: &str) -> [String; 3] {
    [name.to_owned(), format!("{name}.init"), name.trim_end_matches(".init").to_owned()]
}

impl Namespaces {
    #[inline]
    pub(super) fn get(&self, scope: &Scope, name: &str) -> Option<Rc<Module>> {
        self.0.borrow().get(&key(scope))?.modules.get(name).cloned()
    }

    /// The module that the file of `name`, at `path`, has made under another name.
    pub(super) fn of_file(&self, scope: &Scope, name: &str, path: &str) -> Option<Rc<Module>> {
        let path = scope.qualify(path);
        let mut known = spellings(name).into_iter().filter_map(|name| self.get(scope, &name));
        known.find(|module| module.script().path() == path)
    }

    pub(super) fn insert(&self, scope: &Rc<Scope>, name: &str, module: Rc<Module>) {
        let open = || Namespace { _scope: Rc::downgrade(scope), modules: ByName::default() };
        let mut all = self.0.borrow_mut();
        let replaced =
            all.entry(key(scope)).or_insert_with(open).modules.insert(name.into(), module);
        drop(all);
        drop(replaced);
    }

    /// Forgets a module, which the caller still holds.
    pub(super) fn remove(&self, module: &Rc<Module>) {
        if let Some(scope) = module.script().scope()
            && let Some(namespace) = self.0.borrow_mut().get_mut(&key(&scope))
        {
            namespace.modules.retain(|_, other| !Rc::ptr_eq(other, module));
        }
    }

    pub(crate) fn of_scope(&self, scope: &Scope) -> Vec<Rc<Module>> {
        let all = self.0.borrow();
        all.get(&key(scope)).iter().flat_map(|found| found.modules.values().cloned()).collect()
    }

    /// Forgets all of a scope's modules, and gives them.
    pub(crate) fn take_scope(&self, scope: &Scope) -> Vec<Rc<Module>> {
        let removed = self.0.borrow_mut().remove(&key(scope));
        removed.into_iter().flat_map(|found| found.modules.into_values()).collect()
    }

    /// The modules that their chunk names stand for, oldest first. While a mod is being replaced,
    /// those of its other version are left out.
    pub(super) fn in_force(&self, scripts: &ScriptIndex) -> Vec<Rc<Module>> {
        let is_in_force = |module: &&Rc<Module>| {
            let current = scripts.by_chunk(module.script().chunk().as_bytes());
            current.is_some_and(|script| script.id() == module.id())
        };
        let all = self.0.borrow();
        let modules = all.values().flat_map(|found| found.modules.values());
        let mut modules: Vec<_> = modules.filter(is_in_force).cloned().collect();
        modules.sort_by_key(|module| module.id());
        modules.dedup_by_key(|module| module.id());
        modules
    }

    /// The names that a module's scope knows it by.
    fn local_names(&self, scope: &Scope, module: &Module) -> Vec<String> {
        let own = module.name().strip_prefix(&scope.qualify("")).unwrap_or(module.name());
        let is_it = |name: &String| self.get(scope, name).is_some_and(|m| m.id() == module.id());
        spellings(own).into_iter().filter(is_it).collect()
    }

    /// Whether everyone else knows a module by this name.
    pub(super) fn is_named(&self, module: &Module, name: &str) -> bool {
        module.script().scope().is_some_and(|scope| {
            self.local_names(&scope, module).iter().any(|local| scope.qualify(local) == name)
        })
    }

    /// The text that a module's file has now.
    pub(crate) fn current_text(&self, module: &Module) -> Result<Vec<u8>> {
        let gone = || {
            let message = format!("the module `{}` has been unloaded", module.name());
            Error::new(ErrorKind::NotFound, message)
        };
        let scope = module.script().scope().ok_or_else(gone)?;
        let names = self.local_names(&scope, module);
        Ok(source::find(scope.roots(), names.first().ok_or_else(gone)?)?.text)
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }
}
