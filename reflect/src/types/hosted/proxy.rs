//! The `Reflected` value that stands for one of a host's values.
//!
//! A `&dyn Reflected` has no room for the host's own wide pointer and its layout, so those are kept
//! in a proxy. A proxy keeps the proxies of its parts, and the world keeps those of its properties.
//! This file has all the `unsafe` code for that.
//!
//! Invariant: a proxy that does not own its value is *aimed* at the value just before a reference to
//! the proxy is given out, and that reference borrows whatever the value was borrowed from. A `&mut`
//! is given out only after aiming with a `&mut`. Aiming again while shared references are alive is
//! harmless, because the new pointer comes from the same shared borrow. Between such references the
//! pointer may dangle, and nothing reads it.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Reflection;
use super::layout::Layout;
use super::shape::Form;
use crate::types::Reflected;

pub(super) struct Proxy<R: Reflection> {
    layout: Cell<&'static Layout<R>>,
    value: Cell<NonNull<R::Value>>,
    /// Whether `value` comes from a `Box`. Such a proxy is never aimed.
    is_owner: bool,
    pub(super) host: Option<Rc<R>>,
    parts: Proxies<R>,
}

/// Proxies by a number that tells their values apart. Entries leave only under a `&mut`.
pub(super) struct Proxies<R: Reflection>(RefCell<FxHashMap<usize, Rc<Proxy<R>>>>);

impl<R: Reflection> Default for Proxies<R> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<R: Reflection> Proxies<R> {
    /// # Safety
    /// `value` stays valid for as long as any shared borrow of `self` that is alive now.
    #[inline]
    pub(super) unsafe fn aim<'a>(
        &'a self,
        key: usize,
        layout: &'static Layout<R>,
        value: &'a R::Value,
        host: impl FnOnce() -> Option<Rc<R>>,
    ) -> Option<&'a dyn Reflected> {
        if let Form::Native(_) = layout.form {
            return layout.native(value);
        }
        let mut all = self.0.borrow_mut();
        let proxy = all.entry(key).or_insert_with(|| Proxy::new(layout, value.into(), host()));
        proxy.layout.set(layout);
        proxy.value.set(value.into());
        // SAFETY: the map keeps the `Rc` while `self` is borrowed.
        Some(unsafe { &*Rc::as_ptr(proxy) })
    }

    /// # Safety
    /// `value` comes from a `&mut`, and is valid and used in no other way while `self` is borrowed.
    #[inline]
    pub(super) unsafe fn aim_mut(
        &mut self,
        key: usize,
        layout: &'static Layout<R>,
        mut value: NonNull<R::Value>,
        host: impl FnOnce() -> Option<Rc<R>>,
    ) -> Option<&mut dyn Reflected> {
        if let Form::Native(native) = &layout.form {
            // SAFETY: the caller lends the value for as long as `self`.
            return (native.cast_mut)(R::as_any_mut(unsafe { value.as_mut() })?);
        }
        let entry = self.0.get_mut().entry(key);
        let proxy = Rc::get_mut(entry.or_insert_with(|| Proxy::new(layout, value, host())))?;
        proxy.layout.set(layout);
        proxy.value.set(value);
        Some(proxy)
    }
}

impl<R: Reflection> Proxy<R> {
    fn new(layout: &'static Layout<R>, value: NonNull<R::Value>, host: Option<Rc<R>>) -> Rc<Self> {
        let parts = Proxies::default();
        Rc::new(Self { layout: layout.into(), value: value.into(), is_owner: false, host, parts })
    }

    pub(super) fn owning(
        layout: &'static Layout<R>,
        value: Box<R::Value>,
        host: Option<Rc<R>>,
    ) -> Self {
        let value = NonNull::from(Box::leak(value)).into();
        Self { layout: layout.into(), value, is_owner: true, host, parts: Proxies::default() }
    }

    pub(super) fn into_value(mut self) -> Option<Box<R::Value>> {
        self.take_value()
    }

    /// Afterwards the proxy may only be dropped.
    fn take_value(&mut self) -> Option<Box<R::Value>> {
        // SAFETY: the pointer is a leaked `Box`, and the flag makes this happen once.
        std::mem::take(&mut self.is_owner)
            .then(|| unsafe { Box::from_raw(self.value.get().as_ptr()) })
    }

    #[inline]
    pub(super) fn layout(&self) -> &'static Layout<R> {
        self.layout.get()
    }

    #[inline]
    pub(super) fn value(&self) -> &R::Value {
        // SAFETY: the proxy owns the value, or has been aimed at it for this borrow.
        unsafe { self.value.get().as_ref() }
    }

    #[inline]
    pub(super) fn value_mut(&mut self) -> &mut R::Value {
        // SAFETY: the proxy owns the value, or has been aimed at it with a `&mut` for this borrow.
        unsafe { self.value.get().as_mut() }
    }

    /// The part that `find` picks. `key` tells it from the others, or else its address does.
    #[inline]
    pub(super) fn part(
        &self,
        key: Option<usize>,
        layout: &'static Layout<R>,
        find: impl FnOnce(&R::Value) -> Option<&R::Value>,
    ) -> Option<&dyn Reflected> {
        let part = find(self.value())?;
        let key = key.unwrap_or_else(|| NonNull::from(part).addr().get());
        // SAFETY: `find` works for any lifetime, so the part lasts as long as the value is shared.
        unsafe { self.parts.aim(key, layout, part, || self.host.clone()) }
    }

    /// Like [`part`](Self::part), to change it.
    #[inline]
    pub(super) fn part_mut(
        &mut self,
        layout: &'static Layout<R>,
        find: impl FnOnce(&mut R::Value) -> Option<&mut R::Value>,
    ) -> Option<&mut dyn Reflected> {
        let part = NonNull::from(find(self.value_mut())?);
        // SAFETY: the result borrows `self`, the only way to the value. So one proxy serves all parts.
        unsafe { self.parts.aim_mut(0, layout, part, || self.host.clone()) }
    }

    /// The keys and values of a map, or each member of a set twice.
    pub(super) fn pairs(&self) -> impl Iterator<Item = [&dyn Reflected; 2]> {
        let key_layout = self.layout().item();
        let value_layout = self.layout().field(0, 1).unwrap_or(key_layout);
        R::entries(self.value()).enumerate().filter_map(move |(index, (key, value))| {
            // Addresses tell the parts of a look-up apart, and never come near these numbers.
            let number = usize::MAX - 2 * index;
            let host = || self.host.clone();
            // SAFETY: `entries` works for any lifetime, so both last as long as the value is shared.
            unsafe {
                let key = self.parts.aim(number, key_layout, key, host)?;
                Some([key, self.parts.aim(number - 1, value_layout, value, host)?])
            }
        })
    }
}

impl<R: Reflection> Drop for Proxy<R> {
    fn drop(&mut self) {
        drop(self.take_value());
    }
}
