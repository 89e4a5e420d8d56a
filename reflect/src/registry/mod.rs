//! The registry: every class with its properties and functions, by name.

mod builder;
mod class;
mod class_info;
mod function;
mod property;
mod spec;

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

pub use builder::{ClassBuilder, Describe};
pub use class::{AnyClass, Class, Inherits, Kind};
pub use class_info::ClassInfo;
pub use function::{FunctionInfo, ParamInfo, Passing};
pub use property::{ConstantInfo, PropertyInfo};

use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::types::internal::{ClassRef, Type};

pub(crate) mod internal {
    pub use super::class::{Functions, NoBase, NoFunctions, Probe, WithDefault, WithoutDefault};
    pub use super::class_info::RESERVED_NAMES;
    pub use super::function::{Declared, DynamicBody};
    pub use super::spec::ClassSpec;

    pub(crate) use super::function::Native;
}

/// The classes that a [`World`](crate::World) can hold.
///
/// It is cheap to clone and can be shared between threads. Clones are independent: registering
/// in one does not change another.
#[derive(Clone, Default)]
pub struct Registry(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    name2classes: IndexMap<&'static str, Arc<ClassInfo>>,
    by_type: FxHashMap<TypeId, usize>,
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

    /// Registers everything that `pending` mentions, or nothing.
    fn add_types(&mut self, mut pending: Vec<Type>) -> Result<&mut Self> {
        let contents = Arc::make_mut(&mut self.0);
        let before = contents.name2classes.len();
        while let Some(next) = pending.pop() {
            let mut classes = Vec::new();
            next.walk(&mut |part| {
                if let Type::Object(Some(class)) = part {
                    classes.push(*class);
                }
            });
            for class in classes {
                if let Err(error) = contents.add_class(class, &mut pending) {
                    contents.name2classes.truncate(before);
                    contents.by_type.retain(|_, index| *index < before);
                    return Err(error);
                }
            }
        }
        Ok(self)
    }

    /// The class with this name.
    pub fn class(&self, name: &str) -> Result<&ClassInfo> {
        self.0.name2classes.get(name).map(Arc::as_ref).ok_or_else(|| {
            let hint = did_you_mean(name, self.0.name2classes.keys().copied());
            Error::new(ErrorKind::NotFound, format!("there is no class `{name}`{hint}"))
        })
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

#[cold]
fn unregistered(name: &str) -> Error {
    let fix = format!("call `registry.register::<{name}>()` before making the world");
    Error::new(ErrorKind::NotFound, format!("the class {name} is not registered; {fix}"))
}

impl Contents {
    fn add_class(&mut self, class: ClassRef, mentioned: &mut Vec<Type>) -> Result<usize> {
        if let Some(&index) = self.by_type.get(&class.type_id) {
            return Ok(index);
        }
        let spec = (class.describe)();
        let base = spec.base.map(|(base, _)| self.add_class(base, mentioned)).transpose()?;
        if let Some(other) = self.name2classes.get(spec.name) {
            let message = format!(
                "the class name `{}` is taken by `{}`; rename `{}` with `#[class(name = \"…\")]`",
                spec.name, other.rust_name, spec.rust_name
            );
            return Err(Error::new(ErrorKind::Registration, message));
        }
        let index = self.name2classes.len();
        let info = ClassInfo::new(spec, base.map(|base| self.name2classes[base].clone()), index)?;
        mentioned.extend(info.mentioned_types().cloned());
        self.by_type.insert(class.type_id, index);
        self.name2classes.insert(info.name(), Arc::new(info));
        Ok(index)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.name2classes.keys()).finish()
    }
}
