//! Managed objects that are one value.

use std::any::type_name;

use super::{Lifetime, Root};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{ClassBuilder, Describe};
use crate::types::Reflect;
use crate::world::World;

/// A ready-made managed class whose one property, `value`, is any reflected value.
///
/// Like any class, it is registered by `registry.register::<Boxed<i32>>()`, or along with a class
/// that mentions it.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Boxed, Registry, World};
///
/// let mut registry = Registry::new();
/// registry.register::<Boxed<i32>>()?;
/// let mut world = World::new(registry);
/// let count = world.boxed(3)?;
/// assert_eq!(world.get(count.handle())?.value, 3);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Boxed<V> {
    /// The value. Handles within it are traced.
    pub value: V,
}

/// `Boxed<i32>`: each `V` needs a class name of its own.
fn class_name<V>() -> &'static str {
    let path = type_name::<Boxed<V>>();
    &path[path.find("Boxed<").unwrap_or(0)..]
}

impl<V: Reflect> Describe for Boxed<V> {
    const CLASS_NAME: &'static str = "Boxed";

    fn members(class: &mut ClassBuilder<Self>) {
        class.rename(class_name::<V>()).lifetime(Lifetime::Managed);
        class.property("value", |this| &this.value, |this| &mut this.value);
        class.build_with(|world, object, lifetime, value| {
            let missing = || Error::new(ErrorKind::Conversion, "a saved `Boxed` has no `value`");
            let value = value.and_then(|value| value.downcast()).ok_or_else(missing)?;
            world.fill(object, Self { value }, lifetime)
        });
    }
}

impl World {
    /// Puts a value on the managed heap, and returns a root for it.
    ///
    /// # Errors
    /// `Boxed<V>` is not registered.
    pub fn boxed<V: Reflect>(&mut self, value: V) -> Result<Root<Boxed<V>>> {
        if self.registry.class_of::<Boxed<V>>().is_err() {
            let fix = format!("registry.register::<Boxed<{}>>()", V::type_of());
            let message = format!("to box this value, call `{fix}` before making the world");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        self.spawn_rooted(Boxed { value })
    }
}
