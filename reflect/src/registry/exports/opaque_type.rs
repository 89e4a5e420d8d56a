//! Declaring an opaque type.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::builder::{AddForeign, Exports, Last};
use super::info::{BaseLink, Get, OpaqueField, OpaqueInfo, Set};
use crate::error::Result;
use crate::registry::FieldInfo;
use crate::types::{Data, IntoValue, Opaque, Reader, Reflect, Tuple, Upcast, Values};
use crate::world::World;

/// Any Rust type with the members that scripts may use, for
/// [`Registry::export_type`](crate::Registry::export_type). The type needs no trait, so it may be
/// another crate's.
///
/// Its values cross as [`Opaque<T>`], `Rc<T>` or `Arc<T>`.
///
/// ```
/// # use overlua_reflect as overlua;
/// use std::path::PathBuf;
/// use overlua::{Opaque, OpaqueType, Registry};
///
/// let path = OpaqueType::<PathBuf>::new("Path")
///     .function("new", &["text"], |_, (text,): (String,)| Ok(Opaque::new(PathBuf::from(text))))
///     .field("is_absolute", |path| path.is_absolute())
///     .method_mut("push", &["part"], |path, (part,): (String,)| Ok(path.push(part)));
/// Registry::new().export_type(path)?;
/// # Ok::<(), overlua::Error>(())
/// ```
#[must_use]
pub struct OpaqueType<T> {
    info: OpaqueInfo,
    exports: Exports,
    exported: PhantomData<fn(T) -> T>,
}

fn read<V: Reflect>(data: Data<'_>, world: &World) -> Result<V> {
    V::read(data, &Reader::new(world))
}

impl<T: 'static> OpaqueType<T> {
    /// A type without members, which scripts find at `Native.<name>`.
    pub fn new(name: &'static str) -> Self {
        let info = OpaqueInfo {
            name,
            doc: "",
            rust_name: type_name::<T>(),
            type_id: TypeId::of::<T>(),
            base: None,
            members: Default::default(),
            show: None,
        };
        Self { info, exports: Exports { owner: name, ..Exports::new() }, exported: PhantomData }
    }

    /// Names its `Super`: a part of it, of a type that is exported earlier. It gets that type's
    /// members, and is taken wherever an `Opaque<B>` is.
    pub fn base<B: 'static>(mut self, get: fn(&T) -> &B, get_mut: fn(&mut T) -> &mut B) -> Self {
        self.info.base = Some(BaseLink {
            type_id: TypeId::of::<B>(),
            rust_name: type_name::<B>(),
            name: "",
            upcast: Arc::new(Part { get, get_mut }),
        });
        self
    }

    /// Makes `tostring` use its `Display`.
    pub fn display(mut self) -> Self
    where
        T: fmt::Display,
    {
        self.info.show =
            Some(Arc::new(|this, world| Ok(read::<Opaque<T>>(this, world)?.borrow()?.to_string())));
        self
    }

    /// Adds a read-only field.
    pub fn field<V: Reflect>(
        mut self,
        name: &'static str,
        get: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        let get: Arc<Get> = Arc::new(move |this, world| {
            Ok(Box::new(get(&*read::<Opaque<T>>(this, world)?.borrow()?)))
        });
        let info = FieldInfo::new::<V>(name, "", false);
        self.exports.members.fields.push(OpaqueField { info, get, set: None });
        self.exports.last = Last::Field;
        self
    }

    /// Adds a field that scripts can assign. Reading it gives a read-only copy.
    pub fn field_mut<V: Reflect>(
        self,
        name: &'static str,
        get: impl Fn(&T) -> V + Send + Sync + 'static,
        set: impl Fn(&mut T, V) + Send + Sync + 'static,
    ) -> Self {
        let set: Arc<Set> = Arc::new(move |this, value, world| {
            let (this, value) = (read::<Opaque<T>>(this, world)?, read(value, world)?);
            set(&mut *this.borrow_mut()?, value);
            Ok(())
        });
        let mut this = self.field(name, get);
        if let Some(field) = this.exports.members.fields.last_mut() {
            field.set = Some(set);
        }
        this
    }

    /// Adds a method that reads the value, with the names of its parameters.
    pub fn method<A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&T, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.method_with_world(name, params, move |_, this, args| body(&*this.borrow()?, args))
    }

    /// Adds a method that changes the value. It fails on one that is behind an `Rc` or `Arc`.
    pub fn method_mut<A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&mut T, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.method_with_world(name, params, move |_, this, args| {
            body(&mut *this.borrow_mut()?, args)
        })
    }

    /// Adds a method that gets the world. It borrows the value itself, and should let go of it
    /// before it calls anything that may run a script.
    pub fn method_with_world<A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&mut World, Opaque<T>, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let subject = |values: &dyn Values, world: &World| read(values.get(0, world)?, world);
        Self { exports: self.exports.add(name, params, true, subject, body), ..self }
    }

    /// Adds a function without a receiver. `Native.Name(…)` calls the one named `new`.
    pub fn function<A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&mut World, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self { exports: self.exports.function(name, params, body), ..self }
    }

    /// Adds a constant.
    pub fn constant(
        self,
        name: &'static str,
        value: impl IntoValue + Clone + Send + Sync + 'static,
    ) -> Self {
        Self { exports: self.exports.constant(name, value), ..self }
    }

    /// Documents the last member, or the type if there is none yet.
    pub fn doc(mut self, doc: &'static str) -> Self {
        match self.exports.last {
            Last::Nothing => self.info.doc = doc,
            _ => self.exports = self.exports.doc(doc),
        }
        self
    }

    pub(crate) fn finish(self) -> OpaqueInfo {
        OpaqueInfo { members: self.exports.members, ..self.info }
    }
}

impl<T> AddForeign for OpaqueType<T> {
    fn add_foreign(
        self,
        name: &'static str,
        params: &[(&'static str, &'static str)],
        results: &[&'static str],
        body: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self { exports: self.exports.add_foreign(name, params, results, body), ..self }
    }
}

impl<T> fmt::Debug for OpaqueType<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.info.name).field(&self.exports).finish()
    }
}

struct Part<T, B> {
    get: fn(&T) -> &B,
    get_mut: fn(&mut T) -> &mut B,
}

impl<T: 'static, B: 'static> Upcast for Part<T, B> {
    fn get<'a>(&self, value: &'a dyn Any) -> Option<&'a dyn Any> {
        Some((self.get)(value.downcast_ref()?))
    }

    fn get_mut<'a>(&self, value: &'a mut dyn Any) -> Option<&'a mut dyn Any> {
        Some((self.get_mut)(value.downcast_mut()?))
    }
}
