//! Opaque types and their values in Lua.

use std::rc::Rc;

use indexmap::IndexMap;
use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, OpaqueField, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, OpaqueInfo, Registry, Result, World};

use super::Exported;
use super::functions::{self, exported_function, member_value};
use crate::calls::{Call, define, read_only_with};
use crate::convert::{Converter, OpaqueMetatables};
use crate::vm::{Anchor, OrError, Part};

/// A type, and then each `Super` above it.
fn lineage<'r>(
    registry: &'r Registry,
    name: &str,
) -> impl Iterator<Item = &'r OpaqueInfo> + use<'r> {
    let first = registry.opaque_type(name).ok();
    std::iter::successors(first, |info| registry.opaque_type(info.base()?).ok())
}

enum Member {
    Field(OpaqueField),
    Function(Anchor),
}

/// The names that the values of one type have.
struct Names(&'static str, IndexMap<&'static str, Member>);

impl Names {
    /// The member that a metamethod is asked for.
    fn find(&self, call: &Call<'_>, world: &World) -> Result<&Member> {
        let Self(owner, members) = self;
        let name = match call.get(1, world)? {
            Data::Bytes(name) => String::from_utf8_lossy(name),
            other => other.describe(world).into(),
        };
        members.get(&*name).ok_or_else(|| {
            let hint = did_you_mean(&name, members.keys().copied());
            Error::new(ErrorKind::NotFound, format!("{owner} has no `{name}`{hint}"))
        })
    }

    fn within(&self, field: &OpaqueField, error: Error) -> Error {
        error.within(format_args!("{}.{}", self.0, field.info.name()))
    }

    fn read(&self, call: &Call<'_>, world: &World) -> Result<()> {
        match self.find(call, world)? {
            Member::Function(function) => call.stack().push_anchor(function),
            Member::Field(field) => (field.get)(call.get(0, world)?, world)
                .and_then(|value| match value.as_data() {
                    // Writing to a part of the copy would be lost without a word.
                    data @ Data::Rust(_) => {
                        call.give_value(call.converter().constant(world, data)?)
                    }
                    data => call.stack().push(world, data),
                })
                .map_err(|error| self.within(field, error)),
        }
    }

    fn write(&self, call: &Call<'_>, world: &World) -> Result<()> {
        let Member::Field(field @ OpaqueField { set: Some(set), .. }) = self.find(call, world)?
        else {
            let message = format!("{}.{} is read-only", self.0, call.read::<String>(1, world)?);
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        set(call.get(0, world)?, call.get(2, world)?, world).map_err(|e| self.within(field, e))
    }
}

impl Exported {
    /// `Native.Name` of an opaque type.
    pub(super) fn opaque_type_value(
        self: &Rc<Self>,
        converter: &Converter,
        name: &'static str,
    ) -> Result<Value> {
        if let Some(value) = self.types.borrow().get(name).cloned() {
            return converter.vm().fetch(&value);
        }
        let metatable = converter.vm().table()?;
        define(converter, &metatable, "__call", move |call, world| {
            let functions = &call.converter().registry().opaque_type(name)?.members().functions;
            let Some(new) = functions.iter().find(|function| function.info.name() == "new") else {
                let message = format!("{name} has no `new`, so scripts cannot make one");
                return Err(Error::new(ErrorKind::Invalid, message));
            };
            functions::call(new, call.skip(1), world)
        })?;
        let exported = self.clone();
        let find = move |converter: &Converter, world: &mut World, member: &str| {
            exported.opaque_type_member(converter, world, name, member)
        };
        let (value, _) = read_only_with(converter, metatable, name, find)?;
        let anchor = Rc::new(converter.vm().anchor(&value)?);
        self.types.borrow_mut().insert(name, anchor);
        Ok(value)
    }

    fn opaque_type_member(
        self: &Rc<Self>,
        converter: &Converter,
        world: &World,
        name: &str,
        member: &str,
    ) -> Result<Value> {
        if member == "Super" {
            let base = converter.registry().opaque_type(name)?.base();
            return base.map_or(Ok(Value::Nil), |base| self.opaque_type_value(converter, base));
        }
        // A constructor makes its own type, so it is not inherited.
        let depth = if member == "new" { 1 } else { usize::MAX };
        for info in lineage(converter.registry(), name).take(depth) {
            if let Some(value) = member_value(converter, world, info.members(), member)? {
                return Ok(value);
            }
        }
        let hint = did_you_mean(
            member,
            lineage(converter.registry(), name).flat_map(|i| i.members().names()),
        );
        Err(Error::new(ErrorKind::NotFound, format!("the type {name} has no `{member}`{hint}")))
    }
}

impl OpaqueMetatables for Exported {
    fn metatable(&self, converter: &Converter, name: &'static str) -> Result<Table> {
        let mut members = IndexMap::new();
        for own in lineage(converter.registry(), name).map(OpaqueInfo::members) {
            for field in &own.fields {
                members.entry(field.info.name()).or_insert_with(|| Member::Field(field.clone()));
            }
            for method in own.functions.iter().filter(|function| function.info.has_receiver()) {
                let function = converter.vm().anchor(exported_function(converter, method)?)?;
                members.entry(method.info.name()).or_insert(Member::Function(function));
            }
        }
        let metatable = converter.vm().table()?;
        let names = Rc::new(Names(name, members));
        let shared = names.clone();
        define(converter, &metatable, "__index", move |call, world| shared.read(call, world))?;
        define(converter, &metatable, "__newindex", move |call, world| names.write(call, world))?;
        define(converter, &metatable, "__tostring", move |call, world| {
            let value = call.get(0, world)?;
            let own = lineage(call.converter().registry(), name).find_map(|i| i.show(value, world));
            call.give(world, own.unwrap_or_else(|| Ok(name.to_owned()))?)
        })?;
        metatable.raw_set("__name", name).or_error()?;
        Ok(metatable)
    }
}
