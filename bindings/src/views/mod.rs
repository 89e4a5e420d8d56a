//! Structs and containers in Lua.
//!
//! A view is a userdata that stands for a [`Node`](crate::convert::Node): a property, a part of
//! another node, or a value that Lua owns. It holds no pointer into Rust data, and finds its value
//! anew on each use. `convert` stores the views, and this folder has what scripts can do with them.
#![deny(unsafe_code)]

mod access;
mod copies;
mod edit;
#[allow(unsafe_code)]
mod ffi_fields;
mod lists;
#[allow(unsafe_code)]
mod metamethods;
mod operators;
mod sort;
mod text;
mod types;

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, Table};
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use crate::calls::{builtin, define};
use crate::convert::Converter;
use crate::vm::{Anchor, OrError, Part};

/// The methods of one world's views.
pub(crate) struct Views {
    /// The members of each struct or enum that scripts have used, by its Rust type.
    types: RefCell<FxHashMap<TypeId, Rc<types::Members>>>,
    /// A table of the methods of lists.
    list_methods: Anchor,
}

impl Views {
    /// Hands the metatable of views to `converter`, and defines `Copy` and `ToTable`. With
    /// `call_number`, `next` remembers nothing from one of the host's calls to the following.
    pub(crate) fn install(
        converter: &Converter,
        globals: &Table,
        call_number: Option<Function>,
    ) -> Result<Rc<Self>> {
        let vm = converter.vm();
        let list_methods = vm.anchor(lists::methods(converter)?)?;
        let views = Rc::new(Self { types: RefCell::default(), list_methods });
        let metatable = vm.table()?;
        let (pairs, adapt_move, plain_list): (Function, Function, Table) =
            vm.run_own(include_str!("views.lua"), builtin(converter, access::keys)?)?;
        metatable.raw_set("__pairs", pairs).or_error()?;
        let next: Function =
            vm.run_own(include_str!("next.lua"), (builtin(converter, access::keys)?, call_number))?;
        metatable.raw_set("__next", next).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
        metamethods::install(&views, converter, &metatable)?;
        operators::install(&views, converter, &metatable)?;
        let captured = views.clone();
        define(converter, &metatable, "__tostring", move |call, world| {
            text::tostring(&captured, call, world)
        })?;
        converter.views().install(vm, &metatable, &plain_list)?;
        ffi_fields::install(converter, &metatable)?;
        lists::adapt_table_library(converter, globals, &metatable, &adapt_move)?;
        define(converter, globals, "Copy", copies::copy)?;
        define(converter, globals, "ToTable", copies::to_table)?;
        Ok(views)
    }

    /// Forgets the members of all types. The world is gone, so no view can be used again.
    pub(crate) fn clear(&self) {
        self.types.take();
    }
}
