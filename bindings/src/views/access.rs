//! Reading through a view, and the metamethods that every access goes through.

use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::Table;
use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{
    Convert, Data, ErrorExt, Parts, Reader, Record, Reflected, VARIANT, Values, did_you_mean,
    no_field, order,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::copies::is_viewed;
use super::node::{Key, Node, Place};
use super::{edit, lists};
use crate::runtime::{Anchor, Call, OrError, Runtime, Stack, StackValues};

pub(super) fn install(runtime: &Runtime, metatable: &Table) -> Result<()> {
    let all: [(&str, ffi::lua_CFunction); 3] =
        [("__index", index), ("__newindex", assign), ("__len", length)];
    all.into_iter().try_for_each(|(name, function)| {
        // SAFETY: this is the upvalue that they expect, and only the metatable of views has them.
        let function = unsafe { runtime.c_closure(function, [runtime.as_upvalue()]) }?;
        metatable.raw_set(name, function).or_error()
    })
}

/// # Safety
/// Lua has called a C closure in the metatable of views, whose upvalue is the runtime. No script
/// can reach that table, so the first argument is a view.
#[inline(always)]
unsafe fn metamethod(
    state: *mut lua_State,
    body: impl FnOnce(&Rc<Node>, StackValues<'_>, &mut World) -> Result<c_int>,
) -> c_int {
    // SAFETY: as the caller promises. The node drops inside the crossing.
    unsafe {
        Runtime::from_upvalue(state, 1).crossing(state, |stack, world| {
            body(&stack.known_view(1).ok_or_else(no_view)?, StackValues::above(stack, 1), world)
        })
    }
}

#[cold]
pub(super) fn no_view() -> Error {
    Error::new(ErrorKind::WrongWorld, "this value's world is gone")
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: see `install`.
    unsafe { metamethod(state, |node, key, world| read(node, key, world).map(|()| 1)) }
}

unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    let body = |node: &Rc<Node>, entry: StackValues<'_>, world: &mut World| {
        node.editing(world, |world| edit::write(node, entry, world)).map(|()| 0)
    };
    // SAFETY: see `install`.
    unsafe { metamethod(state, body) }
}

unsafe extern "C-unwind" fn length(state: *mut lua_State) -> c_int {
    let body = |node: &Rc<Node>, values: StackValues<'_>, world: &mut World| {
        let length = match node.parts(world)? {
            Parts::List(list) => list.len(),
            Parts::Map(map) => map.len(),
            Parts::Record(record) if record.outline().is_positional() => record.outline().len,
            Parts::Record(_) => return Err(node.refuse(world, "has fields, and no length")),
            Parts::None | Parts::Plain(_) => return Err(no_parts(node, world)),
        };
        values.stack.push(world, Data::Int(length as i64)).map(|()| 1)
    };
    // SAFETY: see `install`.
    unsafe { metamethod(state, body) }
}

/// A key as a table would take it: `2.0` is `2`.
#[inline]
pub(super) fn normal(key: Data<'_>) -> Data<'_> {
    match key {
        Data::Float(value) if value as i64 as f64 == value => Data::Int(value as i64),
        other => other,
    }
}

/// The error for a view whose value Rust has replaced by nil or by a variant without fields.
#[cold]
pub(super) fn no_parts(node: &Node, world: &World) -> Error {
    let now = node.get(world).map(|value| value.as_data().describe(world)).unwrap_or_default();
    node.refuse(world, format_args!("is out of date, as Rust has set it to {now}; read it again"))
}

/// Converts a value that is only looked for. One of another type is just not there, but a table
/// with a wrong field is a mistake.
pub(super) fn sought(
    convert: Convert,
    data: Data<'_>,
    world: &World,
) -> Result<Option<Box<dyn Reflected>>> {
    match convert(data, &Reader::new(world)) {
        Err(error) if matches!(data, Data::Table(_)) => Err(error),
        other => Ok(other.ok()),
    }
}

#[inline(always)]
fn read(node: &Rc<Node>, values: StackValues<'_>, world: &World) -> Result<()> {
    let (stack, parts, given) = (values.stack, node.parts(world)?, values.get(0, world)?);
    let key = match (parts, normal(given)) {
        (Parts::Record(record), key) => match record.outline().find(key) {
            Some(index) => Key::Field(index, record.outline()),
            None => return read_member(node, record, values, world),
        },
        (Parts::List(_), Data::Int(place)) => {
            Key::Item(usize::try_from(place.wrapping_sub(1)).unwrap_or(usize::MAX))
        }
        (Parts::List(_), _) => return read_list_method(node, values, world),
        (Parts::Map(map), _) => match sought(map.key_converter(), given, world) {
            Ok(Some(key)) => Key::Entry(key.into()),
            Ok(None) => return stack.push(world, Data::Nil),
            Err(error) => return Err(edit::bad_key(node, error, world)),
        },
        (Parts::None | Parts::Plain(_), _) => return Err(no_parts(node, world)),
    };
    let Some(part) = key.find(parts) else { return stack.push(world, Data::Nil) };
    match part.as_data() {
        Data::Rust(value) if is_viewed(value) => stack.push_node(node.child(key, world)?),
        // SAFETY: a C function starts with room.
        data => unsafe { stack.push_reserved(world, data) }
            .map_err(|error| error.within(node.path_to(&key, world))),
    }
}

/// Pushes what `table` has under the first of `values`, and tells whether that is not nil.
fn push_member(table: &Anchor, values: StackValues<'_>) -> Result<bool> {
    let (stack, key) = (values.stack, values.index(0).ok_or_else(no_view)?);
    stack.reserve(2)?;
    stack.push_anchor(table)?;
    // SAFETY: there is room, the key's index is valid, and a raw read of a table does not raise.
    unsafe {
        ffi::lua_pushvalue(stack.state(), key);
        Ok(ffi::lua_rawget(stack.state(), -2) != ffi::LUA_TNIL)
    }
}

#[inline(never)]
fn read_list_method(node: &Node, values: StackValues<'_>, world: &World) -> Result<()> {
    if push_member(&values.stack.runtime.views.shared().list_methods, values)? {
        return Ok(());
    }
    let Data::Bytes(name) = values.get(0, world)? else { return Ok(()) };
    let name = String::from_utf8_lossy(name);
    let hint = did_you_mean(&name, lists::METHODS.map(|(name, _)| name));
    let message = format!("{} is a list, and has no `{name}`{hint}", node.path(world));
    Err(Error::new(ErrorKind::NotFound, message))
}

/// Reads what is not one of a record's current fields.
#[inline(never)]
fn read_member(
    node: &Node,
    record: &dyn Record,
    values: StackValues<'_>,
    world: &World,
) -> Result<()> {
    let (stack, outline, key) = (values.stack, record.outline(), normal(values.get(0, world)?));
    let members = stack.runtime.members_of(record)?;
    let info = members.as_ref().map(|members| &members.info);
    if let Some(members) = &members
        && push_member(&members.methods, values)?
    {
        return Ok(());
    }
    let of_a_variant = |name: &[u8]| {
        let variants = info.into_iter().flat_map(|info| info.variants());
        variants.flat_map(|variant| variant.fields()).any(|field| field.name().as_bytes() == name)
    };
    match (key, outline.variant) {
        (Data::Bytes(name), Some((_, variant))) if name == VARIANT.as_bytes() => {
            stack.push_bytes(variant.as_bytes())
        }
        (Data::Bytes(name), Some(_)) if of_a_variant(name) => stack.push(world, Data::Nil),
        (Data::Int(_), variant) if outline.is_positional() || variant.is_some() => {
            stack.push(world, Data::Nil)
        }
        _ => {
            let methods = info.into_iter().flat_map(|info| info.functions()).map(|f| f.name());
            let others = methods.chain(outline.variant.map(|_| VARIANT));
            Err(no_field(outline, key, others, &Reader::new(world)).within(node.path(world)))
        }
    }
}

/// Gives the keys of a view as a list, or nothing if they are 1, 2 and so on.
pub(super) fn keys(call: &Call<'_>, world: &mut World) -> Result<()> {
    let (node, stack) = (call.view(0).ok_or_else(no_view)?, call.stack);
    let keys: Vec<Data<'_>> = match node.parts(world)? {
        Parts::List(_) => return Ok(()),
        Parts::Record(record) => {
            let outline = record.outline();
            let variant = outline.variant.map(|_| Data::Bytes(VARIANT.as_bytes()));
            variant.into_iter().chain((0..outline.len).map(|index| outline.key(index))).collect()
        }
        Parts::Map(map) => {
            let mut keys: Vec<Data<'_>> = map.entries().map(|(key, _)| key.as_data()).collect();
            if !map.is_ordered() {
                keys.sort_by(|a, b| order(*a, *b));
            }
            keys.retain(|key| !matches!(key, Data::Nil));
            keys
        }
        Parts::None | Parts::Plain(_) => return Err(no_parts(&node, world)),
    };
    let pushed = stack.push_row(keys.len(), |index| stack.push(world, keys[index]));
    pushed.map_err(|error| edit::bad_key(&node, error, world))
}

impl Stack<'_> {
    /// Pushes a property whose value is the Rust value `value`. An error lacks its subject.
    #[inline(never)]
    pub(crate) fn push_property(
        self,
        world: &World,
        object: Handle,
        property: usize,
        value: &dyn Reflected,
    ) -> Result<()> {
        if !is_viewed(value) {
            return self.push(world, Data::Rust(value));
        }
        let roots = &self.runtime.views.roots;
        let known = roots.borrow().get(&(object, property)).and_then(Weak::upgrade);
        if let Some(node) = known {
            return self.push_node(node);
        }
        let readonly = world.class_of(object)?.property_at(property).is_readonly();
        let node = Node::new(world, Place::Property(object, property), readonly);
        roots.borrow_mut().insert((object, property), Rc::downgrade(&node));
        self.push_node(node)
    }
}
