//! Structs and enums, as the registry describes them.

use std::any::{Any, TypeId, type_name};
use std::fmt;

use super::function::{Declared, FunctionInfo};
use super::operator::OperatorInfo;
use super::property::ConstantInfo;
use crate::dispatch::{Frame, Params};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Convert, Reflect, Reflected, StaticConversion, Type, convert};
use crate::world::World;

/// A struct or an enum that derives [`Reflect`].
#[derive(Clone)]
pub struct TypeInfo {
    name: &'static str,
    doc: &'static str,
    pub(super) rust_name: &'static str,
    type_id: TypeId,
    convert: &'static StaticConversion,
    fields: Vec<FieldInfo>,
    variants: Vec<VariantInfo>,
    functions: Vec<(FunctionInfo, MethodBody)>,
    constants: Vec<ConstantInfo>,
    operators: Vec<OperatorInfo>,
    display: Option<fn(&dyn Reflected) -> Option<String>>,
}

/// A field of a struct, a variant or an opaque type.
#[derive(Clone, Debug)]
pub struct FieldInfo {
    name: &'static str,
    doc: &'static str,
    value_type: Type,
    default: bool,
}

/// A variant of an enum.
#[derive(Clone, Debug)]
pub struct VariantInfo {
    name: &'static str,
    doc: &'static str,
    fields: Vec<FieldInfo>,
}

/// Finds the value that a method is called on, once the arguments are converted.
pub trait Subject {
    /// The receiver of a `&self` or `self` method.
    fn get<'a>(&'a mut self, world: &'a World) -> Result<&'a dyn Reflected>;
    /// The receiver of a `&mut self` method.
    fn get_mut<'a>(&'a mut self, world: &'a mut World) -> Result<&'a mut dyn Reflected>;
}

/// A function of a struct or enum. One without a receiver ignores the subject.
pub type MethodBody = fn(&mut World, &mut dyn Subject, &FunctionInfo, &mut dyn Frame) -> Result<()>;

impl TypeInfo {
    /// The name that scripts and tools know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// The fields of a struct. An enum has none.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &FieldInfo> {
        self.fields.iter()
    }

    /// The variants of an enum. A struct has none.
    pub fn variants(&self) -> impl ExactSizeIterator<Item = &VariantInfo> {
        self.variants.iter()
    }

    /// Its methods, and its functions without a receiver.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &FunctionInfo> {
        self.functions.iter().map(|(function, _)| function)
    }

    /// Its constants.
    pub fn constants(&self) -> impl ExactSizeIterator<Item = &ConstantInfo> {
        self.constants.iter()
    }

    /// A type of a host's own reflection, so far without fields or variants.
    pub(crate) fn hosted(
        name: &'static str,
        type_id: TypeId,
        convert: &'static StaticConversion,
    ) -> Self {
        Self {
            rust_name: name,
            type_id,
            convert,
            ..Self::new::<()>(name, "", Vec::new(), Vec::new())
        }
    }

    pub(crate) fn set_fields(&mut self, fields: Vec<FieldInfo>) {
        self.fields = fields;
    }

    pub(crate) fn add_variant(&mut self, variant: VariantInfo) {
        self.variants.push(variant);
    }

    pub(super) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        let fields = self.fields().chain(self.variants().flat_map(VariantInfo::fields));
        (fields.map(FieldInfo::value_type))
            .chain(self.constants().map(ConstantInfo::value_type))
            .chain(self.functions().flat_map(FunctionInfo::mentioned_types))
            .chain(self.operators.iter().flat_map(OperatorInfo::mentioned_types))
    }

    pub(super) fn add_unless_taken(&mut self, function: FunctionInfo, body: MethodBody) {
        let is_new = self.functions().all(|other| other.name() != function.name())
            && self.constants().all(|other| other.name() != function.name());
        self.functions.push((function.belonging_to(self.name, self.functions.len()), body));
        if !is_new || self.check().is_err() {
            self.functions.pop();
        }
    }

    /// Scripts find fields and functions under one dot, so no two members may share a name.
    pub(super) fn check(&self) -> Result<()> {
        let fields = || self.fields().chain(self.variants().flat_map(VariantInfo::fields));
        let taken = |name: &str| {
            fields().any(|field| field.name == name) || self.variants().any(|v| v.name == name)
        };
        let constants = self.constants().map(ConstantInfo::name);
        match self.functions().map(FunctionInfo::name).chain(constants).find(|name| taken(name)) {
            Some(name) => {
                let message = format!("{}.{name} is declared twice; rename one", self.name);
                Err(Error::new(ErrorKind::Registration, message))
            }
            None => Ok(()),
        }
    }
}

/// For the macros and Overlua's own crates.
#[doc(hidden)]
impl TypeInfo {
    pub fn new<T: Reflect>(
        name: &'static str,
        doc: &'static str,
        fields: Vec<FieldInfo>,
        variants: Vec<VariantInfo>,
    ) -> Self {
        Self {
            name,
            doc,
            rust_name: type_name::<T>(),
            type_id: TypeId::of::<T>(),
            convert: &convert::<T>,
            fields,
            variants,
            functions: Vec::new(),
            constants: Vec::new(),
            operators: Vec::new(),
            display: None,
        }
    }

    pub fn add_function<P: Params, R: Reflect>(&mut self, declared: Declared, body: MethodBody) {
        let function = FunctionInfo::bodiless::<P, R>(declared);
        let function = function.belonging_to(self.name, self.functions.len());
        self.functions.push((function, body));
    }

    pub fn constant(
        &mut self,
        name: &'static str,
        doc: &'static str,
        value: fn() -> Box<dyn Reflected>,
    ) {
        self.constants.push(ConstantInfo::new(name, doc, value));
    }

    pub fn add_operator(&mut self, operator: OperatorInfo) {
        self.operators.push(operator);
    }

    pub fn set_display<T: fmt::Display + 'static>(&mut self) {
        self.display = Some(|value| value.downcast_ref().map(T::to_string));
    }

    /// Converts into this type.
    pub fn converter(&self) -> Convert {
        Convert::Static(self.convert)
    }

    /// Whether `value` is of this type.
    pub fn describes(&self, value: &dyn Reflected) -> bool {
        (value as &dyn Any).type_id() == self.type_id
    }

    /// Its operators. One operator stands once for each pair of operand types.
    pub fn operators(&self) -> &[OperatorInfo] {
        &self.operators
    }

    /// The value's own text, if its type declares one.
    pub fn display(&self, value: &dyn Reflected) -> Option<String> {
        self.display?(value)
    }

    /// Calls the function whose [`FunctionInfo::index`] is `index`.
    pub fn invoke(
        &self,
        world: &mut World,
        index: usize,
        subject: &mut dyn Subject,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        let (function, body) = &self.functions[index];
        body(world, subject, function, frame)
    }
}

impl fmt::Debug for TypeInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypeInfo").field("name", &self.name).finish_non_exhaustive()
    }
}

impl FieldInfo {
    #[doc(hidden)]
    pub fn new<T: Reflect>(name: &'static str, doc: &'static str, default: bool) -> Self {
        Self { name, doc, value_type: T::type_of(), default }
    }

    pub(crate) fn of_type(name: &'static str, value_type: Type, default: bool) -> Self {
        Self { name, doc: "", value_type, default }
    }

    pub(crate) fn set_doc(&mut self, doc: &'static str) {
        self.doc = doc;
    }

    /// Its name. The fields of a tuple struct or variant are `1`, `2` and so on.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// Its type as Rust spells it.
    pub fn type_name(&self) -> String {
        self.value_type.to_string()
    }

    /// Whether a table that is given for the struct may leave it out.
    pub fn is_optional(&self) -> bool {
        self.default || matches!(self.value_type, Type::Option(_) | Type::Any)
    }

    #[doc(hidden)]
    pub fn value_type(&self) -> &Type {
        &self.value_type
    }
}

impl VariantInfo {
    #[doc(hidden)]
    pub fn new(name: &'static str, doc: &'static str, fields: Vec<FieldInfo>) -> Self {
        Self { name, doc, fields }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// Its fields. Scripts see a variant that has none as its name.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &FieldInfo> {
        self.fields.iter()
    }
}
