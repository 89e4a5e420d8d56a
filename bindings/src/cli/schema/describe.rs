//! From a registry to its schema.

use overlua_reflect::__private::Pointee;
use overlua_reflect::__private::Type as Reflected;
use overlua_reflect::{
    ClassInfo, ConstantInfo, FieldInfo, FunctionInfo, InterfaceInfo, OpaqueInfo, Passing, Registry,
    TypeInfo,
};

use super::format::{Class, Document, FORMAT, Field, Function, Named, Operator, Type, Variant};
use crate::calls::changes_in_place;

/// What a function's `results` list.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Results {
    /// What Rust declares, as in the stored format.
    Declared,
    /// All that a script gets: also each `&mut` parameter that does not change in place.
    InLua,
}

pub(super) fn document(registry: &Registry, results: Results) -> Document {
    let from = Describer(registry, results);
    let types = (registry.types().map(|info| from.value(info)))
        .chain(registry.interfaces().map(|info| from.interface(info)))
        .chain(registry.opaque_types().map(|info| from.opaque(info)));
    Document {
        format: FORMAT,
        classes: sorted(registry.classes().map(|info| from.class(info)), |class| &class.name),
        types: sorted(types, |named| &named.name),
        functions: sorted(registry.functions().map(|info| from.function(info)), |f| &f.name),
        constants: sorted(registry.constants().map(|info| from.constant(info)), |c| &c.name),
    }
}

fn sorted<T>(items: impl Iterator<Item = T>, name: fn(&T) -> &String) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by(|a, b| name(a).cmp(name(b)));
    items
}

fn empty(name: &str, kind: &str, doc: &str) -> Named {
    let (base, fields, variants, functions, constants, operators) = Default::default();
    let (name, kind, doc) = (name.into(), kind.into(), doc.into());
    Named { name, kind, doc, base, fields, variants, functions, constants, operators }
}

struct Describer<'a>(&'a Registry, Results);

impl Describer<'_> {
    fn class(&self, info: &ClassInfo) -> Class {
        let (name, inherited) = (info.name(), info.base().map_or(0, |base| base.constants().len()));
        let properties = info.properties().filter(|p| p.declared_by() == name).map(|p| Field {
            readonly: p.is_readonly(),
            weak: p.is_weak(),
            ..self.plain(p.name(), p.doc(), p.value_type())
        });
        let functions = info.functions().filter(|function| function.declared_by() == name);
        Class {
            name: name.into(),
            doc: info.doc().into(),
            base: info.base().map(|base| base.name().into()),
            interfaces: sorted(info.interfaces().map(|own| own.name().into()), |name| name),
            module: info.module().map(Into::into),
            lifetime: info.lifetime().to_string(),
            has_default: info.has_default(),
            host_only: info.is_host_only(),
            properties: properties.collect(),
            functions: functions.map(|info| self.function(info)).collect(),
            constants: info.constants().skip(inherited).map(|info| self.constant(info)).collect(),
        }
    }

    fn value(&self, info: &TypeInfo) -> Named {
        let variants = info.variants().map(|variant| Variant {
            name: variant.name().into(),
            doc: variant.doc().into(),
            fields: variant.fields().map(|info| self.field(info)).collect(),
        });
        let operators = info.operators().iter().map(|op| Operator {
            name: op.name.into(),
            operands: [&op.left].into_iter().chain(&op.right).map(|of| self.of(of)).collect(),
            result: self.of(&op.result),
        });
        Named {
            fields: info.fields().map(|info| self.field(info)).collect(),
            variants: variants.collect(),
            functions: info.functions().map(|info| self.function(info)).collect(),
            constants: info.constants().map(|info| self.constant(info)).collect(),
            operators: operators.collect(),
            ..empty(
                info.name(),
                if info.variants().len() > 0 { "enum" } else { "struct" },
                info.doc(),
            )
        }
    }

    fn interface(&self, info: &InterfaceInfo) -> Named {
        let functions = info.functions().map(|info| self.function(info)).collect();
        Named { functions, ..empty(info.name(), "interface", info.doc()) }
    }

    fn opaque(&self, info: &OpaqueInfo) -> Named {
        let fields = info.fields().map(|field| Field {
            readonly: !info.is_writable(field.name()),
            ..self.plain(field.name(), field.doc(), field.value_type())
        });
        Named {
            base: info.base().map(Into::into),
            fields: fields.collect(),
            functions: info.functions().map(|info| self.function(info)).collect(),
            constants: info.constants().map(|info| self.constant(info)).collect(),
            ..empty(info.name(), "opaque", info.doc())
        }
    }

    fn plain(&self, name: &str, doc: &str, value_type: &Reflected) -> Field {
        let (name, doc, of) = (name.into(), doc.into(), self.of(value_type));
        Field { name, doc, of, readonly: false, weak: false, optional: false, writes_back: false }
    }

    fn field(&self, info: &FieldInfo) -> Field {
        Field {
            optional: info.is_optional(),
            ..self.plain(info.name(), info.doc(), info.value_type())
        }
    }

    fn constant(&self, info: &ConstantInfo) -> Field {
        Field { readonly: true, ..self.plain(info.name(), info.doc(), info.value_type()) }
    }

    fn function(&self, info: &FunctionInfo) -> Function {
        let params = info.params().iter().map(|param| Field {
            optional: param.has_default() || matches!(param.value_type(), Reflected::Option(_)),
            writes_back: param.passing() == Passing::Mut,
            ..self.plain(param.name(), "", param.value_type())
        });
        let further = info.params().iter().filter(|param| {
            self.1 == Results::InLua && param.passing() == Passing::Mut && !changes_in_place(param)
        });
        let results = info.results().iter().chain(further.map(|param| param.value_type()));
        Function {
            name: info.name().into(),
            doc: info.doc().into(),
            receiver: info.has_receiver(),
            overridable: info.is_overridable(),
            latent: info.is_latent(),
            params: params.collect(),
            results: results.map(|result| self.of(result)).collect(),
        }
    }

    fn of(&self, reflected: &Reflected) -> Type {
        let boxed = |inner: &Reflected| Box::new(self.of(inner));
        let row = |inner: &Reflected| match self.of(inner) {
            Type::Tuple { items } => items,
            single => vec![single],
        };
        match reflected {
            Reflected::Bool => Type::Bool,
            Reflected::Int(name) => Type::Int { name: name.to_string() },
            Reflected::Float(name) => Type::Float { name: name.to_string() },
            Reflected::String => Type::String,
            Reflected::Char => Type::Char,
            Reflected::Bytes => Type::Bytes,
            Reflected::Duration => Type::Duration,
            Reflected::Option(inner) => Type::Option { of: boxed(inner) },
            Reflected::Object(class) => {
                Type::Object { class: class.map(|class| class.name.into()) }
            }
            Reflected::Interface(interface) => Type::Object { class: Some(interface.name.into()) },
            Reflected::Class(class) => Type::Class { class: class.map(|class| class.name.into()) },
            Reflected::Tuple(items) => {
                Type::Tuple { items: items.iter().map(|of| self.of(of)).collect() }
            }
            Reflected::List(_, item) => Type::List { of: boxed(item) },
            Reflected::Array(item, length) => Type::Array { of: boxed(item), length: *length },
            Reflected::Map(_, key, value) => Type::Map { key: boxed(key), value: boxed(value) },
            Reflected::Set(_, item) => Type::Set { of: boxed(item) },
            Reflected::Named(named) => Type::Named { name: named.name.into() },
            Reflected::Serde(name) => Type::Serde { name: name.to_string() },
            Reflected::Opaque(id, _) => match self.0.opaque_of(*id) {
                Some(exported) => Type::Named { name: exported.name().into() },
                None if let Some(pointee) = Pointee::type_of(*id) => self.of(&pointee),
                None => Type::Opaque { name: reflected.to_string() },
            },
            Reflected::Foreign(notation) => Type::Lua { notation: notation.to_string() },
            Reflected::Event(args) => Type::Event { args: row(args) },
            Reflected::Delegate(args, result) => {
                Type::Delegate { args: row(args), results: row(result) }
            }
            Reflected::Any => Type::Any,
        }
    }
}
