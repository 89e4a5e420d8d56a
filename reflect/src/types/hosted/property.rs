//! Properties whose values are in a host's storage.

use std::any::Any;
use std::cell::OnceCell;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::layout::Layout;
use super::proxy::Proxies;
use super::shape::Form;
use super::{Reflection, Storage, WriteAccess};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Convert, Data, Reader, Reflected, Type, Values};
use crate::world::{Handle, World};

/// A [`Storage`] and its type, without their Rust types. `index` is that of the property.
pub(crate) trait HostedProperty: Send + Sync {
    fn value_type(&self) -> Type;
    fn converter(&self) -> Convert;
    fn get<'w>(
        &self,
        world: &'w World,
        object: Handle,
        index: usize,
    ) -> Result<Option<&'w dyn Reflected>>;
    fn get_mut<'w>(
        &self,
        world: &'w mut World,
        object: Handle,
    ) -> Result<Option<&'w mut dyn Reflected>>;
    /// Whether the object has the value, if the type is a struct. It leaves every error to
    /// [`get`](Self::get).
    fn has_struct(&self, world: &World, object: Handle) -> Option<bool>;
    /// The field `key` of a struct, if that is a number or a boolean, which needs no proxy. It leaves
    /// every error to [`get`](Self::get).
    fn scalar_field<'w>(
        &self,
        world: &'w World,
        object: Handle,
        key: Data<'_>,
    ) -> Option<&'w dyn Reflected>;
    /// Like [`scalar_field`](Self::scalar_field), to change it.
    fn scalar_field_mut<'w>(
        &self,
        world: &'w mut World,
        object: Handle,
        key: Data<'_>,
    ) -> Option<&'w mut dyn Reflected>;
    /// Converts the first of `values` and stores it. Nil takes the value away.
    fn assign(
        &self,
        world: &mut World,
        object: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()>;
}

/// Invariant: it is a property of the class `S::Class`, so each object that it is given is one.
struct Property<R: Reflection, S>(&'static Layout<R>, S);

/// The property must be added to the storage's class.
pub(crate) fn hosted_property<R: Reflection>(
    of: R::Type,
    storage: impl Storage<Reflection = R>,
) -> Arc<dyn HostedProperty> {
    Arc::new(Property(Layout::of(of), storage))
}

/// A world's proxies of hosted properties: a list with one node for each reflection.
#[derive(Default)]
pub(crate) struct Roots {
    first: OnceCell<(Box<dyn Any>, Box<Roots>)>,
    flushes: u8,
}

impl Roots {
    /// Counts a flush. Every 256th frees the proxies, whose number follows all that scripts have read.
    pub(crate) fn flush(&mut self) {
        self.flushes = self.flushes.wrapping_add(1);
        if self.flushes == 0 {
            self.first.take();
        }
    }

    fn of<R: Reflection>(&self) -> &Proxies<R> {
        let (own, rest) = self.first.get_or_init(|| (Box::<Proxies<R>>::default(), Box::default()));
        own.downcast_ref().unwrap_or_else(|| rest.of())
    }

    fn of_mut<R: Reflection>(&mut self) -> Option<&mut Proxies<R>> {
        self.of::<R>();
        let (own, rest) = self.first.get_mut()?;
        own.downcast_mut().or_else(|| rest.of_mut())
    }
}

impl<R: Reflection, S: Storage<Reflection = R>> HostedProperty for Property<R, S> {
    fn value_type(&self) -> Type {
        self.0.type_of()
    }

    fn converter(&self) -> Convert {
        self.0.converter()
    }

    fn has_struct(&self, world: &World, object: Handle) -> Option<bool> {
        let Form::Struct(..) = self.0.form else { return None };
        Some(self.1.get(world, object.retype()).ok()?.is_some())
    }

    fn get<'w>(
        &self,
        world: &'w World,
        object: Handle,
        index: usize,
    ) -> Result<Option<&'w dyn Reflected>> {
        let Some(value) = self.1.get(world, object.retype())? else { return Ok(None) };
        let slot = world.object(object)?.slot() as usize;
        let key =
            slot.checked_mul(1 << 12).filter(|_| index < 1 << 12).ok_or_else(too_many)? + index;
        let host = || world.resource::<Rc<R>>().ok().cloned();
        // SAFETY: `Storage::get` works for any lifetime, so the value lasts while the world is shared.
        Ok(unsafe { world.hosted_roots.of::<R>().aim(key, self.0, value, host) })
    }

    fn get_mut<'w>(
        &self,
        world: &'w mut World,
        object: Handle,
    ) -> Result<Option<&'w mut dyn Reflected>> {
        let host = world.resource::<Rc<R>>().ok().cloned();
        let value = self.1.get_mut(WriteAccess(world), object.retype())?;
        let Some(value) = value.map(NonNull::from) else { return Ok(None) };
        let roots = &mut world.hosted_roots;
        // SAFETY: the result borrows the whole world, so one proxy serves all properties. The value
        // is not among the roots, which no host can reach, and nothing else has been touched since.
        Ok(roots
            .of_mut::<R>()
            .and_then(|roots| unsafe { roots.aim_mut(0, self.0, value, || host) }))
    }

    fn scalar_field<'w>(
        &self,
        world: &'w World,
        object: Handle,
        key: Data<'_>,
    ) -> Option<&'w dyn Reflected> {
        let (index, native) = self.0.scalar_field(key)?;
        let value = self.1.get(world, object.retype()).ok()??;
        (native.cast)(R::as_any(R::part(value, index)?)?)
    }

    fn scalar_field_mut<'w>(
        &self,
        world: &'w mut World,
        object: Handle,
        key: Data<'_>,
    ) -> Option<&'w mut dyn Reflected> {
        let (index, native) = self.0.scalar_field(key)?;
        let value = self.1.get_mut(WriteAccess(world), object.retype()).ok()??;
        (native.cast_mut)(R::as_any_mut(R::part_mut(value, index)?)?)
    }

    fn assign(
        &self,
        world: &mut World,
        object: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()> {
        let value = values.get(0, world).and_then(|data| match data {
            Data::Nil => Ok(None),
            data => self.0.read(data, &Reader::new(world)).map(Some),
        });
        let value = value.map_err(|error| world.about_property(error, object, index))?;
        // Storing may run the host's code, and that may assign again.
        let depth = world.depth().clone();
        let _counted = depth.enter()?;
        self.1.set(world, object.retype(), value)
    }
}

#[cold]
fn too_many() -> Error {
    Error::new(ErrorKind::Limit, "there are too many objects or properties for hosted values")
}
