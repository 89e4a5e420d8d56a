//! A host's own `mlua` userdata in reflected functions.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use mlua::{AnyUserData, Lua, UserData, Value};
use overlua_reflect::__private::{Data, ErrorExt, Reader, Remote, RemoteSource, Type};
use overlua_reflect::{Error, ErrorKind, Reflect, Result};

use super::Scripts;
use crate::convert::HostUserdata;
use crate::vm::OrError;

/// A Lua value that is an [`mlua::UserData`] of type `T`, as a parameter, a result or a property.
///
/// It keeps its own methods and its identity. It belongs to one Lua state, which it does not keep
/// open.
///
/// ```
/// use overlua::prelude::*;
/// use overlua::{Userdata, mlua};
///
/// struct Coin(i32);
/// impl mlua::UserData for Coin {}
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().attach(&mut world)?;
/// scripts.set_global(&mut world, "coin", Userdata::new(scripts.lua(), Coin(5))?)?;
/// let coin: Userdata<Coin> = scripts.eval(&mut world, "return coin")?;
/// assert_eq!(coin.borrow()?.0, 5);
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct Userdata<T>(Rc<HostUserdata>, PhantomData<fn(T) -> T>);

impl<T: 'static> Userdata<T> {
    /// Moves a value into Lua. A native body gets `lua` from [`Scripts::of`].
    pub fn new(lua: &Lua, value: T) -> Result<Self>
    where
        T: UserData + mlua::MaybeSend + mlua::MaybeSync,
    {
        Ok(Self::held(lua, lua.create_userdata(value).or_error()?))
    }

    fn held(lua: &Lua, value: AnyUserData) -> Self {
        let address = value.to_pointer().addr();
        Self(Rc::new(HostUserdata { value, lua: lua.weak(), address }), PhantomData)
    }

    /// Reads the value.
    ///
    /// # Errors
    /// It is borrowed mutably or has been taken out, or its Lua state is closed.
    pub fn borrow(&self) -> Result<impl Deref<Target = T>> {
        Ok(Borrowed { _open: self.open()?, guard: self.0.value.borrow::<T>().or_error()? })
    }

    /// Changes the value.
    ///
    /// # Errors
    /// It is borrowed or has been taken out, or its Lua state is closed.
    pub fn borrow_mut(&self) -> Result<impl DerefMut<Target = T>> {
        Ok(Borrowed { _open: self.open()?, guard: self.0.value.borrow_mut::<T>().or_error()? })
    }

    fn open(&self) -> Result<Lua> {
        let closed = || Error::new(ErrorKind::WrongWorld, "this userdata's Lua state is closed");
        self.0.lua.try_upgrade().ok_or_else(closed)
    }
}

struct Borrowed<G> {
    guard: G,
    _open: Lua,
}

impl<G: Deref> Deref for Borrowed<G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Borrowed<G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}

impl<T: 'static> Reflect for Userdata<T> {
    fn type_of() -> Type {
        Type::Foreign("userdata")
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        if let Data::Foreign(Remote { source, index }) = data {
            let found = match source.shared(index).map(Rc::downcast::<HostUserdata>) {
                Some(held) => held.ok().map(|held| Self(held, PhantomData)),
                None => {
                    match (source.extract(index)?.downcast_ref(), Scripts::of(reader.world())) {
                        (Some(Value::UserData(value)), Some(scripts)) => {
                            Some(Self::held(scripts.lua(), value.clone()))
                        }
                        _ => None,
                    }
                }
            };
            if let Some(found) = found
                && let _open = found.open()?
                && AnyUserData::type_id(&found.0.value) == Some(TypeId::of::<T>())
            {
                return Ok(found);
            }
        }
        let name = Type::Opaque(TypeId::of::<T>(), type_name::<T>());
        Err(data.mismatch(format_args!("a userdata of the Rust type {name}"), reader.world()))
    }

    fn data(&self) -> Data<'_> {
        Data::Foreign(Remote { source: self, index: 0 })
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

#[doc(hidden)]
impl<T> RemoteSource for Userdata<T> {
    fn type_name(&self, _: i32) -> &'static str {
        "userdata"
    }

    fn shared(&self, _: i32) -> Option<Rc<dyn Any>> {
        Some(self.0.clone())
    }

    fn identity(&self, _: i32) -> Option<usize> {
        Some(self.0.address)
    }
}

impl<T> Clone for Userdata<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> fmt::Debug for Userdata<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Userdata<{}>", type_name::<T>())
    }
}
