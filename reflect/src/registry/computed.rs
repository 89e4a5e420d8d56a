//! Properties whose value a function gives, and another may take.

use std::marker::PhantomData;
use std::sync::Arc;

use super::class::Class;
use super::property::PropertyInfo;
use super::spec::ClassSpec;
use crate::error::Result;
use crate::types::{Reader, Reflect, Reflected, Values};
use crate::world::{Handle, This, World};

pub(crate) type Getter = Arc<dyn Fn(&World, Handle) -> Result<Box<dyn Reflected>> + Send + Sync>;

/// Converts the first of the values and gives it to the setter. It takes the property's index, to
/// name it in an error.
pub(crate) type Setter =
    Arc<dyn Fn(&mut World, Handle, usize, &dyn Values) -> Result<()> + Send + Sync>;

/// A computed property of the class `T` and the type `V`, which may yet get a setter.
pub struct Computed<'a, T, V>(&'a mut PropertyInfo, PhantomData<fn(T, V)>);

impl ClassSpec {
    /// Adds a read-only property whose value `get` gives.
    pub fn getter<T: Class, V: Reflect>(
        &mut self,
        name: &'static str,
        doc: &'static str,
        get: fn(&T) -> Result<V>,
    ) -> Computed<'_, T, V> {
        let getter: Getter = Arc::new(move |world, object| {
            Ok(Box::new(get(world.get(world.downcast::<T>(object)?)?)?))
        });
        let property = PropertyInfo::computed::<V>(name, doc, getter);
        Computed(self.properties.push_mut(property), PhantomData)
    }
}

impl<T: Class, V: Reflect> Computed<'_, T, V> {
    /// Lets scripts and tools assign the property.
    pub fn setter(self, set: fn(This<'_, T>, V) -> Result<()>) {
        self.0.set_setter(Arc::new(move |world, object, index, values| {
            let value = values.get(0, world).and_then(|data| V::read(data, &Reader::new(world)));
            let value = value.map_err(|error| world.about_property(error, object, index))?;
            let object = world.downcast::<T>(object)?;
            set(world.get_mut(object)?, value)
        }));
    }
}
