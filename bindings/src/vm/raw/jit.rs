//! The raw operations on LuaJIT's own structures, as it lays them out on x86-64.
//!
//! Each does what its namesake in `portable` does. They store values only in free stack slots,
//! which need no barrier for the collector. [`fits`] compares the layout with the LuaJIT that is
//! linked before any script runs.

use std::ffi::{c_int, c_void};

use mlua::Value;
use mlua::ffi::{self, lua_State};

use super::{Found, Peek, portable};

/// The start of a `lua_State`.
#[repr(C)]
struct Thread {
    header: [usize; 4],
    /// The first argument. The running function lies two slots below.
    base: *mut Slot,
    top: *mut Slot,
    /// The stack has to grow when the top gets here.
    limit: *mut Slot,
}

/// A `TValue`: a float, or a NaN whose upper 17 bits are a tag.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
struct Slot(u64);

#[repr(C)]
struct CClosure {
    header: [usize; 6],
    upvalues: [Slot; 0],
}

/// The start of a `GCtab`.
#[repr(C)]
struct Table {
    header: [usize; 2],
    /// It starts with the key zero.
    array: *const Slot,
    links: [usize; 2],
    nodes: *mut Node,
    array_size: u32,
    node_mask: u32,
}

#[repr(C)]
struct Node {
    value: Slot,
    key: Slot,
    next: *mut Node,
}

/// The start of a `GCstr`. Every string is interned.
#[repr(C)]
struct Text {
    header: [u8; 12],
    id: u32,
}

const PAYLOAD_BITS: u32 = 47;
const NIL: u32 = !0;
const FALSE: u32 = !1;
const TRUE: u32 = !2;
const POINTER: u32 = !3;
const STRING: u32 = !4;
const FUNCTION: u32 = !8;
const TABLE: u32 = !11;
/// Every lesser tag is the start of a float.
const FIRST_TAG: u32 = !13;
/// How many values a C function may have.
const MOST_VALUES: usize = 8000;

impl Slot {
    const NIL: Self = Self::primitive(NIL);
    /// The one NaN that is not taken for a tag.
    const NAN: Self = Self(0xfff8 << 48);

    const fn primitive(tag: u32) -> Self {
        Self(!((!tag as u64) << PAYLOAD_BITS))
    }

    #[inline(always)]
    fn tag(self) -> u32 {
        (self.0 as i64 >> PAYLOAD_BITS) as u32
    }

    #[inline(always)]
    fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut((self.0 & ((1 << PAYLOAD_BITS) - 1)) as usize)
    }
}

#[inline(always)]
unsafe fn slot(state: *mut lua_State, index: c_int) -> Slot {
    // SAFETY: the state is valid, and a slot below the top is in use.
    unsafe {
        let slot = (*state.cast::<Thread>()).base.wrapping_add(index as usize - 1);
        if slot < (*state.cast::<Thread>()).top { *slot } else { Slot::NIL }
    }
}

/// LuaJIT's collector may take back room that was reserved. Then this grows the stack, just as a
/// push through the C API would.
#[inline(always)]
unsafe fn push(state: *mut lua_State, value: Slot) {
    // SAFETY: the top stays below the limit, or else the C API has made the slot.
    unsafe {
        let thread = state.cast::<Thread>();
        if (*thread).top.wrapping_add(1) < (*thread).limit {
            (*thread).top = (*thread).top.add(1);
        } else {
            std::hint::cold_path();
            ffi::lua_pushnil(state);
        }
        (*thread).top.sub(1).write(value);
    }
}

#[inline(always)]
unsafe fn upvalue_of(state: *mut lua_State, upvalue: c_int) -> Slot {
    // SAFETY: the running function is a C closure with this upvalue.
    unsafe {
        let closure = (*(*state.cast::<Thread>()).base.sub(2)).pointer::<CClosure>();
        *(&raw const (*closure).upvalues).cast::<Slot>().add(upvalue as usize - 1)
    }
}

#[inline(always)]
pub(crate) unsafe fn top(state: *mut lua_State) -> c_int {
    let thread = state.cast::<Thread>();
    // SAFETY: both point into one stack, and the top does not lie below the base.
    unsafe { (*thread).top.offset_from_unsigned((*thread).base) as c_int }
}

#[inline(always)]
pub(crate) unsafe fn truncate(state: *mut lua_State, top: c_int) {
    let thread = state.cast::<Thread>();
    // SAFETY: the stack has had this many values, and only shrinks here.
    unsafe { (*thread).top = (*thread).base.wrapping_add(top as usize).min((*thread).top) }
}

#[inline(always)]
pub(crate) unsafe fn reserve(state: *mut lua_State, count: c_int) -> bool {
    let (thread, count) = (state.cast::<Thread>(), count as usize);
    // SAFETY: the state is valid.
    unsafe {
        (*thread).top.wrapping_add(count) <= (*thread).limit
            && top(state) as usize + count <= MOST_VALUES
            || portable::reserve(state, count as c_int)
    }
}

#[inline(always)]
pub(crate) unsafe fn peek(state: *mut lua_State, index: c_int) -> Peek {
    // SAFETY: the index is acceptable.
    unsafe {
        let value = slot(state, index);
        match value.tag() {
            ..FIRST_TAG => portable::whole_or_float(f64::from_bits(value.0)),
            NIL => Peek::Nil,
            tag @ (FALSE | TRUE) => Peek::Bool(tag == TRUE),
            TABLE => Peek::Table(value.pointer::<Table>().addr()),
            STRING => Peek::Other(ffi::LUA_TSTRING),
            _ => peek_rare(state, index),
        }
    }
}

#[inline(never)]
unsafe fn peek_rare(state: *mut lua_State, index: c_int) -> Peek {
    // SAFETY: the index is acceptable.
    unsafe { portable::peek(state, index) }
}

#[inline(always)]
pub(crate) unsafe fn integer(state: *mut lua_State, index: c_int) -> Option<i64> {
    // SAFETY: the index is valid.
    if let Peek::Int(value) = unsafe { peek(state, index) } { Some(value) } else { None }
}

#[inline(always)]
pub(crate) unsafe fn table_address(state: *mut lua_State, index: c_int) -> usize {
    // SAFETY: the index is acceptable.
    let value = unsafe { slot(state, index) };
    if value.tag() == TABLE { value.pointer::<Table>().addr() } else { 0 }
}

#[inline(always)]
pub(crate) unsafe fn push_nil(state: *mut lua_State) {
    // SAFETY: there is room.
    unsafe { push(state, Slot::NIL) }
}

#[inline(always)]
pub(crate) unsafe fn push_bool(state: *mut lua_State, value: bool) {
    // SAFETY: there is room.
    unsafe { push(state, Slot::primitive(if value { TRUE } else { FALSE })) }
}

#[inline(always)]
pub(crate) unsafe fn push_int(state: *mut lua_State, value: i64) {
    // SAFETY: there is room.
    unsafe { push(state, Slot((value as f64).to_bits())) }
}

#[inline(always)]
pub(crate) unsafe fn push_float(state: *mut lua_State, value: f64) {
    // SAFETY: there is room.
    unsafe { push(state, if value.is_nan() { Slot::NAN } else { Slot(value.to_bits()) }) }
}

/// A light userdata holds only part of its address here, so this is a float with the address in its
/// low bits. The bit that is added keeps it from being subnormal.
pub(crate) fn pointer<T>(pointer: *const T) -> Value {
    assert!(pointer.addr() >> 60 == 0, "no address has so many bits");
    Value::Number(f64::from_bits(pointer.expose_provenance() as u64 | 1 << 62))
}

#[inline(always)]
pub(crate) unsafe fn pointer_upvalue(state: *mut lua_State, upvalue: c_int) -> *mut c_void {
    // SAFETY: the closure has this upvalue.
    let bits = unsafe { upvalue_of(state, upvalue) }.0;
    std::ptr::with_exposed_provenance_mut((bits & !(1 << 62)) as usize)
}

#[inline(always)]
pub(crate) unsafe fn look_up(state: *mut lua_State, upvalue: c_int, index: c_int) -> Found {
    // SAFETY: the upvalue is a table, whose chains stay within its nodes. There is room.
    unsafe {
        let key = slot(state, index);
        if key.tag() != STRING {
            return Found::Other;
        }
        let table = upvalue_of(state, upvalue).pointer::<Table>();
        let mut node =
            (*table).nodes.add(((*key.pointer::<Text>()).id & (*table).node_mask) as usize);
        while (*node).key != key {
            node = (*node).next;
            if node.is_null() {
                return Found::Nothing;
            }
        }
        let value = (*node).value;
        match value.tag() {
            POINTER => Found::Marker(value.0 as u32 as usize),
            FUNCTION => {
                push(state, value);
                Found::Function
            }
            _ => Found::Other,
        }
    }
}

#[inline]
pub(crate) unsafe fn clear_table(state: *mut lua_State) {
    // SAFETY: a table is on top. Setting a node's value to nil is what assigning nil does.
    unsafe {
        let table = (*(*state.cast::<Thread>()).top.sub(1)).pointer::<Table>();
        if (*table).array_size != 0 {
            return portable::clear_table(state);
        }
        for position in 0..=(*table).node_mask as usize {
            (*(*table).nodes.add(position)).value = Slot::NIL;
        }
    }
}

/// A copy of the value. LuaJIT's collector moves nothing.
#[derive(Clone, Copy)]
pub(crate) struct Held(Slot);

impl Held {
    pub(crate) const NIL: Self = Self(Slot::NIL);

    pub(crate) unsafe fn new(state: *mut lua_State, index: c_int, _reference: c_int) -> Self {
        // SAFETY: the index is valid.
        Self(unsafe { slot(state, index) })
    }

    #[inline(always)]
    pub(crate) unsafe fn push(self, state: *mut lua_State) {
        // SAFETY: there is room, and the registry keeps the value alive.
        unsafe { push(state, self.0) }
    }
}

#[inline(always)]
pub(crate) unsafe fn address_of_first(_: *mut lua_State, list: Held) -> usize {
    // SAFETY: `list` is a table. Its first item is in its array, or else this finds none.
    let first = unsafe { RegistryTable(list.0.pointer()).in_array(1) };
    first.filter(|item| item.tag() == TABLE).map_or(0, |item| item.pointer::<Table>().addr())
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
        unsafe { self.in_array(reference).map(|table| table.pointer::<Table>().addr()) }
    }

    /// For the probe: whether this table has two nodes, and then how many of them lead to the other.
    /// It follows no link.
    pub(super) unsafe fn links_of_pair(self) -> Option<usize> {
        // SAFETY: the nodes are read only once the table has shown to have two.
        unsafe {
            let first = ((*self.0).node_mask == 1).then_some((*self.0).nodes)?;
            let second = first.add(1);
            match ((*first).next.is_null(), (*second).next.is_null()) {
                (true, true) => Some(0),
                (false, true) => ((*first).next == second).then_some(1),
                (true, false) => ((*second).next == first).then_some(1),
                (false, false) => None,
            }
        }
    }

    /// The value at `reference`, if that lies within the array.
    #[inline(always)]
    unsafe fn in_array(self, reference: c_int) -> Option<Slot> {
        // SAFETY: the position lies within the array.
        unsafe {
            ((reference as u32) < (*self.0).array_size)
                .then(|| *(*self.0).array.add(reference as usize))
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn push_table(self, state: *mut lua_State, reference: c_int) -> usize {
        // SAFETY: there is room, and the value is a table.
        unsafe {
            match self.in_array(reference) {
                Some(table) => push(state, table),
                None => _ = ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, reference.into()),
            }
            (*(*state.cast::<Thread>()).top.sub(1)).pointer::<Table>().addr()
        }
    }
}

/// Follows no pointer before it has shown to be what it should.
pub(crate) unsafe fn fits(state: *mut lua_State) -> bool {
    // SAFETY: the call has room and is protected, and a `lua_State` is larger than a `Thread`.
    unsafe {
        let thread = state.cast::<Thread>();
        let before = (*thread).top;
        ffi::lua_pushnil(state);
        let count = ((*thread).top.addr().wrapping_sub((*thread).base.addr())) / size_of::<Slot>();
        if (*thread).top != before.wrapping_add(1)
            || count != ffi::lua_gettop(state) as usize
            || (*thread).limit <= (*thread).top
        {
            return false;
        }
        super::probe::run(state)
    }
}
