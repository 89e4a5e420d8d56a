//! Structs and enums under `Native`: their constructors, methods and constants.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use mlua::{Function, Value};
use overlua_reflect::__private::{
    Change, Data, ErrorExt, Reader, Reflected, Subject, Type, VARIANT, Values, WorldInternals,
    did_you_mean,
};
use overlua_reflect::{Error, ErrorKind, FieldInfo, FunctionInfo, Result, TypeInfo, World};

use super::Views;
use crate::calls::{Call, builtin, call_with_frame, check_in_place, define, read_only_with};
use crate::convert::{Converter, Node, StackValues, moved, push_boxed};
use crate::vm::{Anchor, OrError, Part};

/// What the values of one struct or enum have beside their fields.
pub(super) struct Members {
    pub(super) info: Arc<TypeInfo>,
    /// A table of its methods.
    pub(super) methods: Anchor,
}

/// What a method is called on: a view, or the conversion of a plain value.
enum Receiver {
    View(Rc<Node>),
    /// A view that a `&mut self` method has begun to change.
    Changing(Rc<Node>, Option<Change>),
    Converted(Box<dyn Reflected>),
}

impl Subject for Receiver {
    fn get<'a>(&'a mut self, world: &'a World) -> Result<&'a dyn Reflected> {
        match self {
            Self::View(node) | Self::Changing(node, _) => match node.get(world)?.as_data() {
                Data::Rust(value) => Ok(value),
                _ => Err(moved()),
            },
            Self::Converted(value) => Ok(&**value),
        }
    }

    fn get_mut<'a>(&'a mut self, world: &'a mut World) -> Result<&'a mut dyn Reflected> {
        if let Self::View(node) = self {
            node.refresh(world)?;
            node.writable(world)?;
            *self = Self::Changing(node.clone(), node.before_change(world)?);
        }
        let Self::Changing(node, _) = self else {
            let message = "the method changes its value in place, so it cannot be called on a \
                           plain table or string";
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        node.get_mut(world)?.as_parts_mut().whole().ok_or_else(moved)
    }
}

fn call_function(
    info: &TypeInfo,
    function: &FunctionInfo,
    arguments: StackValues<'_>,
    world: &mut World,
) -> Result<()> {
    let convert = |data| info.converter()(data, &Reader::new(world));
    let mut receiver = match (arguments.view(0), arguments.get(0, world)?) {
        _ if !function.has_receiver() => Receiver::Converted(Box::new(())),
        (Some(node), Data::Rust(value)) if info.describes(value) => Receiver::View(node),
        (_, data) => Receiver::Converted(convert(data).map_err(|error| {
            let hint = format!("; is the colon missing from `value:{}(…)`?", function.name());
            let error = error.within("`self`").context(function);
            if matches!(data, Data::Table(_)) { error } else { error.note(hint) }
        })?),
    };
    let arguments = arguments.skip(function.has_receiver().into());
    check_in_place(&arguments, function, world)?;
    let outcome = call_with_frame(arguments, function, |frame| {
        info.invoke(world, function.index(), &mut receiver, frame)
    });
    match receiver {
        // A method that fails may have changed the value first.
        Receiver::Changing(node, change) => {
            outcome.and(node.commit(world)).and(world.after_change(change))
        }
        _ => outcome,
    }
}

/// Builds a struct or a variant from one table of fields, or from its fields in a row.
fn construct<'a>(
    info: &TypeInfo,
    variant: Option<&str>,
    fields: impl ExactSizeIterator<Item = &'a FieldInfo>,
    arguments: StackValues<'_>,
    world: &World,
) -> Result<()> {
    let converter = arguments.converter();
    let name = || [info.name()].into_iter().chain(variant).collect::<Vec<_>>().join(".");
    let convert = |values: &StackValues<'_>| {
        let value = info.converter()(values.get(0, world)?, &Reader::new(world));
        value.map_err(|error| error.within(name()))
    };
    let by_table = is_one_table(arguments, world);
    if by_table && variant.is_none() {
        return push_boxed(arguments.stack(), world, convert(&arguments)?);
    }
    let table = converter.vm().table()?;
    if by_table && let Value::Table(given) = arguments.value(0)? {
        if converter.vm().metatable(&given)?.is_some() {
            // The copy inherits whatever the given table does.
            let metatable = converter.vm().table()?;
            metatable.raw_set("__index", &given).or_error()?;
            table.set_metatable(Some(metatable)).or_error()?;
        }
        let scopes = converter.scopes();
        let given = scopes.stand_ins().plain_fields(scopes, &given)?;
        given.for_each(|key: Value, value: Value| table.raw_set(key, value)).or_error()?;
    } else if arguments.count() > fields.len() {
        let message = format!("{} has {} fields, got {}", name(), fields.len(), arguments.count());
        return Err(Error::new(ErrorKind::Conversion, message));
    } else {
        for (index, field) in fields.enumerate() {
            let value = arguments.value(index)?;
            match field.name().parse::<usize>() {
                Ok(place) => table.raw_set(place, value),
                Err(_) => table.raw_set(field.name(), value),
            }
            .or_error()?;
        }
    }
    if let Some(variant) = variant {
        table.raw_set(VARIANT, variant).or_error()?;
    }
    push_boxed(arguments.stack(), world, converter.with_value(table, convert)?)
}

fn is_one_table(arguments: StackValues<'_>, world: &World) -> bool {
    arguments.count() == 1 && matches!(arguments.get(0, world), Ok(Data::Table(_)))
}

/// `Native.Stats{…}` and `Native.Stats(…)`.
fn call_type(info: &TypeInfo, call: &Call<'_>, world: &mut World) -> Result<()> {
    let arguments = call.skip(1);
    let new = info.functions().find(|f| f.name() == "new" && !f.has_receiver());
    match new.filter(|_| !is_one_table(arguments, world)) {
        Some(new) => call_function(info, new, arguments, world),
        None if info.variants().len() > 0 => {
            let value = info.converter()(arguments.get(0, world)?, &Reader::new(world));
            push_boxed(call.stack(), world, value.map_err(|error| error.within(info.name()))?)
        }
        None => construct(info, None, info.fields(), arguments, world),
    }
}

impl Views {
    /// The members of a value's type, if that is a struct or an enum. It need not be registered.
    pub(super) fn members_of(
        &self,
        converter: &Converter,
        value: &dyn Reflected,
    ) -> Result<Option<Rc<Members>>> {
        if let Some(members) = self.types.borrow().get(&(value as &dyn Any).type_id()) {
            return Ok(Some(members.clone()));
        }
        let Type::Named(named) = value.reflected_type() else { return Ok(None) };
        // The values of a host's own reflection share one Rust type.
        if let Some(members) = self.types.borrow().get(&named.type_id) {
            return Ok(Some(members.clone()));
        }
        // The registry's description also has the functions of the type's group.
        let known = converter.registry().find_type(named.name).filter(|t| t.0 == named.type_id);
        let info = known.map_or_else(|| Arc::new((named.describe)()), |(_, info)| info.clone());
        let methods = converter.vm().table()?;
        for function in info.functions().filter(|function| function.has_receiver()) {
            let method = type_function(converter, &info, function)?;
            methods.raw_set(function.name(), method).or_error()?;
        }
        let members = Rc::new(Members { info, methods: converter.vm().anchor(methods)? });
        self.types.borrow_mut().insert(named.type_id, members.clone());
        Ok(Some(members))
    }

    /// The value of a struct or enum under `Native`.
    pub(crate) fn type_value(
        self: &Rc<Self>,
        converter: &Converter,
        info: &Arc<TypeInfo>,
    ) -> Result<Value> {
        let metatable = converter.vm().table()?;
        let called = info.clone();
        define(converter, &metatable, "__call", move |call, world| {
            call_type(&called, call, world)
        })?;
        let read = info.clone();
        let find = move |converter: &Converter, world: &mut World, name: &str| {
            type_member(converter, &read, name, world)
        };
        read_only_with(converter, metatable, info.name(), find).map(|(value, _)| value)
    }
}

fn type_function(
    converter: &Converter,
    info: &Arc<TypeInfo>,
    function: &FunctionInfo,
) -> Result<Function> {
    let info = info.clone();
    let function = function.clone();
    builtin(converter, move |call, world| call_function(&info, &function, **call, world))
}

/// The function, constant or variant that `Native.Type[name]` stands for.
fn type_member(
    converter: &Converter,
    info: &Arc<TypeInfo>,
    name: &str,
    world: &World,
) -> Result<Value> {
    if let Some(function) = info.functions().find(|function| function.name() == name) {
        return type_function(converter, info, function).map(Value::Function);
    }
    if let Some(constant) = info.constants().find(|constant| constant.name() == name) {
        return converter.constant(world, constant.value().as_data()).map_err(|e| e.within(name));
    }
    let Some(variant) = info.variants().find(|variant| variant.name() == name) else {
        let names = (info.variants().map(|variant| variant.name()))
            .chain(info.functions().map(FunctionInfo::name))
            .chain(info.constants().map(|constant| constant.name()));
        let message = format!("{} has no `{name}`{}", info.name(), did_you_mean(name, names));
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    if variant.fields().len() == 0 {
        return converter.to_lua(world, Data::Bytes(name.as_bytes()));
    }
    let info = info.clone();
    let variant = variant.clone();
    let constructor = builtin(converter, move |call, world| {
        construct(&info, Some(variant.name()), variant.fields(), **call, world)
    });
    constructor.map(Value::Function)
}
