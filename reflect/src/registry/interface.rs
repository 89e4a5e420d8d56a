//! Interfaces: named sets of functions that unrelated classes implement.

use std::any::{TypeId, type_name};
use std::fmt;

use super::class::Kind;
use super::class_info::ClassInfo;
use super::function::{Declared, FunctionInfo, Passing};
use crate::dispatch::{Params, call_dynamic};
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::types::{Reflect, Type};
use crate::world::{Handle, World};

/// A named set of functions that unrelated classes implement. `#[interface]` declares one.
///
/// It is a [`Kind`]: a `Handle` of it refers to an object of any class that implements it.
///
/// Its other items are hidden and may change, so do not implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an interface",
    note = "declare it as a trait with `#[interface]`"
)]
pub trait Interface: Kind + Sized {
    /// The name that scripts and tools know the interface by.
    const INTERFACE_NAME: &'static str;

    #[doc(hidden)]
    fn describe() -> InterfaceInfo;
}

/// An interface that a type or a class mentions, which is registered along with it.
#[derive(Clone, Copy, Debug)]
pub struct InterfaceRef {
    /// The interface's name.
    pub name: &'static str,
    pub(super) type_id: TypeId,
    pub(super) describe: fn() -> InterfaceInfo,
}

impl InterfaceRef {
    /// The reference to `I`.
    pub fn of<I: Interface>() -> Self {
        Self { name: I::INTERFACE_NAME, type_id: TypeId::of::<I>(), describe: I::describe }
    }
}

/// An interface in a [`Registry`](crate::Registry).
pub struct InterfaceInfo {
    name: &'static str,
    doc: &'static str,
    pub(super) rust_name: &'static str,
    pub(super) type_id: TypeId,
    functions: Vec<FunctionInfo>,
}

impl InterfaceInfo {
    /// The name that scripts and tools know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// Its functions.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &FunctionInfo> {
        self.functions.iter()
    }

    pub(super) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        self.functions().flat_map(FunctionInfo::mentioned_types)
    }

    /// Checks that `class` has each of its functions.
    pub(super) fn check(&self, class: &ClassInfo) -> Result<()> {
        let find = |wanted: &FunctionInfo| {
            let name = wanted.name();
            let reason = match class.find_function(name) {
                None => {
                    let hint = did_you_mean(name, class.functions().map(FunctionInfo::name));
                    format!("lacks `{}`{hint}", spell(wanted))
                }
                Some(found) if !found.is_overridable() => {
                    format!("its `{name}` is not overridable; mark it `#[overridable]`")
                }
                Some(found) if !found.has_signature_of(wanted) => {
                    format!("has `{}` in place of `{}`", spell(found), spell(wanted))
                }
                Some(_) => return Ok(()),
            };
            let message = format!("{} implements {}, but {reason}", class.name(), self.name);
            Err(Error::new(ErrorKind::Registration, message))
        };
        self.functions().try_for_each(find)
    }
}

/// A signature, for messages.
fn spell(function: &FunctionInfo) -> String {
    let params = function.params().iter().map(|param| {
        let passing = if param.passing() == Passing::Mut { "&mut " } else { "" };
        format!("{}: {passing}{}", param.name(), param.type_name())
    });
    let receiver = function.has_receiver().then(|| "self".to_owned());
    let params = receiver.into_iter().chain(params).collect::<Vec<_>>().join(", ");
    let result = match function.results() {
        [] => String::new(),
        [single] => format!(" -> {single}"),
        several => format!(" -> {}", Type::Tuple(several.to_vec())),
    };
    format!("{}({params}){result}", function.name())
}

/// For the macros.
#[doc(hidden)]
impl InterfaceInfo {
    pub fn new<I: Interface>(doc: &'static str) -> Self {
        let (rust_name, type_id) = (type_name::<I>(), TypeId::of::<I>());
        Self { name: I::INTERFACE_NAME, doc, rust_name, type_id, functions: Vec::new() }
    }

    pub fn add_function<P: Params, R: Reflect>(&mut self, declared: Declared) {
        let function = FunctionInfo::bodiless::<P, R>(declared);
        self.functions.push(function.belonging_to(self.name, self.functions.len()));
    }
}

impl fmt::Debug for InterfaceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterfaceInfo").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Whether objects of `class` are of the kind `I`.
#[inline]
pub fn implements<I: Interface>(class: &ClassInfo) -> bool {
    class.interfaces().any(|interface| interface.type_id == TypeId::of::<I>())
}

/// Calls the function of `I` with this name, and reaches the same layer as any other caller.
pub fn call_interface<I: Interface, P: Params, R: Reflect>(
    world: &mut World,
    object: Handle<I>,
    name: &str,
    args: P::Args<'_>,
) -> Result<R> {
    let index = world.class_of(object)?.function(name)?.index();
    call_dynamic::<P, R>(world, object.erase(), index, args)
}
