//! `__index`, `__newindex` and `__len` of views. Every access goes through one of them, so they
//! are plain C functions that do not check their first argument.
//!
//! Invariant: only the metatable of views has these functions, and no script can reach that table.
//! So the first argument of each is a view.

use std::ffi::c_int;
use std::rc::Rc;

use mlua::Table;
use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{Data, ErrorExt, Parts, Values, WorldInternals};
use overlua_reflect::{Result, World};

use super::access::{self, no_parts, no_view, normal, read_list_method, read_member, sought};
use super::{Views, edit};
use crate::convert::{Converter, Key, Node, StackValues, ValueStack, is_viewed};
use crate::vm::raw::{self, Peek};
use crate::vm::{self, OrError, Part, Stack};

/// `metatable` must be the one that `converter` gets for views.
pub(super) fn install(views: &Rc<Views>, converter: &Converter, metatable: &Table) -> Result<()> {
    let all: [(&str, ffi::lua_CFunction); 3] =
        [("__index", index), ("__newindex", assign), ("__len", length)];
    all.into_iter().try_for_each(|(name, function)| {
        // SAFETY: each function reads its upvalues as a `Converter` and a `Views`. It goes only
        // into the metatable of views, so its first argument is a view.
        let function = unsafe { vm::closure_with_body(converter, views.clone(), function) }?;
        metatable.raw_set(name, function).or_error()
    })
}

/// Gives `body` the node of the view, and the arguments after the view.
///
/// # Safety
/// Lua has called a closure from [`install`] on `state`, and no frame of that closure holds a value
/// that needs dropping.
#[inline(always)]
unsafe fn metamethod(
    state: *mut lua_State,
    body: impl FnOnce(&Rc<Node>, StackValues<'_>, &mut World) -> Result<c_int>,
) -> c_int {
    // SAFETY: the first upvalue is the `Converter`, and the first argument has its metatable of
    // views. The node drops inside the crossing, before any error is raised.
    unsafe {
        let converter = vm::from_upvalue::<Converter>(state, 1);
        converter.crossing(state, |stack, world| {
            let node = converter.views().node_unchecked(stack, 1).ok_or_else(no_view)?;
            body(&node, StackValues::above(stack, 1), world)
        })
    }
}

/// Gives `body` the node of the view, the name after it and the lent world, without a crossing.
/// Returns false if one of them is missing, or if `body` declines.
///
/// # Safety
/// Lua has called a closure from [`install`] on `state`. `body` does not panic, and runs neither Lua
/// nor the host's code.
#[inline(always)]
unsafe fn with_named_field(
    state: *mut lua_State,
    body: impl FnOnce(ValueStack<'_>, &Node, &[u8], &mut World) -> bool,
) -> bool {
    // SAFETY: the first upvalue is the `Converter`, and the first argument has its metatable of
    // views. Nothing runs that could take the world or change the views.
    unsafe {
        let converter = vm::from_upvalue::<Converter>(state, 1);
        let stack = Stack::new(converter, state).into();
        if raw::is_string(state, 2)
            && let name = raw::bytes(state, 2)
            && let Some(node) = converter.views().borrow_node(stack, 1)
            && let Some(world) = converter.vm().world_unchecked()
        {
            return body(stack, node, name, world);
        }
    }
    false
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: only `install` makes a closure of this function, which has room. Reading a scalar field
    // runs no other code, and cannot panic.
    unsafe {
        let is_pushed = with_named_field(state, |stack, node, name, world| {
            let field = node.at_hand(world).and_then(|value| value.load_scalar_field(name));
            field.is_some_and(|field| stack.push_scalar(&field))
        });
        if is_pushed { 1 } else { index_any(state) }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn index_any(state: *mut lua_State) -> c_int {
    // SAFETY: this is the last step of `index`, which has pushed nothing and holds nothing to drop.
    unsafe { metamethod(state, |node, key, world| read(node, key, world).map(|()| 1)) }
}

unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    // SAFETY: only `install` makes a closure of this function, so the third index is acceptable.
    // Setting a scalar field runs no other code, and cannot panic.
    unsafe {
        let is_stored = with_named_field(state, |_, node, name, world| {
            let data = match raw::peek(state, 3) {
                Peek::Int(value) => Data::Int(value),
                Peek::Float(value) => Data::Float(value),
                Peek::Bool(value) => Data::Bool(value),
                _ => return false,
            };
            node.at_hand_mut(world).is_some_and(|value| value.store_scalar_field(name, data))
        });
        if is_stored { 0 } else { assign_any(state) }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_any(state: *mut lua_State) -> c_int {
    let body = |node: &Rc<Node>, entry: StackValues<'_>, world: &mut World| {
        node.editing(world, |world| edit::write(node, entry, world)).map(|()| 0)
    };
    // SAFETY: this is the last step of `assign`, which holds nothing to drop.
    unsafe { metamethod(state, body) }
}

unsafe extern "C-unwind" fn length(state: *mut lua_State) -> c_int {
    let body = |node: &Rc<Node>, values: StackValues<'_>, world: &mut World| {
        let length = access::length(node, world)?;
        values.stack().push(world, Data::Int(length as i64)).map(|()| 1)
    };
    // SAFETY: only `install` makes a closure of this function, which holds nothing to drop.
    unsafe { metamethod(state, body) }
}

/// Pushes `view[key]`, where the key is the first of `values`.
///
/// # Safety
/// `values` are arguments of a running closure from [`install`], which has pushed nothing yet.
#[inline(always)]
unsafe fn read(node: &Rc<Node>, values: StackValues<'_>, world: &World) -> Result<()> {
    let stack = values.stack();
    // SAFETY: `install` has made the running closure, with a `Views` as its body.
    let views = || unsafe { vm::body_of::<Views>(stack.state()) };
    if let Some((object, property)) = node.hosted_property(world)
        && let Some(key) = values.plain(0)
        && let Some(field) = world.hosted_scalar(object, property, key)
        // SAFETY: a C function starts with room, and this one has pushed nothing.
        && unsafe { stack.push_scalar(&field.as_data()) }
    {
        return Ok(());
    }
    let parts = node.parts(world)?;
    let given = values.get(0, world)?;
    let key = match (parts, normal(given)) {
        (Parts::Record(record), key) => match record.outline().find(key) {
            Some(index) => Key::Field(index, record.outline()),
            None => return read_member(&*views()?, node, record, values, world),
        },
        (Parts::List(_), Data::Int(place)) => {
            Key::Item(usize::try_from(place.wrapping_sub(1)).unwrap_or(usize::MAX))
        }
        (Parts::List(_), _) => return read_list_method(&*views()?, node, values, world),
        (Parts::Map(map), _) => match sought(map.key_converter(), given, world) {
            Ok(Some(key)) => Key::Entry(key.into()),
            Ok(None) => return stack.push(world, Data::Nil),
            Err(error) => return Err(edit::bad_key(node, error, world)),
        },
        (Parts::None | Parts::Plain(_), _) => return Err(no_parts(node, world)),
    };
    let Some(part) = key.find(parts) else { return stack.push(world, Data::Nil) };
    match part.as_data() {
        Data::Rust(value) if is_viewed(value) => {
            stack.converter().views().push_node(stack, node.child(key, world)?)
        }
        // SAFETY: a C function starts with room, and this one has pushed nothing.
        data => unsafe { stack.push_reserved(world, data) }
            .map_err(|error| error.within(node.path_to(&key, world))),
    }
}
