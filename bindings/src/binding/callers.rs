//! `self.Super` and `self.Overridden`, which belong to the module that the caller is written in.
//!
//! A plain call through either does not come this way: see `imports.rs`.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::ffi::lua_State;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::{Binder, Module};
use crate::scope::unloaded;
use crate::vm::{ScriptFrame, Stack};

/// Finds the module that a calling function is written in.
#[derive(Default)]
pub(super) struct Callers {
    /// Every module, by the id of its script.
    modules: RefCell<FxHashMap<u64, Weak<Module>>>,
}

impl Callers {
    pub(super) fn add_module(&self, module: &Rc<Module>) {
        let mut modules = self.modules.borrow_mut();
        if modules.len() == modules.capacity() {
            modules.retain(|_, module| module.strong_count() > 0);
        }
        modules.insert(module.id(), Rc::downgrade(module));
    }

    pub(super) fn modules(&self) -> Vec<Rc<Module>> {
        let mut all: Vec<_> = self.modules.borrow().values().filter_map(Weak::upgrade).collect();
        all.sort_by_key(|module| module.id());
        all
    }

    /// The module whose script has this id.
    pub(super) fn module(&self, id: u64) -> Option<Rc<Module>> {
        self.modules.borrow().get(&id)?.upgrade()
    }
}

/// Gives `self.Super` or `self.Overridden`.
///
/// # Safety
/// This is the last step of an object's `__index`, which has pushed at most one value.
#[inline(never)]
pub(crate) unsafe fn push_callers_link(
    state: *mut lua_State,
    binder: &Binder,
    is_super: bool,
) -> c_int {
    // SAFETY: Lua has called the `__index`, which holds nothing to drop.
    unsafe {
        binder
            .converter
            .crossing(state, |stack, _| push_by_file(binder, stack.of_vm(), is_super).map(|()| 1))
    }
}

fn push_by_file(binder: &Binder, stack: Stack<'_>, is_super: bool) -> Result<()> {
    let scripts = binder.scopes().scripts();
    let module = scripts.calling(stack).and_then(|script| binder.callers.module(script.id()));
    let Some(links) = module.as_ref().and_then(|module| module.links.get()) else {
        let is_known = |frame: &mut ScriptFrame<'_>| Some(scripts.knows(frame.chunk));
        if module.is_none() && stack.find_frame(is_known) == Some(true) {
            return Err(unloaded());
        }
        return Err(outside_module(if is_super { "Super" } else { "Overridden" }));
    };
    stack.push_anchor(links.get(is_super))
}

/// The error for `self.Super` or `self.Overridden` in a file that is no module with links.
pub(super) fn outside_module(name: &str) -> Error {
    let message =
        format!("`self.{name}` works only in a module's own file; elsewhere use `M.{name}`");
    Error::new(ErrorKind::Invalid, message)
}
