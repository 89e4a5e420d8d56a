//! Classes as values.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use super::data::Data;
use super::description::Type;
use super::parts::{Parts, Plain};
use super::reader::Reader;
use super::reflect::Reflect;
use super::value::Value;
use crate::error::Result;
use crate::registry::{AnyClass, Class, ClassInfo, Inherits, Kind};
use crate::world::{Handle, Spawn, World};

/// The class `T` or one of its subclasses, as a value. Scripts give it as `Native.Goblin`.
/// It may be a script's class, which they can also give by its full name.
///
/// `ClassOf` alone is any class. The default of `ClassOf<T>` is `T` itself.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{ClassOf, Spawn};
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # #[derive(overlua::Class, Default)]
/// # struct Goblin { #[base] actor: Actor }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Goblin>()?;
/// # let mut world = overlua::World::new(registry);
///
/// let summons = ClassOf::<Actor>::new::<Goblin>();
/// let minion = summons.spawn(&mut world, Spawn::new())?;
/// assert_eq!(world.class_of(minion)?.name(), "Goblin");
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct ClassOf<T = AnyClass> {
    name: &'static str,
    bound: PhantomData<fn() -> T>,
}

impl<T> ClassOf<T> {
    fn named(name: &'static str) -> Self {
        Self { name, bound: PhantomData }
    }

    /// The class `C`.
    pub fn new<C: Inherits<T>>() -> Self
    where
        T: Class,
    {
        Self::named(C::NAME)
    }

    /// The name that scripts and tools know the class by.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The same class with its bound forgotten.
    pub fn erase(self) -> ClassOf {
        ClassOf::named(self.name)
    }
}

impl<T: Kind> ClassOf<T> {
    /// Spawns the class's default value.
    ///
    /// # Errors
    /// The world lacks the class, it has no `Default`, or an `Initialize` fails.
    pub fn spawn(self, world: &mut World, options: Spawn) -> Result<Handle<T>> {
        // In another registry the name may belong to an unrelated class.
        Self::read(self.data(), &Reader::new(world))?;
        world.spawn_by_name(self.name, options).and_then(|object| world.downcast(object))
    }
}

impl From<&ClassInfo> for ClassOf {
    fn from(class: &ClassInfo) -> Self {
        Self::named(class.name())
    }
}

impl<T: Kind> Reflect for ClassOf<T> {
    fn type_of() -> Type {
        Type::Class(if let Type::Object(class) = T::object_type() { class } else { None })
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let catalog = reader.world().catalog();
        let class = match data {
            Data::Class(index) => Some(index),
            Data::Bytes(name) => {
                str::from_utf8(name).ok().and_then(|name| catalog.find_script(name))
            }
            Data::Rust(value)
                if let Parts::Plain(plain) = value.as_parts()
                    && let Value::Class(class) = *plain.to_value()? =>
            {
                Some(catalog.find_any(class.name)?)
            }
            _ => None,
        };
        match class {
            Some(class) if T::accepts(catalog.native(class)) => {
                Ok(Self::named(catalog.name(class)))
            }
            Some(class) => Err(reader.mismatch::<Self>(Data::Class(class))),
            None => Err(reader.mismatch::<Self>(data)),
        }
    }

    /// A class's index is known only with a registry, so it crosses by name.
    fn data(&self) -> Data<'_> {
        Data::Rust(self)
    }

    fn duplicate(&self) -> Self {
        *self
    }

    fn parts(&self) -> Parts<'_> {
        Parts::Plain(self)
    }
}

impl<T> Plain for ClassOf<T> {
    fn to_value(&self) -> Result<Cow<'_, Value>> {
        Ok(Cow::Owned(Value::Class(self.erase())))
    }
}

impl<T: Class> Default for ClassOf<T> {
    fn default() -> Self {
        Self::named(T::NAME)
    }
}

impl<T> Clone for ClassOf<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ClassOf<T> {}

impl<T, U> PartialEq<ClassOf<U>> for ClassOf<T> {
    fn eq(&self, other: &ClassOf<U>) -> bool {
        self.name == other.name
    }
}

impl<T> Eq for ClassOf<T> {}

impl<T> Hash for ClassOf<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl<T> fmt::Debug for ClassOf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClassOf({})", self.name)
    }
}
