//! A class as it is declared, before it is joined with its bases.

use std::any::{TypeId, type_name};

use super::class::{Class, Inherits};
use super::function::{Declared, FunctionInfo};
use super::interface::{Interface, InterfaceRef};
use super::property::{ConstantInfo, PropertyInfo};
use crate::dispatch::Table;
use crate::dispatch::{Body, Erased, Params, Signature, Slot};
use crate::error::Result;
use crate::plain::PlainFunction;
use crate::types::{ClassRef, Reflect, Reflected};
use crate::world::{Handle, Layout, Lifetime, Object, Prepare, Spawn, World};

pub(crate) type SpawnDefault = fn(&mut World, Spawn, Prepare<'_>) -> Result<Handle>;

/// Makes a class's `Default` as an object of no world. The table must be of that class.
pub(crate) type MakeDefault = unsafe fn(std::rc::Rc<Table>) -> Object;

/// Makes the object of a saved handle. It gets the saved value of the first property.
pub(crate) type Build = fn(&mut World, Handle, Lifetime, Option<Box<dyn Reflected>>) -> Result<()>;

/// What the derive, `#[functions]` and the builder say about one class.
pub struct ClassSpec {
    pub(super) name: &'static str,
    pub(super) rust_name: &'static str,
    pub(super) type_id: TypeId,
    pub(super) layout: Layout,
    pub(super) slots: std::ops::Range<usize>,
    /// The base, and the offset of its field.
    pub(super) base: Option<(ClassRef, usize)>,
    pub(super) spawn_default: Option<SpawnDefault>,
    pub(super) make_default: Option<MakeDefault>,
    pub(super) build: Option<Build>,
    pub(super) properties: Vec<PropertyInfo>,
    /// The fields that only saves see.
    pub(super) saved_fields: Vec<PropertyInfo>,
    pub(super) functions: Vec<FunctionInfo>,
    /// Native overrides, by slot.
    pub(super) replacements: Vec<(usize, Erased)>,
    /// The names of the functions and native overrides whose bodies are leaves.
    pub(super) leaves: Vec<&'static str>,
    pub(super) constants: Vec<ConstantInfo>,
    pub(super) interfaces: Vec<InterfaceRef>,
    /// Whether it may have a `Deref` that the derive has not written.
    pub may_deref: bool,
    /// The doc comment.
    pub doc: &'static str,
    /// The module of a static binding.
    pub module: Option<&'static str>,
    /// Whether scripts are kept from spawning, destroying and reparenting it.
    pub host_only: bool,
    /// The lifetime of its objects, if it is not the base's.
    pub lifetime: Option<Lifetime>,
    /// Whether saves leave its objects out.
    pub transient: bool,
    /// The names that it has had in earlier saves.
    pub aliases: Vec<&'static str>,
}

impl ClassSpec {
    /// A class without members.
    pub fn new<T: Class>() -> Self {
        Self::storing::<T>(T::NAME, T::FIRST_SLOT..T::SLOTS)
    }

    /// The class of a group's functions. No value has its type, so it can have no objects.
    pub(super) fn group(functions: &[&'static PlainFunction]) -> Self {
        Self {
            rust_name: functions[0].module,
            type_id: (functions[0].marker)(),
            functions: functions.iter().map(|function| function.info()).collect(),
            ..Self::storing::<()>(functions[0].group(), 0..functions.len())
        }
    }

    fn storing<T: 'static>(name: &'static str, slots: std::ops::Range<usize>) -> Self {
        Self {
            name,
            rust_name: type_name::<T>(),
            type_id: TypeId::of::<T>(),
            layout: Layout::of::<T>(),
            slots,
            base: None,
            spawn_default: None,
            make_default: None,
            build: None,
            properties: Vec::new(),
            saved_fields: Vec::new(),
            functions: Vec::new(),
            replacements: Vec::new(),
            leaves: Vec::new(),
            may_deref: true,
            constants: Vec::new(),
            interfaces: Vec::new(),
            doc: "",
            module: None,
            host_only: false,
            lifetime: None,
            transient: false,
            aliases: Vec::new(),
        }
    }

    /// # Safety
    /// The class has an aligned field of type `B` at `offset`.
    pub unsafe fn base<B: Class>(&mut self, offset: usize) {
        self.base = Some((ClassRef::of::<B>(), offset));
    }

    pub(super) fn default<T: Class + Default>(&mut self) {
        // SAFETY: the caller of a `MakeDefault` gives a table of `T`.
        self.make_default = Some(|table| unsafe { Object::new(0, u32::MAX, table, T::default()) });
        self.spawn_default = Some(|world, options, prepare| {
            world.spawn_prepared(T::default(), options, prepare).map(Handle::erase)
        });
        self.build = Some(|world, object, lifetime, _| world.fill(object, T::default(), lifetime));
    }

    /// # Safety
    /// The class has an aligned field of type `V` at `offset`.
    pub unsafe fn property<V: Reflect>(
        &mut self,
        name: &'static str,
        doc: &'static str,
        offset: usize,
    ) -> &mut PropertyInfo {
        self.properties.push_mut(PropertyInfo::field::<V>(name, doc, offset))
    }

    /// # Safety
    /// The class has an aligned field of type `V` at `offset`.
    pub unsafe fn saved_field<V: Reflect>(
        &mut self,
        name: &'static str,
        offset: usize,
    ) -> &mut PropertyInfo {
        self.saved_fields.push_mut(PropertyInfo::field::<V>(name, "", offset))
    }

    /// # Safety
    /// `body` uses its site as this class, and only if `declared` has a receiver.
    pub unsafe fn function<P: Params, R: Reflect>(&mut self, declared: Declared, body: Body<P, R>) {
        self.functions.push(FunctionInfo::typed_body::<P, R>(declared, body));
    }

    /// Says whether the body that this class has for a method is a leaf.
    ///
    /// # Safety
    /// If so, it never fails and runs no other code of the host's, except through a `Deref` of `self`.
    pub unsafe fn leaf(&mut self, name: &'static str, is_leaf: bool) {
        self.leaves.extend(is_leaf.then_some(name));
    }

    /// Marks the last function as latent, with the results `R`.
    pub fn latent<R: Reflect>(&mut self) {
        self.functions.last_mut().into_iter().for_each(|last| last.set_latent(R::type_of()));
    }

    /// Overrides an inherited method of `B` natively.
    ///
    /// # Safety
    /// This describes `T`, and `body` uses its site as a `T`.
    pub unsafe fn replace<T, B, P, R>(&mut self, slot: Slot<B, P, R>, body: Body<P, R>)
    where
        T: Class<Base: Inherits<B>>,
        B: Class,
        P: Params,
    {
        self.replacements.push((slot.index(), Signature::erase::<P, R>(body)));
    }

    /// Declares that the class has the functions of `I`, which its registration checks.
    pub fn implements<I: Interface>(&mut self) {
        self.interfaces.push(InterfaceRef::of::<I>());
    }

    /// Adds a constant.
    pub fn constant(
        &mut self,
        name: &'static str,
        doc: &'static str,
        value: fn() -> Box<dyn Reflected>,
    ) {
        self.constants.push(ConstantInfo::new(name, doc, value));
    }
}
