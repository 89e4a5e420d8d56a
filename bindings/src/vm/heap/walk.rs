//! A breadth-first walk over the Lua values that Lua's own collector would keep.
//!
//! Only growing the list of values can raise. No function here holds a Rust value that needs
//! dropping while it visits a value, so that error jumps over no destructor.

use std::any::Any;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use mlua::ffi::{self, lua_Integer, lua_State};
use overlua_reflect::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::trail::Trail;
use super::weights::kind_at;
use super::{CollectorPause, Sight, Start, Visitor};
use crate::vm::{AnchorIndex, Mark, Part, Stack, backend};

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;
/// The stack of a protected step: the list of values, the text `__mode`, and the current value.
const LIST: c_int = 1;
const MODE: c_int = 2;
pub(super) const CURRENT: c_int = 3;

/// A value, by its place in the list of one walk. Zero is none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(lua_Integer);

impl ValueId {
    pub(crate) fn position(self) -> usize {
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

/// One walk over the heap, which comes to each value once, however often it is run.
pub(crate) struct Walk<'a, P, V> {
    _pause: &'a CollectorPause,
    stack: Stack<'a, P>,
    /// The list of values and the text `__mode` stand just above this mark.
    mark: Mark<'a>,
    pub(super) seen: FxHashSet<usize>,
    /// How many values are listed.
    listed: lua_Integer,
    /// How many of them the walk has come to, and those that it is to come to again.
    reached: lua_Integer,
    again: Vec<ValueId>,
    current: ValueId,
    /// For each unseen key of tables with weak keys, the last of its entries in `ephemerons`.
    weak_keys: FxHashMap<usize, usize>,
    /// A table, and the entry before it for the same key.
    ephemerons: Vec<(ValueId, Option<usize>)>,
    visitor: V,
    /// The visitor's panic, until the protected step has returned.
    panic: Option<Box<dyn Any + Send>>,
    trail: Option<Trail>,
    pub(super) is_incomplete: bool,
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

/// By registry index, whether that place is one of `anchors`.
fn flags_by_index(anchors: &[AnchorIndex]) -> Vec<bool> {
    let indexes = || anchors.iter().filter_map(|anchor| usize::try_from(*anchor).ok());
    let mut flags = vec![false; indexes().max().map_or(0, |last| last + 1)];
    indexes().for_each(|index| flags[index] = true);
    flags
}

impl<'a, P: Part, V: Visitor<P>> Walk<'a, P, V> {
    /// Lists the roots: the globals, the running code, the metatables of basic types, and all of the
    /// registry but the anchors in `withheld`. The walk keeps two values on `stack` until it drops.
    pub(crate) fn start(
        pause: &'a CollectorPause,
        stack: Stack<'a, P>,
        withheld: &[AnchorIndex],
        visitor: V,
        wants_routes: bool,
    ) -> Result<Self> {
        let mark = stack.mark();
        stack.push_value(stack.vm().table()?)?;
        stack.push_bytes(b"__mode")?;
        let mut walk = Self {
            _pause: pause,
            stack,
            mark,
            seen: FxHashSet::default(),
            listed: 0,
            reached: 0,
            again: Vec::new(),
            current: ValueId(0),
            weak_keys: FxHashMap::default(),
            ephemerons: Vec::new(),
            visitor,
            panic: None,
            trail: wants_routes.then(Trail::default),
            is_incomplete: false,
        };
        let withheld = &flags_by_index(withheld);
        // SAFETY: the state is running a step, whose stack has the list and `__mode` and no more.
        walk.step(|walk, state| unsafe {
            walk.seen.extend(identity(state, LIST));
            walk.seen.extend(identity(state, REGISTRY));
            walk.visit_roots(state, withheld);
        })?;
        Ok(walk)
    }

    /// Takes `starts` as further roots, and walks until no listed value is left.
    pub(crate) fn run(&mut self, starts: &[Start]) -> Result<()> {
        // SAFETY: there is room, raw reads do not raise, and each scan starts with three values.
        let outcome = self.step(|walk, state| unsafe {
            for &(anchor, name) in starts {
                ffi::lua_rawgeti(state, REGISTRY, anchor.into());
                walk.visit(state, Via::Start(name));
            }
            while let Some(next) = walk.next_value() {
                walk.current = next;
                ffi::lua_rawgeti(state, LIST, walk.current.0);
                match walk.show(state) {
                    Some(true) => walk.scan(state),
                    Some(false) => {}
                    None => return,
                }
                ffi::lua_settop(state, MODE);
            }
        });
        if let Some(panic) = self.panic.take() {
            resume_unwind(panic);
        }
        outcome
    }

    /// Comes again to values that the visitor has not entered, and walks on from them.
    pub(crate) fn return_to(&mut self, values: Vec<ValueId>) -> Result<()> {
        assert!(values.iter().all(|value| value.0 <= self.listed), "a value of another walk");
        self.again = values;
        self.run(&[])
    }

    fn next_value(&mut self) -> Option<ValueId> {
        self.again.pop().or_else(|| {
            (self.reached < self.listed).then(|| {
                self.reached += 1;
                ValueId(self.reached)
            })
        })
    }

    pub(crate) fn visitor(&self) -> &V {
        &self.visitor
    }

    pub(crate) fn visitor_mut(&mut self) -> &mut V {
        &mut self.visitor
    }

    /// Whether some values could not be walked, as in a coroutine that is more than
    /// [`MOST_LEVELS`](super::MOST_LEVELS) calls deep.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    /// The way to a value from a root, or from the nearest holder that `name` knows, as in
    /// `Goblin#3.friends[2]`. It is empty unless the walk was started with routes.
    pub(crate) fn route(&self, value: ValueId, name: impl Fn(ValueId) -> Option<String>) -> String {
        self.trail.as_ref().map(|trail| trail.route(value, name)).unwrap_or_default()
    }

    /// Runs `work` in a protected call, whose stack has the list and `__mode`.
    fn step(&mut self, work: impl Fn(&mut Self, *mut lua_State) + Copy) -> Result<()> {
        let stack = self.stack;
        let base = self.mark.top();
        assert!(stack.top() >= base + MODE, "the walk's values have left the stack");
        stack.reserve(4)?;
        let _mark = stack.mark();
        let this = &raw mut *self;
        // SAFETY: there is room, and `self` is not used meanwhile. Only growing the list can raise,
        // when no value needs dropping, and `show` catches the visitor's panics.
        unsafe {
            ffi::lua_pushvalue(stack.state(), base + LIST);
            ffi::lua_pushvalue(stack.state(), base + MODE);
            stack.protect(2, |state| work(&mut *this, state))
        }
    }

    /// Shows the current value to the visitor. Returns whether to look into it, or `None` if the
    /// visitor has panicked.
    ///
    /// # Safety
    /// `state` is running a [`step`](Walk::step), with the current value on top.
    unsafe fn show(&mut self, state: *mut lua_State) -> Option<bool> {
        // SAFETY: the state is running the step's C function, which outlasts the visitor's call.
        let stack = unsafe { Stack::new(self.stack.part(), state) };
        // SAFETY: the current value is on the stack.
        let kind = unsafe { ffi::lua_type(state, CURRENT) };
        let mut enters = true;
        let shown = catch_unwind(AssertUnwindSafe(|| {
            match kind {
                _ if V::WEIGHS => {
                    // SAFETY: there is room, and the list keeps the value.
                    let kind = unsafe { kind_at(state, CURRENT) };
                    enters = self.visitor.enters(stack, CURRENT, self.current, kind);
                }
                ffi::LUA_TTABLE => self.visitor.table(stack, CURRENT, self.current),
                ffi::LUA_TUSERDATA => self.visitor.userdata(stack, CURRENT, self.current),
                _ => {}
            }
            assert!(stack.top() >= CURRENT, "a visitor has popped the walk's values");
        }));
        if let Err(panic) = shown {
            self.panic = Some(panic);
            self.is_incomplete = true;
            return None;
        }
        // SAFETY: this only drops what the visitor has pushed, and none of that is to-be-closed.
        unsafe { ffi::lua_settop(state, CURRENT) };
        Some(enters)
    }

    /// Lists Lua's own roots, except the places in the registry that `withheld` flags.
    ///
    /// # Safety
    /// `state` is running a [`step`](Walk::step), with only the list and `__mode` on its stack.
    unsafe fn visit_roots(&mut self, state: *mut lua_State, withheld: &[bool]) {
        // SAFETY: there is room, and the registry does not change during its traversal.
        unsafe {
            ffi::lua_pushglobaltable(state);
            self.visit(state, Via::Start("_G"));
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, REGISTRY) != 0 {
                let is_anchor = ffi::lua_isinteger(state, -2) != 0;
                let anchor = is_anchor.then(|| ffi::lua_tointeger(state, -2) as usize);
                match anchor.and_then(|anchor| withheld.get(anchor)) {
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
    /// `state` is running a [`step`](Walk::step), with the value on top and what `via` mentions.
    #[inline]
    pub(super) unsafe fn visit(&mut self, state: *mut lua_State, via: Via) {
        // SAFETY: the value is there, and the list is a table.
        unsafe {
            if !identity(state, -1).is_some_and(|identity| self.seen.insert(identity)) {
                self.weigh_text(state, -1);
                return ffi::lua_pop(state, 1);
            }
            if let Some(trail) = &mut self.trail {
                let from = (!matches!(via, Via::Start(_))).then_some(self.current);
                trail.add(from, describe(state, via));
            }
            self.listed += 1;
            self.tell(Sight::Listed);
            ffi::lua_rawseti(state, LIST, self.listed);
        }
    }

    /// Visits what the current value holds.
    ///
    /// # Safety
    /// `state` is running a [`step`](Walk::step), with the current value on top.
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
                _ => {}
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
    /// `state` is running a [`step`](Walk::step), and the current value is a table and is on top.
    unsafe fn scan_table(&mut self, state: *mut lua_State, (weak_keys, weak_values): (bool, bool)) {
        // SAFETY: there is room, and no key is added to the table during its traversal.
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, CURRENT) != 0 {
                self.weigh_entry(state);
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
    /// `state` is running a [`step`](Walk::step), with the current value on its stack.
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
/// `state` is running a [`step`](Walk::step), with a table on top.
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
/// `state` is running a [`step`](Walk::step), with the value on top and what `via` mentions.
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
