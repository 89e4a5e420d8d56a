//! The raw operations on Lua's own structures, as 5.4 and 5.5 lay them out on 64-bit targets.
//!
//! Each does what its namesake in `portable` does. They store values only in free stack slots,
//! which need no barrier for the collector. [`fits`] compares the layout with the Lua
//! that is linked before any script runs.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use mlua::ffi::{self, lua_State};

use super::{Found, Peek, portable};

/// The start of a `lua_State`.
#[repr(C)]
struct Thread {
    header: [usize; 2],
    top: *mut Slot,
    global: *mut c_void,
    call: *const CallInfo,
}

/// The start of a `CallInfo`.
#[repr(C)]
struct CallInfo {
    /// The running function. Its arguments follow it.
    function: *mut Slot,
    /// The end of the room that it has.
    limit: *mut Slot,
}

/// A `TValue`. Lua keeps other things in its padding, so it is never written whole.
#[repr(C)]
#[derive(Clone, Copy)]
struct Slot {
    payload: Payload,
    tag: u8,
}

#[repr(C)]
#[derive(Clone, Copy)]
union Payload {
    pointer: *mut c_void,
    int: i64,
    float: f64,
    none: MaybeUninit<u64>,
}

#[repr(C)]
struct CClosure {
    header: [usize; 4],
    upvalues: [Slot; 0],
}

/// The start of an `LClosure`.
#[repr(C)]
struct LuaClosure {
    header: [usize; 3],
    prototype: *const Prototype,
}

/// The start of a `Proto`.
#[repr(C)]
struct Prototype {
    header: [c_int; 11],
    first_line: c_int,
    last_line: c_int,
}

/// A `Udata` with no user values.
#[repr(C)]
struct Userdata {
    header: [usize; 4],
    memory: [u8; 0],
}

/// The start of a `Table`.
#[repr(C)]
struct Table {
    header: [u8; 11],
    log2_nodes: u8,
    /// At most the length of the array.
    array_limit: u32,
    array: *const Slot,
    nodes: *mut Node,
}

/// It starts like a [`Slot`], with its value.
#[repr(C)]
struct Node {
    payload: Payload,
    tag: u8,
    key_tag: u8,
    /// From this node to the next one of its chain, or zero at the end.
    next: c_int,
    key: Payload,
}

/// The `TString` of a short string.
#[repr(C)]
struct Text {
    header: [u8; 11],
    length: u8,
    hash: u32,
    next: usize,
    bytes: [u8; 0],
}

const TYPE_BITS: u8 = 0x0f;
const VARIANT: u8 = 1 << 4;
const COLLECTABLE: u8 = 1 << 6;
const NIL: u8 = ffi::LUA_TNIL as u8;
const EMPTY: u8 = NIL | VARIANT;
const FALSE: u8 = ffi::LUA_TBOOLEAN as u8;
const TRUE: u8 = FALSE | VARIANT;
const POINTER: u8 = ffi::LUA_TLIGHTUSERDATA as u8;
const INT: u8 = ffi::LUA_TNUMBER as u8;
const FLOAT: u8 = INT | VARIANT;
const SHORT_STRING: u8 = ffi::LUA_TSTRING as u8 | COLLECTABLE;
const LONG_STRING: u8 = SHORT_STRING | VARIANT;
const FUNCTION: u8 = ffi::LUA_TFUNCTION as u8;
const LUA_FUNCTION: u8 = FUNCTION | COLLECTABLE;
const TABLE: u8 = ffi::LUA_TTABLE as u8 | COLLECTABLE;
const NOTHING: Payload = Payload { none: MaybeUninit::uninit() };

#[inline(always)]
unsafe fn call_of<'a>(state: *mut lua_State) -> &'a CallInfo {
    // SAFETY: a thread always has a current call. Callers keep no reference past their return.
    unsafe { &*(*state.cast::<Thread>()).call }
}

#[inline(always)]
unsafe fn slot(state: *mut lua_State, index: c_int) -> Option<*const Slot> {
    // SAFETY: the state is valid, and an acceptable index lies within the stack.
    unsafe {
        let slot = call_of(state).function.add(index as usize);
        (slot < (*state.cast::<Thread>()).top).then_some(slot.cast_const())
    }
}

#[inline(always)]
unsafe fn push(state: *mut lua_State, payload: Payload, tag: u8) {
    // SAFETY: there is room.
    unsafe {
        let top = (*state.cast::<Thread>()).top;
        debug_assert!(top < call_of(state).limit, "a push without room");
        (*top).payload = payload;
        (*top).tag = tag;
        (*state.cast::<Thread>()).top = top.add(1);
    }
}

#[inline(always)]
unsafe fn upvalue_of(state: *mut lua_State, upvalue: c_int, tag: u8) -> *mut c_void {
    // SAFETY: the running function is a C closure with this upvalue.
    unsafe {
        let closure = (*call_of(state).function).payload.pointer.cast::<CClosure>();
        let slot = (&raw const (*closure).upvalues).cast::<Slot>().add(upvalue as usize - 1);
        debug_assert_eq!((*slot).tag, tag, "an upvalue of another type");
        (*slot).payload.pointer
    }
}

#[inline(always)]
pub(crate) unsafe fn top(state: *mut lua_State) -> c_int {
    // SAFETY: both point into one stack, and the top lies above the function.
    unsafe {
        ((*state.cast::<Thread>()).top.offset_from_unsigned(call_of(state).function) - 1) as c_int
    }
}

#[inline(always)]
pub(crate) unsafe fn truncate(state: *mut lua_State, top: c_int) {
    // SAFETY: the stack has had this many values, and only shrinks here.
    unsafe {
        if let Some(first_dropped) = slot(state, top + 1) {
            (*state.cast::<Thread>()).top = first_dropped.cast_mut();
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn reserve(state: *mut lua_State, count: c_int) -> bool {
    // SAFETY: both point into one stack.
    unsafe {
        let wanted = (*state.cast::<Thread>()).top.wrapping_add(count as usize);
        wanted <= call_of(state).limit || portable::reserve(state, count)
    }
}

#[inline(always)]
pub(crate) unsafe fn peek(state: *mut lua_State, index: c_int) -> Peek {
    // SAFETY: the slot is in use, and each read of its payload matches its tag.
    unsafe {
        let Some(slot) = slot(state, index) else { return Peek::Nil };
        if (*slot).tag == INT {
            return Peek::Int((*slot).payload.int);
        }
        std::hint::cold_path();
        match (*slot).tag {
            FLOAT => Peek::Float((*slot).payload.float),
            TABLE => Peek::Table((*slot).payload.pointer.addr()),
            tag @ (FALSE | TRUE) => Peek::Bool(tag == TRUE),
            tag if tag & TYPE_BITS == NIL => Peek::Nil,
            tag => Peek::Other((tag & TYPE_BITS).into()),
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn integer(state: *mut lua_State, index: c_int) -> Option<i64> {
    // SAFETY: the slot is in use, and the read of its payload matches its tag.
    unsafe {
        let slot = call_of(state).function.add(index as usize);
        ((*slot).tag == INT).then(|| (*slot).payload.int)
    }
}

#[inline(always)]
pub(crate) unsafe fn table_address(state: *mut lua_State, index: c_int) -> usize {
    // SAFETY: the slot is in use, and the read of its payload matches its tag.
    unsafe {
        match slot(state, index) {
            Some(slot) if (*slot).tag == TABLE => (*slot).payload.pointer.addr(),
            _ => 0,
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn is_string(state: *mut lua_State, index: c_int) -> bool {
    // SAFETY: the slot is in use.
    unsafe { slot(state, index).is_some_and(|slot| matches!((*slot).tag, SHORT_STRING | LONG_STRING)) }
}

#[inline(always)]
pub(crate) unsafe fn bytes<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    // SAFETY: the slot is in use, and the read of its payload matches its tag.
    unsafe {
        let slot = call_of(state).function.add(index as usize);
        if (*slot).tag != SHORT_STRING {
            std::hint::cold_path();
            return portable::bytes(state, index);
        }
        let text = (*slot).payload.pointer.cast::<Text>();
        std::slice::from_raw_parts((&raw const (*text).bytes).cast(), (*text).length.into())
    }
}

#[inline(always)]
pub(crate) unsafe fn userdata(state: *mut lua_State, index: c_int) -> *mut c_void {
    // SAFETY: the slot is in use, and `new_userdata` gives its value no user values.
    unsafe {
        let value = (*call_of(state).function.add(index as usize)).payload.pointer;
        (&raw mut (*value.cast::<Userdata>()).memory).cast()
    }
}

/// The value under `key`, if that lies within the table's array.
#[inline(always)]
unsafe fn array_item(table: *const Table, key: u32) -> Option<Slot> {
    let position = key.wrapping_sub(1) as usize;
    // SAFETY: the position lies within the array.
    unsafe {
        let array = (position < (*table).array_limit as usize).then(|| (*table).array)?;
        if cfg!(feature = "lua54") {
            return Some(*array.add(position));
        }
        // In Lua 5.5 the payloads run down from the pointer, and the tags run up after a count.
        Some(Slot {
            payload: *array.cast::<Payload>().sub(position + 1),
            tag: *array.cast::<u8>().add(size_of::<u32>() + position),
        })
    }
}

#[inline(always)]
pub(crate) unsafe fn replace_with_item(state: *mut lua_State, key: u32) -> bool {
    // SAFETY: a table is on top, and its slot is free once it is popped.
    unsafe {
        let last = (*state.cast::<Thread>()).top.sub(1);
        let Some(item) = array_item((*last).payload.pointer.cast(), key) else {
            std::hint::cold_path();
            return portable::replace_with_item(state, key);
        };
        (*state.cast::<Thread>()).top = last;
        if item.tag & TYPE_BITS == NIL {
            return false;
        }
        push(state, item.payload, item.tag);
    }
    true
}

#[inline(always)]
pub(crate) unsafe fn is_in_c(state: *mut lua_State) -> bool {
    // SAFETY: the current call has a slot for its function.
    unsafe { (*call_of(state).function).tag != LUA_FUNCTION }
}

#[cfg(any(test, feature = "debug"))]
#[inline(always)]
pub(crate) unsafe fn running_lines(state: *mut lua_State) -> (c_int, c_int) {
    // SAFETY: the current call has a slot for its function.
    unsafe { lines_of(*call_of(state).function) }
}

#[inline(always)]
unsafe fn lines_of(function: Slot) -> (c_int, c_int) {
    if function.tag != LUA_FUNCTION {
        return (-1, -1);
    }
    // SAFETY: the function is alive, and keeps its prototype so.
    let prototype = unsafe { &*(*function.payload.pointer.cast::<LuaClosure>()).prototype };
    (prototype.first_line, prototype.last_line)
}

#[inline(always)]
pub(crate) unsafe fn push_nil(state: *mut lua_State) {
    // SAFETY: there is room.
    unsafe { push(state, NOTHING, NIL) }
}

#[inline(always)]
pub(crate) unsafe fn push_bool(state: *mut lua_State, value: bool) {
    // SAFETY: there is room.
    unsafe { push(state, NOTHING, if value { TRUE } else { FALSE }) }
}

#[inline(always)]
pub(crate) unsafe fn push_int(state: *mut lua_State, int: i64) {
    // SAFETY: there is room.
    unsafe { push(state, Payload { int }, INT) }
}

#[inline(always)]
pub(crate) unsafe fn push_float(state: *mut lua_State, float: f64) {
    // SAFETY: there is room.
    unsafe { push(state, Payload { float }, FLOAT) }
}

#[inline(always)]
pub(crate) unsafe fn pointer_upvalue(state: *mut lua_State, upvalue: c_int) -> *mut c_void {
    // SAFETY: the closure has this upvalue.
    unsafe { upvalue_of(state, upvalue, POINTER) }
}

#[inline(always)]
pub(crate) unsafe fn look_up(state: *mut lua_State, upvalue: c_int, index: c_int) -> Found {
    // SAFETY: the upvalue is a table, whose chains stay within its nodes. Short strings are
    // interned, so equal ones have one address. There is room.
    unsafe {
        let key = call_of(state).function.add(index as usize);
        if key >= (*state.cast::<Thread>()).top || (*key).tag != SHORT_STRING {
            return Found::Other;
        }
        let (key, table) =
            ((*key).payload.pointer, upvalue_of(state, upvalue, TABLE).cast::<Table>());
        let bucket = (*key.cast::<Text>()).hash & ((1 << (*table).log2_nodes) - 1);
        let mut node = (*table).nodes.add(bucket as usize);
        while (*node).key_tag != SHORT_STRING || (*node).key.pointer != key {
            if (*node).next == 0 {
                return Found::Nothing;
            }
            node = node.offset((*node).next as isize);
        }
        let (payload, tag) = ((*node).payload, (*node).tag);
        if tag & TYPE_BITS == FUNCTION {
            push(state, payload, tag);
            return Found::Function;
        }
        if tag == POINTER { Found::Marker(payload.pointer.addr()) } else { Found::Other }
    }
}

#[inline]
pub(crate) unsafe fn clear_table(state: *mut lua_State) {
    // SAFETY: a table is on top. Emptying a node is what assigning nil to its key does. The one
    // node of a table without any is shared and constant, but it is empty already.
    unsafe {
        let table = (*(*state.cast::<Thread>()).top.sub(1)).payload.pointer.cast::<Table>();
        if !(*table).array.is_null() {
            return portable::clear_table(state);
        }
        for position in 0..1 << (*table).log2_nodes {
            let node = (*table).nodes.add(position);
            if (*node).tag & TYPE_BITS != NIL {
                (*node).tag = EMPTY;
            }
        }
    }
}

/// A copy of the value. Lua's collector moves nothing.
#[derive(Clone, Copy)]
pub(crate) struct Held(Slot);

impl Held {
    pub(crate) const NIL: Self = Self(Slot { payload: NOTHING, tag: NIL });

    pub(crate) unsafe fn new(state: *mut lua_State, index: c_int, _reference: c_int) -> Self {
        // SAFETY: the index is valid.
        Self(unsafe { *call_of(state).function.add(index as usize) })
    }

    #[inline(always)]
    pub(crate) unsafe fn push(self, state: *mut lua_State) {
        // SAFETY: there is room, and the registry keeps the value alive.
        unsafe { push(state, self.0.payload, self.0.tag) }
    }
}

/// The registry itself, which lives as long as its state.
#[derive(Clone, Copy)]
pub(crate) struct RegistryTable(*const Table);

impl RegistryTable {
    pub(crate) unsafe fn new(state: *mut lua_State, index: c_int) -> Self {
        // SAFETY: the index is valid.
        Self(unsafe { ffi::lua_topointer(state, index) }.cast())
    }

    /// For the probe: the address of the table that the array has at `reference`.
    pub(super) unsafe fn address_in_array(self, reference: c_int) -> Option<usize> {
        // SAFETY: the array holds a table at each of its positions that the probe asks for.
        unsafe { self.in_array(reference).map(|table| table.pointer.addr()) }
    }

    /// For the probe: whether this table has two nodes, and then how many of them lead to the other.
    /// It follows no link.
    pub(super) unsafe fn links_of_pair(self) -> Option<usize> {
        // SAFETY: the nodes are read only once the table has shown to have two.
        unsafe {
            let nodes = ((*self.0).log2_nodes == 1).then_some((*self.0).nodes)?;
            match ((*nodes).next, (*nodes.add(1)).next) {
                (0, 0) => Some(0),
                (1, 0) | (0, -1) => Some(1),
                _ => None,
            }
        }
    }

    /// The value at `reference`, if that lies within the array.
    #[inline(always)]
    unsafe fn in_array(self, reference: c_int) -> Option<Payload> {
        // SAFETY: this is a live table.
        unsafe { array_item(self.0, reference as u32) }.map(|item| item.payload)
    }

    #[inline(always)]
    pub(crate) unsafe fn push_table(self, state: *mut lua_State, reference: c_int) -> usize {
        // SAFETY: there is room, and the value is a table.
        unsafe {
            let Some(table) = self.in_array(reference) else {
                std::hint::cold_path();
                ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, reference.into());
                return (*(*state.cast::<Thread>()).top.sub(1)).payload.pointer.addr();
            };
            push(state, table, TABLE);
            table.pointer.addr()
        }
    }
}

/// Follows no pointer before it has shown to be what it should.
pub(crate) unsafe fn fits(state: *mut lua_State) -> bool {
    unsafe extern "C-unwind" fn call_fits(state: *mut lua_State) -> c_int {
        // SAFETY: the thread has shown its layout, and each step relies only on those before it.
        unsafe {
            let room =
                call_of(state).limit.addr().wrapping_sub((*state.cast::<Thread>()).top.addr());
            let fits = room == ffi::LUA_MINSTACK as usize * size_of::<Slot>()
                && top(state) == 0;
            ffi::lua_pushboolean(state, fits.into());
        }
        1
    }
    // SAFETY: the call has room and is protected, and a `lua_State` is larger than a `Thread`.
    unsafe {
        let thread = state.cast::<Thread>();
        let (before, version) = ((*thread).top, ffi::lua_version(state));
        ffi::lua_pushcfunction(state, call_fits);
        if (*thread).top != before.wrapping_add(1) || !(504.0..=505.0).contains(&version) {
            return false;
        }
        ffi::lua_call(state, 0, 1);
        ffi::lua_toboolean(state, -1) != 0 && super::probe::run(state) && values_fit(state)
    }
}

/// Checks the strings, userdata, array items and Lua functions that only this file reads in place.
unsafe fn values_fit(state: *mut lua_State) -> bool {
    // SAFETY: the call is protected, and the operations before these have shown to fit.
    unsafe {
        ffi::lua_settop(state, 0);
        ffi::lua_pushstring(state, c"name".as_ptr());
        ffi::lua_createtable(state, 2, 0);
        let memory = super::new_userdata(state, 1);
        ffi::lua_rawseti(state, 2, 2);
        ffi::lua_pushvalue(state, 2);
        if replace_with_item(state, 1) || !replace_with_item(state, 2) {
            return false;
        }
        if ffi::luaL_loadstring(state, c"\nreturn function()\n\nend".as_ptr()) != ffi::LUA_OK {
            ffi::lua_error(state);
        }
        ffi::lua_call(state, 0, 1);
        is_string(state, 1) && bytes(state, 1) == b"name"
            && ffi::lua_touserdata(state, 2) == memory
            && userdata(state, 2) == memory
            && slot(state, 3).is_some_and(|function| lines_of(*function) == (2, 4))
    }
}
