//! Properties and constants.

use std::any::TypeId;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use super::computed::{Getter, Setter};
use super::function::FunctionInfo;
use super::scalar_field::{ScalarField, ScalarKind};
use crate::error::Result;
use crate::types::hosted::HostedProperty;
use crate::types::{Convert, ConvertFn, Reader, Reflect, Reflected, Type, Values};
use crate::world::{Handle, World};

/// A field, or a `#[getter]`, that scripts and tools can reach by name.
#[derive(Clone)]
pub struct PropertyInfo {
    access: Access,
    assign: Assign,
    convert: ConvertFn,
    /// The depth of the class that declares it.
    pub(crate) depth: usize,
    name: &'static str,
    doc: &'static str,
    declared_by: &'static str,
    value_type: Type,
    readonly: bool,
    weak: bool,
    transient: bool,
    /// The names that it has had in earlier saves.
    aliases: Vec<&'static str>,
    type_id: TypeId,
    /// The name of the function that hears of changes.
    notify: Option<&'static str>,
    pub(crate) notifier: Option<Notifier>,
}

/// The function that hears of changes to a property, once its class is joined.
#[derive(Clone, Copy)]
pub(crate) struct Notifier {
    pub(crate) function: usize,
    /// Whether the class has declared it, and so given it a native body.
    pub(crate) has_body: bool,
}

type Assign = fn(&mut World, Handle, usize, &dyn Values) -> Result<()>;
type Place = NonNull<dyn Reflected>;

/// Gives the address of a field its type.
pub(crate) type Cast = fn(NonNull<u8>) -> Place;

#[derive(Clone)]
enum Access {
    Field {
        offset: usize,
        scalar: Option<ScalarKind>,
        cast: Cast,
    },
    /// Takes the class's part of an object, and whether it may be changed.
    Accessors(Arc<dyn Fn(NonNull<u8>, bool) -> Place + Send + Sync>),
    /// The value has no place in the object.
    Computed(Getter, Option<Setter>),
    /// The value is in a host's storage.
    Hosted(Arc<dyn HostedProperty>),
}

/// Converts first and stores second, since the new value may be a view into the old one.
fn assign<V: Reflect>(
    world: &mut World,
    object: Handle,
    index: usize,
    values: &dyn Values,
) -> Result<()> {
    let value = V::read(values.get(0, world)?, &Reader::new(world))?;
    if let Some(place) = world.property_mut(object, index)?.downcast_mut() {
        *place = value;
    }
    Ok(())
}

impl PropertyInfo {
    fn new<V: Reflect>(name: &'static str, doc: &'static str, access: Access) -> Self {
        Self {
            access,
            assign: assign::<V>,
            convert: crate::types::convert::<V>,
            depth: 0,
            name,
            doc,
            declared_by: "",
            value_type: V::type_of(),
            // Replacing an event would drop listeners that are not the writer's to remove.
            readonly: V::type_of().has_listeners(),
            weak: false,
            transient: false,
            aliases: Vec::new(),
            type_id: TypeId::of::<V>(),
            notify: None,
            notifier: None,
        }
    }

    pub(super) fn field<V: Reflect>(name: &'static str, doc: &'static str, offset: usize) -> Self {
        let scalar = ScalarKind::of::<V>();
        Self::new::<V>(name, doc, Access::Field { offset, scalar, cast: |field| field.cast::<V>() })
    }

    /// The property must be added to the class `T`.
    pub(super) fn with_accessors<T: 'static, V: Reflect>(
        name: &'static str,
        get: fn(&T) -> &V,
        get_mut: fn(&mut T) -> &mut V,
    ) -> Self {
        let access = move |part: NonNull<u8>, exclusive: bool| -> Place {
            let mut part = part.cast::<T>();
            // SAFETY: only `place` calls this, with a `T` that may be borrowed in this way.
            unsafe {
                match exclusive {
                    true => NonNull::from(get_mut(part.as_mut())),
                    false => NonNull::from(get(part.as_ref())),
                }
            }
        };
        Self::new::<V>(name, "", Access::Accessors(Arc::new(access)))
    }

    pub(super) fn computed<V: Reflect>(name: &'static str, doc: &'static str, get: Getter) -> Self {
        Self { readonly: true, ..Self::new::<V>(name, doc, Access::Computed(get, None)) }
    }

    pub(super) fn in_storage(name: &'static str, hosted: Arc<dyn HostedProperty>) -> Self {
        let value_type = Type::Option(Box::new(hosted.value_type()));
        Self { value_type, ..Self::new::<()>(name, "", Access::Hosted(hosted)) }
    }

    #[inline]
    pub(crate) fn hosted(&self) -> Option<&Arc<dyn HostedProperty>> {
        if let Access::Hosted(hosted) = &self.access { Some(hosted) } else { None }
    }

    pub(super) fn set_setter(&mut self, setter: Setter) {
        if let Access::Computed(_, place) = &mut self.access {
            *place = Some(setter);
            self.readonly = false;
        }
    }

    #[inline]
    pub(crate) fn getter(&self) -> Option<&Getter> {
        if let Access::Computed(getter, _) = &self.access { Some(getter) } else { None }
    }

    #[inline]
    pub(crate) fn setter(&self) -> Option<&Setter> {
        if let Access::Computed(_, setter) = &self.access { setter.as_ref() } else { None }
    }

    pub(super) fn declare_in(&mut self, class: &'static str, depth: usize) {
        self.declared_by = class;
        self.depth = depth;
    }

    /// Where the value is, unless it is computed.
    ///
    /// # Safety
    /// `part` is the declaring class's part of an object, which the caller may read, and also
    /// write if `exclusive`.
    #[inline]
    pub(crate) unsafe fn place(&self, part: NonNull<u8>, exclusive: bool) -> Option<Place> {
        match &self.access {
            // SAFETY: the field lies within the part.
            Access::Field { offset, cast, .. } => Some(cast(unsafe { part.add(*offset) })),
            Access::Accessors(access) => Some(access(part, exclusive)),
            Access::Computed(..) | Access::Hosted(_) => None,
        }
    }

    /// If it is a field, its offset in the declaring class's part and its type.
    pub(crate) fn as_field(&self) -> Option<(usize, Cast)> {
        let Access::Field { offset, cast, .. } = self.access else { return None };
        Some((offset, cast))
    }

    /// `part` is the offset of the declaring class's part from an object's header.
    pub(super) fn scalar_field(&self, part: usize) -> Option<ScalarField> {
        let Access::Field { offset, scalar: Some(kind), .. } = self.access else { return None };
        Some(ScalarField {
            offset: part + offset,
            kind,
            writable: !self.readonly && self.notify.is_none(),
        })
    }

    #[inline]
    pub(crate) fn assigner(&self) -> Assign {
        self.assign
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// The name of the class that declares it.
    pub fn declared_by(&self) -> &str {
        self.declared_by
    }

    /// Its type as Rust spells it.
    pub fn type_name(&self) -> String {
        self.value_type.to_string()
    }

    /// Whether scripts and access by name are kept from changing it, at any depth.
    #[inline]
    pub fn is_readonly(&self) -> bool {
        self.readonly
    }

    /// Whether a `#[getter]` or a host's storage gives the property's value. Such a property is
    /// neither traced nor copied.
    #[inline]
    pub fn is_computed(&self) -> bool {
        matches!(self.access, Access::Computed(..) | Access::Hosted(_))
    }

    /// Whether the handles within it leave managed objects to be collected.
    pub fn is_weak(&self) -> bool {
        self.weak
    }

    /// The name of the function that hears of its changes, if it is `#[property(notify)]`.
    pub fn notifies(&self) -> Option<&'static str> {
        self.notify
    }

    /// That function, as it must be declared.
    pub(super) fn notify_function(&self) -> Option<FunctionInfo> {
        Some(FunctionInfo::notifier(self.notify?, self.value_type.clone(), self.type_id))
    }

    pub(super) fn is_traced(&self) -> bool {
        let plain =
            matches!(self.value_type, Type::Bool | Type::Int(_) | Type::Float(_) | Type::String);
        !plain && !self.weak && !self.is_computed()
    }
}

/// For the macros and Overlua's own crates.
#[doc(hidden)]
impl PropertyInfo {
    pub fn value_type(&self) -> &Type {
        &self.value_type
    }

    /// Whether it lies at a fixed offset, so that no code of the host's has to find it.
    pub fn is_field(&self) -> bool {
        matches!(self.access, Access::Field { .. })
    }

    /// Converts into its type.
    pub fn converter(&self) -> ConvertFn {
        self.convert
    }

    /// Converts into its type, if its value is in a host's storage.
    pub fn hosted_converter(&self) -> Option<Convert> {
        self.hosted().map(|hosted| hosted.converter())
    }

    pub fn set_readonly(&mut self) -> &mut Self {
        self.readonly = true;
        self
    }

    pub fn set_notify(&mut self, function: &'static str) -> &mut Self {
        self.notify = Some(function);
        self
    }

    pub fn set_weak(&mut self) -> &mut Self {
        self.weak = true;
        self
    }

    pub fn is_transient(&self) -> bool {
        self.transient
    }

    pub fn set_transient(&mut self) -> &mut Self {
        self.transient = true;
        self
    }

    pub fn aliases(&self) -> &[&'static str] {
        &self.aliases
    }

    pub fn add_alias(&mut self, alias: &'static str) -> &mut Self {
        self.aliases.push(alias);
        self
    }

    pub fn set_doc(&mut self, doc: &'static str) {
        self.doc = doc;
    }
}

impl fmt::Debug for PropertyInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}: {}", self.declared_by, self.name, self.value_type)
    }
}

/// A named value: a `#[constant]`, or an exported one.
#[derive(Clone)]
pub struct ConstantInfo {
    name: &'static str,
    doc: &'static str,
    value_type: Type,
    value: Arc<dyn Fn() -> Box<dyn Reflected> + Send + Sync>,
}

impl fmt::Debug for ConstantInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.value_type)
    }
}

impl ConstantInfo {
    pub(crate) fn new(
        name: &'static str,
        doc: &'static str,
        value: impl Fn() -> Box<dyn Reflected> + Send + Sync + 'static,
    ) -> Self {
        Self { name, doc, value_type: value().reflected_type(), value: Arc::new(value) }
    }

    pub(crate) fn set_doc(&mut self, doc: &'static str) {
        self.doc = doc;
    }

    /// Its name.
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

    #[doc(hidden)]
    pub fn value_type(&self) -> &Type {
        &self.value_type
    }

    #[doc(hidden)]
    pub fn value(&self) -> Box<dyn Reflected> {
        (self.value)()
    }
}
