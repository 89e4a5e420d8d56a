//! A registered class, joined with its bases.

use std::any::TypeId;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::function::FunctionInfo;
use super::interface::InterfaceInfo;
use super::property::{ConstantInfo, Notifier, PropertyInfo};
use super::scalar_field::ScalarField;
use super::spec::{Build, ClassSpec, MakeDefault, SpawnDefault};
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::types::Type;
use crate::world::{Layout, Lifetime};

/// The names that scripts find on every object, module or class. No reflected member may take one.
pub const RESERVED_NAMES: &[&str] = &[
    "AddLayer",
    "Cast",
    "Data",
    "Deinitialize",
    "Destroy",
    "FindChild",
    "GetChildren",
    "GetClass",
    "GetId",
    "GetName",
    "GetParent",
    "GetTag",
    "IfAlive",
    "Initialize",
    "IsA",
    "IsChildOf",
    "IsValid",
    "OnReload",
    "Overridden",
    "QueueDestroy",
    "SetParent",
    "State",
    "Super",
];

/// A class in a [`Registry`](crate::Registry). Its members include the inherited ones, first.
///
/// A member has the same index in a class and in all its subclasses.
pub struct ClassInfo {
    /// From the root down to this class.
    lineage: Box<[Ancestor]>,
    properties: IndexMap<&'static str, PropertyInfo>,
    functions: IndexMap<&'static str, FunctionInfo>,
    constants: IndexMap<&'static str, ConstantInfo>,
    interfaces: Vec<Arc<InterfaceInfo>>,
    /// For each slot, the index of its function.
    slots: Box<[Option<usize>]>,
    name: &'static str,
    doc: &'static str,
    base: Option<Arc<ClassInfo>>,
    module: Option<&'static str>,
    host_only: bool,
    /// Whether it or a base may have a `Deref` of the host's, which `self.field` could run.
    may_deref: bool,
    lifetime: Lifetime,
    /// The properties that may keep an object alive.
    traced: Box<[usize]>,
    /// By property.
    scalar_fields: Box<[Option<ScalarField>]>,
    /// The stored properties that are not transient, and the `#[save]` fields.
    saved: Vec<PropertyInfo>,
    transient: bool,
    aliases: Vec<&'static str>,
    pub(crate) build: Option<Build>,
    index: usize,
    pub(super) rust_name: &'static str,
    pub(crate) layout: Layout,
    pub(crate) spawn_default: Option<SpawnDefault>,
    pub(crate) make_default: Option<MakeDefault>,
}

#[derive(Clone, Copy)]
struct Ancestor {
    type_id: TypeId,
    /// From an object's header to this part of it.
    offset: usize,
}

impl ClassInfo {
    pub(super) fn new(spec: ClassSpec, base: Option<Arc<Self>>, index: usize) -> Result<Self> {
        let mut lineage = Vec::new();
        if let (Some(base), Some((_, field))) = (&base, spec.base) {
            let moved = |offset| offset - base.layout.value + spec.layout.value + field;
            lineage.extend(base.lineage.iter().map(|a| Ancestor { offset: moved(a.offset), ..*a }));
        }
        lineage.push(Ancestor { type_id: spec.type_id, offset: spec.layout.value });
        let mut class = Self {
            lineage: lineage.into(),
            properties: base.as_ref().map(|base| base.properties.clone()).unwrap_or_default(),
            functions: base.as_ref().map(|base| base.functions.clone()).unwrap_or_default(),
            constants: base.as_ref().map(|base| base.constants.clone()).unwrap_or_default(),
            interfaces: base.as_ref().map(|base| base.interfaces.clone()).unwrap_or_default(),
            slots: vec![None; spec.slots.end].into(),
            name: spec.name,
            doc: spec.doc,
            host_only: spec.host_only || base.as_ref().is_some_and(|base| base.host_only),
            may_deref: spec.may_deref || base.as_ref().is_some_and(|base| base.may_deref),
            lifetime: spec.lifetime.or(base.as_ref().map(|base| base.lifetime)).unwrap_or_default(),
            traced: Box::default(),
            scalar_fields: Box::default(),
            saved: base.as_ref().map(|base| base.saved.clone()).unwrap_or_default(),
            transient: spec.transient || base.as_ref().is_some_and(|base| base.transient),
            aliases: spec.aliases.clone(),
            build: spec.build,
            base,
            module: spec.module,
            index,
            rust_name: spec.rust_name,
            layout: spec.layout,
            spawn_default: spec.spawn_default,
            make_default: spec.make_default,
        };
        class.add_members(spec)?;
        class.traced =
            (0..class.properties.len()).filter(|&i| class.properties[i].is_traced()).collect();
        class.scalar_fields =
            class.properties().map(|p| p.scalar_field(class.offset(p.depth))).collect();
        Ok(class)
    }

    fn add_members(&mut self, spec: ClassSpec) -> Result<()> {
        let depth = self.depth();
        for mut property in spec.properties {
            self.check_free(property.name())?;
            property.declare_in(self.name, depth);
            if !property.is_computed() && !property.is_transient() {
                self.add_saved(property.clone())?;
            }
            self.properties.insert(property.name(), property);
        }
        for mut field in spec.saved_fields {
            field.declare_in(self.name, depth);
            self.add_saved(field)?;
        }
        let mut free_slots = spec.slots;
        for mut function in spec.functions {
            self.check_free(function.name())?;
            if !function.declare_in(self.name, self.index, depth, &mut free_slots) {
                return Err(self.refuse(function.name(), "is one overridable function too many"));
            }
            self.functions.insert(function.name(), function);
        }
        for index in self.base().map_or(0, |base| base.properties.len())..self.properties.len() {
            self.add_notifier(index, &mut free_slots)?;
        }
        for constant in spec.constants {
            self.check_free(constant.name())?;
            self.constants.insert(constant.name(), constant);
        }
        for (index, function) in self.functions.values_mut().enumerate() {
            function.inherit_into(self.name, index);
            let Some(slot) = function.slot() else { continue };
            self.slots[slot] = Some(index);
            if let Some(&(_, body)) = spec.replacements.iter().find(|(other, _)| *other == slot) {
                function.replace_body(body, depth);
            }
        }
        for function in self.functions.values_mut().filter(|function| function.depth == depth) {
            function.set_leaf(!self.may_deref && spec.leaves.contains(&function.name()));
        }
        Ok(())
    }

    fn add_saved(&mut self, member: PropertyInfo) -> Result<()> {
        if self.saved.iter().any(|other| other.name() == member.name()) {
            return Err(self.refuse(member.name(), "is saved twice, here or in a base; rename one"));
        }
        self.saved.push(member);
        Ok(())
    }

    /// Finds or adds the function that hears of changes to a `notify` property.
    fn add_notifier(&mut self, property: usize, free_slots: &mut Range<usize>) -> Result<()> {
        let Some(mut wanted) = self.properties[property].notify_function() else { return Ok(()) };
        let (name, property_type) = (wanted.name(), self.properties[property].type_name());
        let notifier = match self.functions.get_full(name) {
            Some((function, _, found)) if found.has_signature_of(&wanted) => {
                Notifier { function, has_body: true }
            }
            Some(_) => {
                let reason =
                    format!("must take a receiver and `old: {property_type}`, and return nothing");
                return Err(self.refuse(name, &reason));
            }
            None => {
                self.check_free(name)?;
                if !wanted.declare_in(self.name, self.index, self.depth(), free_slots) {
                    return Err(self.refuse(name, "is one overridable function too many"));
                }
                Notifier { function: self.functions.insert_full(name, wanted).0, has_body: false }
            }
        };
        self.properties[property].notifier = Some(notifier);
        Ok(())
    }

    pub(super) fn add_interface(&mut self, interface: Arc<InterfaceInfo>) -> Result<()> {
        interface.check(self)?;
        if !self.implements(interface.name()) {
            self.interfaces.push(interface);
        }
        Ok(())
    }

    fn check_free(&self, name: &str) -> Result<()> {
        if RESERVED_NAMES.contains(&name) || name.ends_with("__Overridden") {
            return Err(self.refuse(name, "has a name that the binder reserves; rename it"));
        }
        if let Some(function) = self.functions.get(name).filter(|f| f.is_overridable()) {
            let owner = function.declared_by();
            let fix = format!("mark it `#[overrides({owner})]` or rename it");
            return Err(self.refuse(name, &format!("is already a function of {owner}; {fix}")));
        }
        match self.member_names().any(|other| other == name) {
            true => Err(self.refuse(name, "is declared twice, here or in a base; rename one")),
            false => Ok(()),
        }
    }

    fn refuse(&self, member: &str, reason: &str) -> Error {
        Error::new(ErrorKind::Registration, format!("{}.{member} {reason}", self.name))
    }

    pub(super) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        let properties = self.properties().map(PropertyInfo::value_type);
        let constants = self.constants().map(ConstantInfo::value_type);
        properties.chain(constants).chain(self.functions().flat_map(FunctionInfo::mentioned_types))
    }

    /// The name that scripts and tools know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// Its direct base.
    pub fn base(&self) -> Option<&ClassInfo> {
        self.base.as_deref()
    }

    /// The module named by `#[class(module = "…")]` on this very class.
    pub fn module(&self) -> Option<&str> {
        self.module
    }

    /// Whether it or a base is `#[class(host_only)]`.
    pub fn is_host_only(&self) -> bool {
        self.host_only
    }

    /// The lifetime that its objects get unless their spawn names another.
    #[inline]
    pub fn lifetime(&self) -> Lifetime {
        self.lifetime
    }

    #[inline]
    pub(crate) fn traced(&self) -> &[usize] {
        &self.traced
    }

    /// Whether it implements `Default`, so that it can be spawned by name.
    pub fn has_default(&self) -> bool {
        self.spawn_default.is_some()
    }

    /// Whether it is `other` or derives from it.
    #[inline]
    pub fn is_child_of(&self, other: &ClassInfo) -> bool {
        self.type_at(other.depth()) == other.type_at(other.depth())
    }

    /// The interfaces that it or a base implements.
    pub fn interfaces(&self) -> impl ExactSizeIterator<Item = &InterfaceInfo> {
        self.interfaces.iter().map(Arc::as_ref)
    }

    /// Whether it or a base implements the interface with this name.
    pub fn implements(&self, interface: &str) -> bool {
        self.interfaces().any(|other| other.name() == interface)
    }

    /// The size of an object's one allocation.
    #[doc(hidden)]
    pub fn storage_size(&self) -> usize {
        self.layout.size
    }

    /// Its properties.
    pub fn properties(&self) -> impl ExactSizeIterator<Item = &PropertyInfo> {
        self.properties.values()
    }

    /// Its functions.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &FunctionInfo> {
        self.functions.values()
    }

    /// Its constants.
    pub fn constants(&self) -> impl ExactSizeIterator<Item = &ConstantInfo> {
        self.constants.values()
    }

    /// The property with this name.
    pub fn property(&self, name: &str) -> Result<&PropertyInfo> {
        self.property_index(name).map(|index| self.property_at(index))
    }

    /// The function with this name.
    pub fn function(&self, name: &str) -> Result<&FunctionInfo> {
        let names = self.functions.keys().copied();
        self.functions.get(name).ok_or_else(|| self.lacks("function", name, names))
    }

    fn lacks<'a>(&self, what: &str, name: &str, names: impl Iterator<Item = &'a str>) -> Error {
        let message = format!("{} has no {what} `{name}`{}", self.name, did_you_mean(name, names));
        Error::new(ErrorKind::NotFound, message)
    }

    #[inline]
    pub(crate) fn scalar_field(&self, property: usize) -> Option<ScalarField> {
        *self.scalar_fields.get(property)?
    }

    /// A function of any class in the registry as this class has it, if it does.
    #[inline]
    pub(crate) fn own_version<'a>(
        &'a self,
        function: &'a FunctionInfo,
    ) -> Option<&'a FunctionInfo> {
        let (_, own) = self.functions.get_index(function.index())?;
        // The caller has had this pointer for longer, so reads through it need not wait.
        if std::ptr::eq(own, function) {
            return Some(function);
        }
        std::hint::cold_path();
        (own.declaring_index() == function.declaring_index()).then_some(own)
    }

    /// From an object's header to its part at `depth`.
    #[inline]
    pub(crate) fn offset(&self, depth: usize) -> usize {
        self.lineage[depth].offset
    }

    /// # Safety
    /// `depth` is at most this class's depth.
    #[inline]
    pub(crate) unsafe fn offset_unchecked(&self, depth: usize) -> usize {
        // SAFETY: the lineage has an entry for each depth up to its own.
        unsafe { self.lineage.get_unchecked(depth).offset }
    }

    #[inline]
    pub(crate) fn type_at(&self, depth: usize) -> Option<TypeId> {
        self.lineage.get(depth).map(|ancestor| ancestor.type_id)
    }

    /// Its base at `depth`, or itself.
    pub(crate) fn ancestor(&self, depth: usize) -> &ClassInfo {
        let mut class = self;
        while let Some(base) = class.base().filter(|_| class.depth() > depth) {
            class = base;
        }
        class
    }
}

/// For Overlua's own crates.
#[doc(hidden)]
impl ClassInfo {
    /// Its position in the registry.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many bases it has.
    #[inline]
    pub fn depth(&self) -> usize {
        self.lineage.len() - 1
    }

    /// Whether it is a group of plain functions, and so has no objects.
    pub fn is_group(&self) -> bool {
        self.functions().next().is_some_and(|function| function.plain.is_some())
    }

    /// What a save has of its objects: the stored properties that are not transient, and the
    /// `#[save]` fields.
    #[inline]
    pub fn saved(&self) -> &[PropertyInfo] {
        &self.saved
    }

    /// Whether it or a base is `#[class(transient)]`.
    #[inline]
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// The names that it has had in earlier saves.
    pub fn aliases(&self) -> &[&'static str] {
        &self.aliases
    }

    /// Whether a load can make its objects.
    pub fn can_be_built(&self) -> bool {
        self.build.is_some()
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn function_in_slot(&self, slot: usize) -> Option<&FunctionInfo> {
        Some(self.function_at((*self.slots.get(slot)?)?))
    }

    #[inline]
    pub fn function_at(&self, index: usize) -> &FunctionInfo {
        &self.functions[index]
    }

    #[inline]
    pub fn property_at(&self, index: usize) -> &PropertyInfo {
        &self.properties[index]
    }

    pub fn find_function(&self, name: &str) -> Option<&FunctionInfo> {
        self.functions.get(name)
    }

    pub fn property_index(&self, name: &str) -> Result<usize> {
        let names = self.properties.keys().copied();
        self.properties.get_index_of(name).ok_or_else(|| self.lacks("property", name, names))
    }

    pub fn member_names(&self) -> impl Iterator<Item = &'static str> {
        self.properties.keys().chain(self.functions.keys()).chain(self.constants.keys()).copied()
    }
}

impl fmt::Debug for ClassInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassInfo").field("name", &self.name).finish_non_exhaustive()
    }
}
