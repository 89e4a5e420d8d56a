//! Host state that native bodies can reach.

use std::any::{TypeId, type_name};

use super::World;
use crate::error::{Error, ErrorExt, ErrorKind, Result};

impl World {
    /// Keeps one value of type `R`, and returns the one it replaces.
    pub fn insert_resource<R: 'static>(&mut self, resource: R) -> Option<R> {
        let old = self.resources.insert(TypeId::of::<R>(), Box::new(resource))?;
        old.downcast().ok().map(|old| *old)
    }

    /// Takes the resource of type `R` out.
    pub fn remove_resource<R: 'static>(&mut self) -> Option<R> {
        self.resources.remove(&TypeId::of::<R>())?.downcast().ok().map(|old| *old)
    }

    /// The resource of type `R`.
    #[inline]
    pub fn resource<R: 'static>(&self) -> Result<&R> {
        let found = self.resources.get(&TypeId::of::<R>());
        found.and_then(|resource| resource.downcast_ref()).ok_or_else(absent::<R>)
    }

    /// The resource of type `R`, to change it.
    #[inline]
    pub fn resource_mut<R: 'static>(&mut self) -> Result<&mut R> {
        let found = self.resources.get_mut(&TypeId::of::<R>());
        found.and_then(|resource| resource.downcast_mut()).ok_or_else(absent::<R>)
    }
}

#[cold]
#[inline(never)]
fn absent<R>() -> Error {
    let name = type_name::<R>();
    let message = format!("the world has no resource `{name}`; add one with `insert_resource`");
    Error::new(ErrorKind::NotFound, message)
}
