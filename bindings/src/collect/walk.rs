//! A breadth-first walk over the Lua values that Lua's own collector would keep.
//!
//! Only growing the list of values can raise. No function here holds a Rust value that needs
//! dropping while it visits a value, so that error jumps over no destructor.

use std::ffi::{CStr, c_char, c_int};

use mlua::ffi::{self, lua_Integer, lua_State};
use overlua_reflect::{Handle, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::trail::Trail;
use super::waiting::Start;
use crate::runtime::{Mark, Stack, backend};
use crate::views::HeldView;

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;
/// The stack of a protected step: the list of values, the text `__mode`, and the current value.
const LIST: c_int = 1;
const MODE: c_int = 2;
pub(super) const CURRENT: c_int = 3;

/// A value, by its place in the list. Zero is none.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Node(lua_Integer);

impl Node {
    pub(super) fn position(self) -> usize {
        self.0 as usize - 1
    }
}

/// How the current value holds another.
#[derive(Clone, Copy)]
pub(super) enum Via {
    /// Nothing holds it: a route starts there.
    Start(&'static str),
    /// The key is just below the value.
    Field,
    /// An upvalue or a local, with its name.
    Variable(*const c_char),
    Part(&'static str),
}

pub(super) struct Walk<'a> {
    stack: Stack<'a>,
    /// The list and `__mode` stand just above it.
    mark: Mark<'a>,
    seen: FxHashSet<usize>,
    /// How many values are listed.
    listed: lua_Integer,
    current: Node,
    /// By registry index, whether the anchor is no root.
    withheld: Vec<bool>,
    /// For each unseen key of tables with weak keys, the last of its entries in `ephemerons`.
    weak_keys: FxHashMap<usize, usize>,
    /// A table, and the entry before it for the same key.
    ephemerons: Vec<(Node, Option<usize>)>,
    found: Vec<(Handle, Node)>,
    views: Vec<(HeldView, Node)>,
    trail: Option<Trail>,
    pub(super) incomplete: bool,
}

/// Tells apart the values that can hold others. Strings cannot.
///
/// # Safety
/// The index is valid.
#[inline]
unsafe fn identity(state: *mut lua_State, index: c_int) -> Option<usize> {
    // SAFETY: the index is valid.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TTABLE | ffi::LUA_TFUNCTION | ffi::LUA_TTHREAD => {
                Some(ffi::lua_topointer(state, index).addr())
            }
            // The address of an empty userdata may also be that of the next allocation.
            ffi::LUA_TUSERDATA => Some(!ffi::lua_topointer(state, index).addr()),
            _ => None,
        }
    }
}

impl<'a> Walk<'a> {
    /// Lists Lua's roots, except the `withheld` anchors.
    pub(super) fn start(stack: Stack<'a>, withheld: &[lua_Integer], routes: bool) -> Result<Self> {
        let mark = stack.mark();
        stack.push_value(stack.runtime.table()?)?;
        stack.push_bytes(b"__mode")?;
        let mut walk = Self {
            stack,
            mark,
            seen: FxHashSet::default(),
            listed: 0,
            current: Node(0),
            withheld: vec![false; withheld.iter().max().map_or(0, |last| *last as usize + 1)],
            weak_keys: FxHashMap::default(),
            ephemerons: Vec::new(),
            found: Vec::new(),
            views: Vec::new(),
            trail: routes.then(Trail::default),
            incomplete: false,
        };
        withheld.iter().for_each(|anchor| walk.withheld[*anchor as usize] = true);
        // SAFETY: `step` gives the stack that `visit_roots` needs.
        walk.step(|walk, state| unsafe { walk.visit_roots(state) })?;
        Ok(walk)
    }

    /// Takes `starts` as further roots, and walks until no listed value is left.
    pub(super) fn run(&mut self, starts: &mut Vec<Start>) -> Result<()> {
        let listed = starts.as_slice();
        // SAFETY: there is room, raw reads do not raise, and each scan starts with three values.
        self.step(|walk, state| unsafe {
            for &(anchor, name) in listed {
                ffi::lua_rawgeti(state, REGISTRY, anchor);
                walk.visit(state, Via::Start(name));
            }
            while walk.current.0 < walk.listed {
                walk.current.0 += 1;
                ffi::lua_rawgeti(state, LIST, walk.current.0);
                walk.scan(state);
                ffi::lua_settop(state, MODE);
            }
        })?;
        starts.clear();
        Ok(())
    }

    /// An object that a walked value is or holds, and that value.
    pub(super) fn next_found(&mut self, world: &World) -> Option<(Handle, Node)> {
        for (view, node) in self.views.drain(..) {
            view.each_handle(world, |handle| self.found.push((handle, node)));
        }
        self.found.pop()
    }

    /// Whether some values could not be walked.
    pub(super) fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    pub(super) fn route(&self, node: Node, world: &World) -> String {
        self.trail.as_ref().map(|trail| trail.route(node, world)).unwrap_or_default()
    }

    /// Runs `work` in a protected call, whose stack has the list and `__mode`.
    fn step(&mut self, work: impl Fn(&mut Self, *mut lua_State) + Copy) -> Result<()> {
        let (stack, base) = (self.stack, self.mark.top);
        stack.reserve(4)?;
        let (_mark, this) = (stack.mark(), &raw mut *self);
        // SAFETY: there is room, `self` is not used meanwhile, and see the top of this file.
        unsafe {
            ffi::lua_pushvalue(stack.state(), base + LIST);
            ffi::lua_pushvalue(stack.state(), base + MODE);
            stack.protect(2, |state| work(&mut *this, state))
        }
    }

    /// # Safety
    /// `state` is that of a step.
    unsafe fn visit_roots(&mut self, state: *mut lua_State) {
        // SAFETY: there is room, and the registry does not change during its traversal.
        unsafe {
            self.seen.extend(identity(state, LIST));
            self.seen.extend(identity(state, REGISTRY));
            ffi::lua_pushglobaltable(state);
            self.visit(state, Via::Start("_G"));
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, REGISTRY) != 0 {
                let is_anchor = ffi::lua_isinteger(state, -2) != 0;
                let anchor = is_anchor.then(|| ffi::lua_tointeger(state, -2) as usize);
                match anchor.and_then(|anchor| self.withheld.get(anchor)) {
                    Some(true) => ffi::lua_pop(state, 1),
                    _ => self.visit(state, Via::Start("the host's value")),
                }
                ffi::lua_pushvalue(state, -1);
                self.visit(state, Via::Start("the host's key"));
            }
            ffi::lua_pushthread(state);
            self.visit(state, Via::Start("the running code"));
            ffi::lua_pushnil(state);
            ffi::lua_pushboolean(state, 0);
            ffi::lua_pushnumber(state, 0.0);
            ffi::lua_pushlightuserdata(state, std::ptr::null_mut());
            for index in (MODE..=ffi::lua_gettop(state)).chain([REGISTRY]) {
                if ffi::lua_getmetatable(state, index) != 0 {
                    self.visit(state, Via::Start("a shared metatable"));
                }
            }
        }
    }

    /// Pops a value, and lists it if it is new.
    ///
    /// # Safety
    /// `state` is that of a step, with the value on top and what `via` mentions.
    #[inline]
    pub(super) unsafe fn visit(&mut self, state: *mut lua_State, via: Via) {
        // SAFETY: the value is there, and the list is a table.
        unsafe {
            if !identity(state, -1).is_some_and(|identity| self.seen.insert(identity)) {
                return ffi::lua_pop(state, 1);
            }
            if let Some(trail) = &mut self.trail {
                let from = (!matches!(via, Via::Start(_))).then_some(self.current);
                trail.add(from, describe(state, via));
            }
            self.listed += 1;
            ffi::lua_rawseti(state, LIST, self.listed);
        }
    }

    /// Visits what the current value holds.
    ///
    /// # Safety
    /// `state` is that of a step, with the current value on top.
    unsafe fn scan(&mut self, state: *mut lua_State) {
        // SAFETY: there is room, and each read matches the value's type.
        unsafe {
            let mut weak = (false, false);
            if ffi::lua_getmetatable(state, CURRENT) != 0 {
                weak = weakness(state);
                self.visit(state, Via::Part(" (metatable)"));
            }
            match ffi::lua_type(state, CURRENT) {
                ffi::LUA_TTABLE => self.scan_table(state, weak),
                ffi::LUA_TFUNCTION => {
                    for upvalue in 1.. {
                        let name = ffi::lua_getupvalue(state, CURRENT, upvalue);
                        if name.is_null() {
                            break;
                        }
                        self.visit(state, Via::Variable(name));
                    }
                }
                ffi::LUA_TTHREAD => self.scan_thread(state),
                _ => {
                    let view = Stack::new(self.stack.runtime, state).held_view(CURRENT);
                    self.views.extend(view.map(|view| (view, self.current)));
                }
            }
            let mut position = 1;
            while backend::push_attached(state, CURRENT, position) {
                self.visit(state, Via::Part(""));
                position += 1;
            }
            if !self.weak_keys.is_empty() {
                self.visit_as_weak_key(state);
            }
        }
    }

    /// # Safety
    /// As for [`scan`](Self::scan), and the current value is a table.
    unsafe fn scan_table(&mut self, state: *mut lua_State, (weak_keys, weak_values): (bool, bool)) {
        // SAFETY: there is room, and no key is added to the table during its traversal.
        unsafe {
            if let Some(object) = Stack::new(self.stack.runtime, state).handle_at(CURRENT) {
                self.found.push((object, self.current));
                self.trail.iter_mut().for_each(|trail| trail.name(self.current, object));
            }
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, CURRENT) != 0 {
                // A C function may be one that is never collected.
                let key = identity(state, -2);
                let waits = |key: &usize| {
                    weak_keys && !self.seen.contains(key) && ffi::lua_iscfunction(state, -2) == 0
                };
                match key.filter(waits) {
                    _ if weak_values => ffi::lua_pop(state, 1),
                    None => self.visit(state, Via::Field),
                    Some(key) => {
                        let before = self.weak_keys.insert(key, self.ephemerons.len());
                        self.ephemerons.push((self.current, before));
                        ffi::lua_pop(state, 1);
                    }
                }
                if key.is_some() && !weak_keys {
                    ffi::lua_pushvalue(state, -1);
                    self.visit(state, Via::Part(" (key)"));
                }
            }
        }
    }

    /// Visits the values that tables with weak keys have for the current value.
    ///
    /// # Safety
    /// As for [`scan`](Self::scan), with any values above the current one.
    unsafe fn visit_as_weak_key(&mut self, state: *mut lua_State) {
        // SAFETY: there is room, and each entry names a listed table.
        unsafe {
            let mut next = identity(state, CURRENT).and_then(|key| self.weak_keys.remove(&key));
            while let Some((table, before)) = next.map(|entry| self.ephemerons[entry]) {
                ffi::lua_rawgeti(state, LIST, table.0);
                ffi::lua_pushvalue(state, CURRENT);
                ffi::lua_rawget(state, -2);
                self.visit(state, Via::Part(" (as a weak key)"));
                ffi::lua_pop(state, 1);
                next = before;
            }
        }
    }
}

/// Whether the metatable on top makes keys weak, and values.
///
/// # Safety
/// `state` is that of a step, with a table on top.
unsafe fn weakness(state: *mut lua_State) -> (bool, bool) {
    // SAFETY: there is room, a raw read does not raise, and only a string is read as one.
    unsafe {
        ffi::lua_pushvalue(state, MODE);
        let mode = match ffi::lua_rawget(state, -2) {
            ffi::LUA_TSTRING => CStr::from_ptr(ffi::lua_tostring(state, -1)).to_bytes(),
            _ => b"",
        };
        let weak = (mode.contains(&b'k'), mode.contains(&b'v'));
        ffi::lua_pop(state, 1);
        weak
    }
}

/// One step of a route.
///
/// # Safety
/// As for [`Walk::visit`].
#[cold]
unsafe fn describe(state: *mut lua_State, via: Via) -> String {
    // SAFETY: a name is a C string, and each read of the key matches its type.
    unsafe {
        match via {
            Via::Start(text) | Via::Part(text) => text.into(),
            Via::Variable(name) => {
                format!(" (variable {})", CStr::from_ptr(name).to_string_lossy())
            }
            Via::Field => match ffi::lua_type(state, -2) {
                ffi::LUA_TSTRING => {
                    format!(
                        ".{:.40}",
                        CStr::from_ptr(ffi::lua_tostring(state, -2)).to_string_lossy()
                    )
                }
                ffi::LUA_TNUMBER => format!("[{}]", ffi::lua_tonumber(state, -2)),
                _ => "[?]".into(),
            },
        }
    }
}
