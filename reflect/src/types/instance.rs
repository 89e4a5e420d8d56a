//! An opaque value whose type is known only at run time.

use std::any::{Any, TypeId, type_name};
use std::cell::{Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use crate::error::{Error, ErrorExt, ErrorKind, Result};

/// What keeps an opaque value alive.
pub(super) trait Holder: Any {
    fn get(&self) -> &dyn Any;

    /// `None` if the value is shared with code that does not know this holder.
    fn get_mut(&mut self) -> Option<&mut dyn Any> {
        None
    }
}

struct Alone<T>(T);

impl<T: 'static> Holder for Alone<T> {
    fn get(&self) -> &dyn Any {
        &self.0
    }

    fn get_mut(&mut self) -> Option<&mut dyn Any> {
        Some(&mut self.0)
    }
}

impl<T: 'static> Holder for Rc<T> {
    fn get(&self) -> &dyn Any {
        &**self
    }
}

impl<T: 'static> Holder for Arc<T> {
    fn get(&self) -> &dyn Any {
        &**self
    }
}

/// Leads from a value to the part of it that is its `Super`.
pub(crate) trait Upcast: Send + Sync {
    fn get<'a>(&self, value: &'a dyn Any) -> Option<&'a dyn Any>;
    fn get_mut<'a>(&self, value: &'a mut dyn Any) -> Option<&'a mut dyn Any>;
}

/// An opaque value, as Rust and scripts share it.
pub struct Instance {
    holder: RefCell<Box<dyn Holder>>,
    type_id: TypeId,
    rust_name: &'static str,
    identity: usize,
}

impl Instance {
    pub(super) fn owning<T: 'static>(value: T) -> Rc<Self> {
        Rc::new_cyclic(|this: &Weak<Self>| Self::new::<T>(Alone(value), this.as_ptr().addr()))
    }

    pub(super) fn new<T: 'static>(holder: impl Holder, identity: usize) -> Self {
        let holder = RefCell::new(Box::new(holder) as Box<dyn Holder>);
        Self { holder, type_id: TypeId::of::<T>(), rust_name: type_name::<T>(), identity }
    }

    /// The id of the value's Rust type.
    pub fn value_type(&self) -> TypeId {
        self.type_id
    }

    /// The full name of the value's Rust type.
    pub fn rust_name(&self) -> &'static str {
        self.rust_name
    }

    /// The same for all instances of one value, and for no other while this one lives.
    pub fn address(&self) -> usize {
        self.identity
    }

    /// The `Rc` or `Arc` that the value is behind.
    pub(super) fn pointer<P: Clone + 'static>(&self) -> Option<P> {
        let holder = self.holder.try_borrow().ok()?;
        (&**holder as &dyn Any).downcast_ref().cloned()
    }

    /// The part of the value that `path` leads to, which is a `T`.
    pub(super) fn borrow<T: 'static>(&self, path: &[Arc<dyn Upcast>]) -> Result<Ref<'_, T>> {
        let holder =
            self.holder.try_borrow().map_err(|_| self.refuse("is being changed by Rust"))?;
        let part = Ref::filter_map(holder, |holder| {
            path.iter().try_fold(holder.get(), |value, step| step.get(value))?.downcast_ref()
        });
        Ok(part.unwrap_or_else(|_| unreachable!("a path is made for the value's type and for `T`")))
    }

    pub(super) fn borrow_mut<T: 'static>(&self, path: &[Arc<dyn Upcast>]) -> Result<RefMut<'_, T>> {
        let holder =
            self.holder.try_borrow_mut().map_err(|_| self.refuse("is borrowed by Rust"))?;
        let part = RefMut::filter_map(holder, |holder| {
            path.iter()
                .try_fold(holder.get_mut()?, |value, step| step.get_mut(value))?
                .downcast_mut()
        });
        part.map_err(|_| self.refuse("is behind an `Rc` or `Arc`, so it cannot be changed"))
    }

    #[cold]
    fn refuse(&self, reason: &str) -> Error {
        Error::new(ErrorKind::Invalid, format!("this {} {reason}", short_name(self.rust_name)))
    }
}

/// A Rust type's name without its paths: `Mutex<Vec<u8>>`.
pub(super) fn short_name(full: &str) -> String {
    let words = full.split_inclusive(['<', '>', ',', '(', ')', '[', ']', '&', ' ']);
    words.map(|word| word.rsplit("::").next().unwrap_or(word)).collect()
}
