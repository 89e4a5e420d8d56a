//! `self.Super` and `self.Overridden`, which belong to the module that the caller is written in.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::Function;
use mlua::ffi::lua_State;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::{Binder, Module};
use crate::scope::unloaded;
use crate::vm::backend::IS_JIT;
use crate::vm::raw::{self, Held};
use crate::vm::{Anchor, ScriptFrame, Stack};

/// Finds the module that a calling function is written in.
#[derive(Default)]
pub(super) struct Callers {
    /// The modules' own functions by address, which is quicker to come by than a caller's file.
    by_address: RefCell<FxHashMap<usize, Caller>>,
    /// Every module, by the id of its script.
    modules: RefCell<FxHashMap<u64, Weak<Module>>>,
}

struct Caller {
    /// While this lasts, no other function has the address.
    function: Weak<Anchor>,
    module: Weak<Module>,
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

    /// Notes a member of a module, if it is written in that module's file.
    pub(super) fn add_function(
        &self,
        module: &Rc<Module>,
        function: &Function,
        anchor: &Rc<Anchor>,
    ) {
        let source = function.info().source;
        if source.as_deref().and_then(|chunk| chunk.strip_prefix('@'))
            != Some(module.script().path())
        {
            return;
        }
        let mut callers = self.by_address.borrow_mut();
        if callers.len() == callers.capacity() {
            callers.retain(|_, caller| caller.function.strong_count() > 0);
        }
        let caller = Caller { function: Rc::downgrade(anchor), module: Rc::downgrade(module) };
        callers.insert(function.to_pointer().addr(), caller);
    }

    /// The link of the module whose function has this address. It never panics.
    #[inline(always)]
    fn link(&self, address: usize, is_super: bool) -> Option<Held> {
        let callers = self.by_address.try_borrow().ok()?;
        let caller = callers.get(&address).filter(|caller| caller.function.strong_count() > 0)?;
        Some(caller.module.upgrade()?.links.get()?.get(is_super).held())
    }
}

/// Gives `self.Super` or `self.Overridden`.
///
/// # Safety
/// This is the last step of an object's `__index`, which has pushed at most one value.
#[inline(always)]
pub(crate) unsafe fn push_callers_link(
    state: *mut lua_State,
    binder: &Binder,
    is_super: bool,
) -> c_int {
    /// On LuaJIT, the `__index` of `compiled.lua` is in between.
    const LEVEL: c_int = 1 + IS_JIT as c_int;
    // SAFETY: a C function has room. The module was alive before the look-up, so it still keeps
    // its link.
    unsafe {
        match binder.callers.link(raw::caller::<LEVEL>(state), is_super) {
            Some(link) => link.push(state),
            None => {
                _ = binder.converter.crossing(state, |stack, _| {
                    push_by_file(binder, stack.of_vm(), is_super).map(|()| 1)
                })
            }
        }
    }
    1
}

#[inline(never)]
fn push_by_file(binder: &Binder, stack: Stack<'_>, is_super: bool) -> Result<()> {
    let scripts = binder.scopes().scripts();
    let module = scripts.calling(stack).and_then(|script| binder.callers.module(script.id()));
    let Some(links) = module.as_ref().and_then(|module| module.links.get()) else {
        let is_known = |frame: &mut ScriptFrame<'_>| Some(scripts.knows(frame.chunk));
        if module.is_none() && stack.find_frame(is_known) == Some(true) {
            return Err(unloaded());
        }
        let name = if is_super { "Super" } else { "Overridden" };
        let message =
            format!("`self.{name}` works only in a module's own file; elsewhere use `M.{name}`");
        return Err(Error::new(ErrorKind::Invalid, message));
    };
    stack.push_anchor(links.get(is_super))
}
