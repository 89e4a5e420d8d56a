//! `package.loaded` and `package.preload`.
//!
//! The loader keeps its modules in [`Namespaces`](super::Namespaces), and shows them in the scope's
//! `package.loaded`. It remembers what it has put there, and what both tables had before any script
//! ran. So any other entry is a script's wish, and wins over the files.

use mlua::{Table, Value};
use overlua_reflect::Result;

use crate::binding::Module;
use crate::scope::{Package, Scope};
use crate::vm::{OrError, Vm};

/// The `package.path` of a confined scope, which says where its modules are looked for.
pub(crate) const CONFINED_PATH: &str = "?.lua;?/init.lua";

/// Takes note of the `package` in a scope's globals. A state without one gets tables of no use.
pub(super) fn open(vm: &Vm, scope: &Scope) -> Result<()> {
    let package: Value = scope.globals().raw_get("package").or_error()?;
    let with_copy = |name: &str| {
        let field = package.as_table().map(|package| package.raw_get::<Value>(name));
        let table = match field.transpose().or_error()? {
            Some(Value::Table(table)) => table,
            _ => vm.table()?,
        };
        let copy = vm.table()?;
        table.for_each(|key: Value, value: Value| copy.raw_set(key, value)).or_error()?;
        Result::Ok((table, copy))
    };
    let (loaded, known) = with_copy("loaded")?;
    let (preload, first_preload) = with_copy("preload")?;
    scope.set_package(Package { loaded, known, preload, first_preload });
    Ok(())
}

/// Whether a confined scope has changed its `package.path`, which nothing searches.
pub(super) fn has_ignored_path(scope: &Scope) -> bool {
    let path = scope.globals().raw_get::<Table>("package").and_then(|table| table.raw_get("path"));
    scope.confinement().is_some() && path.is_ok_and(|path: String| path != CONFINED_PATH)
}

/// The keys under which scripts may know one module in a scope's `package`.
pub(super) struct Entries<'a> {
    package: &'a Package,
    keys: Vec<String>,
}

/// What `package.loaded` had for a module before its file began. It is put back when this drops.
pub(super) struct SetAside<'a> {
    entries: Entries<'a>,
    /// For each key, the entries of `loaded` and `known`.
    values: Vec<(Value, Value)>,
}

fn is_true(value: &Value) -> bool {
    !matches!(value, Value::Nil | Value::Boolean(false))
}

fn get(table: &Table, key: &str) -> Result<Value> {
    table.raw_get(key).or_error()
}

/// Whether two values are the same, without asking any `__eq`.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other
        || matches!((one, other), (Value::Number(a), Value::Number(b)) if a.is_nan() && b.is_nan())
}

impl<'a> Entries<'a> {
    /// The entries for `name`, with and without the scope's own name in front.
    pub(super) fn of(scope: &'a Scope, name: &str) -> Option<Self> {
        let own = scope.name().map_or("host", |own| own);
        let local = match name.split_once(':') {
            Some((owner, local)) if owner == own => Some(local),
            Some(_) => None,
            None => Some(name),
        };
        let mut keys = match local {
            Some(local) => vec![local.to_owned(), scope.qualify(local)],
            None => vec![name.to_owned()],
        };
        keys.dedup();
        Some(Self { package: scope.package()?, keys })
    }

    /// Adds the spelling that a script has used.
    pub(super) fn spelled(mut self, name: &str) -> Self {
        if self.keys.iter().all(|key| key != name) {
            self.keys.insert(0, name.to_owned());
        }
        self
    }

    fn find(&self, table: &Table, unless_in: Option<&Table>) -> Result<Option<Value>> {
        for key in &self.keys {
            let value = get(table, key)?;
            let known = unless_in.map(|known| get(known, key)).transpose()?;
            if is_true(&value) && !known.is_some_and(|known| is_same(&known, &value)) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// What a script has put into `package.loaded`.
    pub(super) fn given(&self) -> Result<Option<Value>> {
        self.find(&self.package.loaded, Some(&self.package.known))
    }

    /// What `package.loaded` has, whoever has put it there.
    pub(super) fn loaded(&self) -> Result<Option<Value>> {
        self.find(&self.package.loaded, None)
    }

    /// The loader that a script has put into `package.preload`, unless the module has loaded.
    pub(super) fn preload(&self) -> Result<Option<Value>> {
        let loader = self.find(&self.package.preload, Some(&self.package.first_preload))?;
        Ok(if loader.is_some() && self.loaded()?.is_none() { loader } else { None })
    }

    /// Keeps what a loader from `package.preload` has given, under the loader's own key alone. A
    /// script that removes that entry would not know of any other.
    pub(super) fn keep(&self, value: &Value) -> Result<()> {
        let mut own = &self.keys[0];
        for key in self.keys.iter().rev() {
            if is_true(&get(&self.package.preload, key)?) {
                own = key;
            }
        }
        self.package.known.raw_set(own.as_str(), Value::Nil).or_error()?;
        self.package.loaded.raw_set(own.as_str(), value).or_error()
    }

    /// Whether a script has removed the module from `package.loaded`.
    pub(super) fn is_cleared(&self) -> Result<bool> {
        for key in &self.keys {
            if is_true(&get(&self.package.known, key)?)
                && !is_true(&get(&self.package.loaded, key)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Shows a module's value, where a script has not set or removed the entry.
    pub(super) fn show(&self, value: &Value) -> Result<()> {
        let Package { loaded, known, .. } = self.package;
        for key in self.keys.iter().map(String::as_str) {
            let before = get(known, key)?;
            if !is_same(&before, value) && is_same(&get(loaded, key)?, &before) {
                // If the second write fails, `require` still gives this value.
                loaded.raw_set(key, value).and_then(|()| known.raw_set(key, value)).or_error()?;
            }
        }
        Ok(())
    }

    /// Removes the entries.
    pub(super) fn clear(&self) -> Result<()> {
        for key in self.keys.iter().map(String::as_str) {
            self.package.known.raw_set(key, Value::Nil).or_error()?;
            self.package.loaded.raw_set(key, Value::Nil).or_error()?;
        }
        Ok(())
    }

    /// Empties the entries while the module's file runs, so that one which the file sets shows.
    pub(super) fn set_aside(self) -> Result<SetAside<'a>> {
        let Package { loaded, known, .. } = self.package;
        let values = self.keys.iter().map(|key| Ok((get(loaded, key)?, get(known, key)?)));
        let aside = SetAside { values: values.collect::<Result<_>>()?, entries: self };
        aside.entries.clear().map(|()| aside)
    }
}

impl SetAside<'_> {
    /// What the running file has put into `package.loaded` for itself.
    pub(super) fn own_entry(&self) -> Result<Option<Value>> {
        self.entries.loaded()
    }
}

impl Drop for SetAside<'_> {
    fn drop(&mut self) {
        for (key, (loaded, known)) in self.entries.keys.iter().zip(&self.values) {
            let restored = self.entries.package.loaded.raw_set(key.as_str(), loaded);
            _ = restored.and_then(|()| self.entries.package.known.raw_set(key.as_str(), known));
        }
    }
}

/// Shows the value that a module has now in its scope's `package.loaded`.
pub(super) fn show(module: &Module) -> Result<()> {
    with_entries(module, |entries| entries.show(&module.value()?))
}

/// Takes a module that the loader has forgotten out of its scope's `package.loaded`.
pub(super) fn hide(module: &Module) -> Result<()> {
    with_entries(module, |entries| entries.show(&Value::Nil))
}

fn with_entries(module: &Module, work: impl FnOnce(Entries<'_>) -> Result<()>) -> Result<()> {
    let scope = module.script().scope();
    scope.as_deref().and_then(|scope| Entries::of(scope, module.name())).map_or(Ok(()), work)
}
