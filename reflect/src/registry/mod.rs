//! The registry: every class with its properties and functions, by name.

mod builder;
mod class;
mod class_info;
mod computed;
mod exports;
mod fit;
mod function;
mod group;
mod interface;
mod leaf;
mod operator;
mod property;
mod scalar_field;
mod spec;
mod type_info;

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

pub use builder::{ClassBuilder, Describe};
pub use class::{
    AnyClass, Class, Derived, Functions, Inherits, Kind, NoBase, NoFunctions, Probe, WithDefault,
    WithoutDefault,
};
pub use class_info::{ClassInfo, RESERVED_NAMES};
pub use exports::{
    AddForeign, ExportedBody, ExportedFunction, Exports, Members, OpaqueField, OpaqueInfo,
    OpaqueType,
};
pub(crate) use function::Native;
pub use function::{Declared, DynamicBody, FunctionInfo, ParamInfo, Passing};
pub use interface::{Interface, InterfaceInfo, InterfaceRef, call_interface, implements};
pub use leaf::{NoDeref, TypeProbe, pointer_to};
pub use operator::OperatorInfo;
pub(crate) use property::Cast;
pub use property::{ConstantInfo, PropertyInfo};
pub use spec::ClassSpec;
pub use type_info::{FieldInfo, Subject, TypeInfo, VariantInfo};

use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::types::{ClassRef, Reflect, Type, TypeRef};

/// The classes that a [`World`](crate::World) can hold.
///
/// It is cheap to clone and can be shared between threads. Clones are independent: registering
/// in one does not change another.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Registry};
///
/// #[derive(Class)]
/// struct Actor {
///     /// Zero is dead.
///     #[property]
///     health: i32,
/// }
///
/// #[derive(Class)]
/// struct Goblin {
///     #[base]
///     actor: Actor,
/// }
///
/// let mut registry = Registry::new();
/// registry.register::<Goblin>()?; // its base comes along
///
/// let goblin = registry.class("Goblin")?;
/// assert_eq!(goblin.base().map(|base| base.name()), Some("Actor"));
/// assert_eq!(goblin.property("health")?.doc(), "Zero is dead.");
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Registry(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    name2classes: IndexMap<&'static str, Arc<ClassInfo>>,
    by_type: FxHashMap<TypeId, usize>,
    name2types: IndexMap<&'static str, (TypeId, Arc<TypeInfo>)>,
    name2interfaces: IndexMap<&'static str, Arc<InterfaceInfo>>,
    exported: exports::Exported,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers `T`, its bases and every type that their members mention. Registering a class
    /// again does nothing.
    ///
    /// # Errors
    /// A name is taken, or a member clashes with another. The registry is then unchanged.
    pub fn register<T: Class>(&mut self) -> Result<&mut Self> {
        self.add_types(vec![Type::Object(Some(ClassRef::of::<T>()))])
    }

    /// Like [`register`](Self::register), with further members that are known only at run time. Any
    /// number of them may be overridable, but then no class can derive from `T`.
    ///
    /// Call it before registering any class that mentions `T`, since that registers `T` as it is.
    ///
    /// ```
    /// # use overlua_reflect as overlua;
    /// use overlua::{Class, Registry, World};
    ///
    /// #[derive(Class)]
    /// struct Prices;
    ///
    /// let mut registry = Registry::new();
    /// registry.register_with::<Prices>(|class| {
    ///     for (item, price) in [("sword", 30), ("shield", 20)] {
    ///         class.function(item, &[], move |_, ()| Ok(price)).overridable();
    ///     }
    /// })?;
    /// assert_eq!(World::new(registry).call_static::<i32>("Prices", "shield", ())?, 20);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `register`, or `T` is registered already. The registry is then unchanged.
    pub fn register_with<T: Class>(
        &mut self,
        members: impl FnOnce(&mut ClassBuilder<T>),
    ) -> Result<&mut Self> {
        if self.class_of::<T>().is_ok() {
            let message = format!("{} is registered already, and can get no more members", T::NAME);
            return Err(Error::new(ErrorKind::Registration, message));
        }
        let mut changed = self.clone();
        let mut mentioned = Vec::new();
        Arc::make_mut(&mut changed.0).add_spec(ClassBuilder::extended(members), &mut mentioned)?;
        changed.add_types(mentioned)?;
        *self = changed;
        Ok(self)
    }

    /// Registers the structs, enums and classes that `T` mentions, and those that their members
    /// mention. Only a type that no registered class mentions needs this.
    ///
    /// # Errors
    /// As for [`register`](Self::register).
    pub fn register_type<T: Reflect>(&mut self) -> Result<&mut Self> {
        self.add_types(vec![T::type_of()])
    }

    /// Registers everything that `pending` mentions, or nothing.
    fn add_types(&mut self, pending: Vec<Type>) -> Result<&mut Self> {
        let contents = Arc::make_mut(&mut self.0);
        let (classes, types) = (contents.name2classes.len(), contents.name2types.len());
        let interfaces = contents.name2interfaces.len();
        if let Err(error) = contents.add_all(pending) {
            contents.name2classes.truncate(classes);
            contents.by_type.retain(|_, index| *index < classes);
            contents.name2types.truncate(types);
            contents.name2interfaces.truncate(interfaces);
            return Err(error);
        }
        Ok(self)
    }

    /// The struct or enum with this name.
    pub fn type_info(&self, name: &str) -> Result<&TypeInfo> {
        named(&self.0.name2types, "struct or enum", name).map(|(_, info)| info.as_ref())
    }

    /// Every struct and enum, in the order of registration.
    pub fn types(&self) -> impl ExactSizeIterator<Item = &TypeInfo> {
        self.0.name2types.values().map(|(_, info)| info.as_ref())
    }

    /// The struct or enum with this name, and the id of its Rust type.
    #[doc(hidden)]
    pub fn find_type(&self, name: &str) -> Option<&(TypeId, Arc<TypeInfo>)> {
        self.0.name2types.get(name)
    }

    /// The interfaces, in the order of registration.
    pub fn interfaces(&self) -> impl ExactSizeIterator<Item = &InterfaceInfo> {
        self.0.name2interfaces.values().map(Arc::as_ref)
    }

    /// The interface with this name.
    pub fn interface(&self, name: &str) -> Result<&InterfaceInfo> {
        named(&self.0.name2interfaces, "interface", name).map(Arc::as_ref)
    }

    /// The class with this name.
    pub fn class(&self, name: &str) -> Result<&ClassInfo> {
        named(&self.0.name2classes, "class", name).map(Arc::as_ref)
    }

    /// The class of the Rust type `T`.
    #[inline]
    pub fn class_of<T: Class>(&self) -> Result<&ClassInfo> {
        match self.0.by_type.get(&TypeId::of::<T>()) {
            Some(&index) => Ok(self.class_at(index)),
            None => Err(unregistered(T::NAME)),
        }
    }

    /// Every class in the order of registration, which puts bases first.
    pub fn classes(&self) -> impl ExactSizeIterator<Item = &ClassInfo> {
        self.0.name2classes.values().map(Arc::as_ref)
    }

    /// The class whose [`ClassInfo::index`] is `index`.
    #[doc(hidden)]
    #[inline]
    pub fn class_at(&self, index: usize) -> &Arc<ClassInfo> {
        &self.0.name2classes[index]
    }
}

/// The entry with this name. `what` says in an error what the entries are.
fn named<'a, V>(all: &'a IndexMap<&'static str, V>, what: &str, name: &str) -> Result<&'a V> {
    all.get(name).ok_or_else(|| {
        let hint = did_you_mean(name, all.keys().copied());
        Error::new(ErrorKind::NotFound, format!("there is no {what} `{name}`{hint}"))
    })
}

#[cold]
fn unregistered(name: &str) -> Error {
    let fix = format!("call `registry.register::<{name}>()` before making the world");
    Error::new(ErrorKind::NotFound, format!("the class {name} is not registered; {fix}"))
}

impl Contents {
    fn add_all(&mut self, mut pending: Vec<Type>) -> Result<()> {
        while let Some(next) = pending.pop() {
            let mut parts = Vec::new();
            next.walk(&mut |part| parts.push(part.clone()));
            for part in parts {
                match part {
                    Type::Object(Some(class)) | Type::Class(Some(class)) => {
                        self.add_class(class, &mut pending)?;
                    }
                    Type::Named(named) => self.add_named(named, &mut pending)?,
                    Type::Interface(interface) => {
                        _ = self.add_interface(interface, &mut pending)?
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The Rust name of what has this name. Everything under `Native` shares one set of names.
    fn holder_of(&self, name: &str) -> Option<&'static str> {
        (self.name2classes.get(name).map(|class| class.rust_name))
            .or_else(|| Some(self.name2types.get(name)?.1.rust_name))
            .or_else(|| Some(self.name2interfaces.get(name)?.rust_name))
            .or_else(|| self.exported.holder_of(name))
    }

    /// `attribute` is the one that renames.
    fn check_free(&self, name: &str, rust_name: &str, attribute: &str) -> Result<()> {
        let Some(other) = self.holder_of(name) else { return Ok(()) };
        let what = if attribute == "class" { "class" } else { "type" };
        let message = format!(
            "the {what} name `{name}` is taken by `{other}`; \
             rename `{rust_name}` with `#[{attribute}(name = \"…\")]`"
        );
        Err(Error::new(ErrorKind::Registration, message))
    }

    fn add_named(&mut self, named: TypeRef, mentioned: &mut Vec<Type>) -> Result<()> {
        if self.name2types.get(named.name).is_some_and(|(id, _)| *id == named.type_id) {
            return Ok(());
        }
        let mut info = (named.describe)();
        if !self.join_groups(&mut info, named.type_id) {
            self.check_free(named.name, info.rust_name, "reflect")?;
        }
        info.check()?;
        mentioned.extend(info.mentioned_types().cloned());
        self.name2types.insert(named.name, (named.type_id, Arc::new(info)));
        Ok(())
    }

    fn add_interface(
        &mut self,
        interface: InterfaceRef,
        mentioned: &mut Vec<Type>,
    ) -> Result<Arc<InterfaceInfo>> {
        let known = self.name2interfaces.get(interface.name);
        if let Some(known) = known.filter(|known| known.type_id == interface.type_id) {
            return Ok(known.clone());
        }
        let (name, info) = (interface.name, Arc::new((interface.describe)()));
        if let Some(other) = self.holder_of(name) {
            let own = info.rust_name;
            let message = format!("the name `{name}` is taken by `{other}`; rename `{own}`");
            return Err(Error::new(ErrorKind::Registration, message));
        }
        mentioned.extend(info.mentioned_types().cloned());
        self.name2interfaces.insert(name, info.clone());
        Ok(info)
    }

    fn add_class(&mut self, class: ClassRef, mentioned: &mut Vec<Type>) -> Result<usize> {
        if let Some(&index) = self.by_type.get(&class.type_id) {
            return Ok(index);
        }
        self.add_spec((class.describe)(), mentioned)
    }

    fn add_spec(&mut self, spec: ClassSpec, mentioned: &mut Vec<Type>) -> Result<usize> {
        let type_id = spec.type_id;
        let base = spec.base.map(|(base, _)| self.add_class(base, mentioned)).transpose()?;
        // The slots of a derived class are fixed when it is compiled.
        if let Some(base) = base.map(|base| &self.name2classes[base])
            && base.slot_count() > spec.slots.start
        {
            let message = format!(
                "{} cannot derive from {}, which `register_with` has given overridable functions",
                spec.name,
                base.name()
            );
            return Err(Error::new(ErrorKind::Registration, message));
        }
        let interfaces = spec.interfaces.iter().map(|own| self.add_interface(*own, mentioned));
        let interfaces = interfaces.collect::<Result<Vec<_>>>()?;
        self.check_free(spec.name, spec.rust_name, "class")?;
        let index = self.name2classes.len();
        let mut info =
            ClassInfo::new(spec, base.map(|base| self.name2classes[base].clone()), index)?;
        interfaces.into_iter().try_for_each(|interface| info.add_interface(interface))?;
        mentioned.extend(info.mentioned_types().cloned());
        self.by_type.insert(type_id, index);
        self.name2classes.insert(info.name(), Arc::new(info));
        Ok(index)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.name2classes.keys()).finish()
    }
}
