//! Functions and their parameters.

use std::any::TypeId;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::fit::{CheckResults, check_results};
use super::scalar_field::ScalarKind;
use crate::dispatch::{Body, Erased, Frame, Params, Relay, Signature, relay};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::plain::PlainFunction;
use crate::types::{NoValues, Reflect, Reflected, Type};
use crate::world::{Handle, World};

/// How a function takes a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Passing {
    /// `T`.
    Value,
    /// `&T`.
    Ref,
    /// `&mut T`: copied in, and written back when the call succeeds.
    Mut,
}

/// One parameter of a function.
#[derive(Clone, Debug)]
pub struct ParamInfo {
    name: &'static str,
    value_type: Type,
    type_id: TypeId,
    passing: Passing,
    default: Option<MakeDefault>,
}

type MakeDefault = fn() -> Box<dyn Reflected>;

impl ParamInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Its type as Rust spells it, without a `&` or `&mut`.
    pub fn type_name(&self) -> String {
        self.value_type.to_string()
    }

    /// By value or by reference.
    #[inline]
    pub fn passing(&self) -> Passing {
        self.passing
    }

    /// Whether a default stands in when a caller by name or a script leaves it out.
    pub fn has_default(&self) -> bool {
        self.default.is_some()
    }

    #[doc(hidden)]
    pub fn value_type(&self) -> &Type {
        &self.value_type
    }

    #[doc(hidden)]
    pub fn default_value(&self) -> Option<Box<dyn Reflected>> {
        self.default.map(|make| make())
    }
}

/// What a declaration says about a function, apart from its types.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    /// Its name.
    pub name: &'static str,
    /// Its doc comment.
    pub doc: &'static str,
    /// The names of its parameters.
    pub params: &'a [&'static str],
    /// Default arguments, by position.
    pub defaults: &'a [(usize, MakeDefault)],
    /// Whether it is called on an object.
    pub receiver: bool,
    /// Whether layers can take its place.
    pub overridable: bool,
}

/// A native body that only dynamic callers reach.
pub type DynamicBody = Arc<
    dyn Fn(&mut World, Option<Handle>, &FunctionInfo, &mut dyn Frame) -> Result<()> + Send + Sync,
>;

#[derive(Clone, Copy)]
pub(crate) struct Typed {
    pub(crate) native: Erased,
    pub(crate) signature: Signature,
}

#[derive(Clone)]
pub(crate) enum Native {
    Typed(Typed),
    Dynamic(DynamicBody),
}

fn no_body() -> Native {
    Native::Dynamic(Arc::new(|_, _, function, _| {
        Err(Error::new(ErrorKind::Invalid, format!("{function} is not a function of a class")))
    }))
}

/// A function that scripts and tools can call by name. It prints as `Class.name`.
#[derive(Clone)]
pub struct FunctionInfo {
    pub(crate) native: Native,
    /// For an overridable function whose Rust types are known.
    pub(crate) relay: Option<Relay>,
    /// Converts results and drops them, if the function is overridable.
    pub(super) check_results: Option<CheckResults>,
    /// The depth of the class that the native body was written for.
    pub(crate) depth: usize,
    /// For a function of a group.
    pub(crate) plain: Option<&'static PlainFunction>,
    slot: Option<usize>,
    index: usize,
    receiver: bool,
    overridable: bool,
    latent: bool,
    leaf: bool,
    writes_back: bool,
    name: &'static str,
    doc: &'static str,
    class: &'static str,
    declared_by: &'static str,
    declaring_index: usize,
    params: Arc<[ParamInfo]>,
    results: Arc<[Type]>,
    result_id: TypeId,
}

/// A tuple is several results.
fn spread(result: Type) -> Arc<[Type]> {
    match result {
        Type::Tuple(items) => items.into(),
        single => [single].into(),
    }
}

impl FunctionInfo {
    fn new<P: Params, R: Reflect>(declared: Declared<'_>, native: Native) -> Self {
        let relay = declared.overridable.then_some(relay::<P, R> as Relay);
        Self {
            relay,
            check_results: relay.and(Some(check_results::<R> as CheckResults)),
            ..Self::untyped(declared, native, P::describe(), R::type_of(), TypeId::of::<R>())
        }
    }

    fn untyped(
        declared: Declared<'_>,
        native: Native,
        params: Vec<(Type, TypeId, Passing)>,
        result: Type,
        result_id: TypeId,
    ) -> Self {
        let param = |(index, (value_type, type_id, passing))| ParamInfo {
            name: declared.params.get(index).copied().unwrap_or("_"),
            value_type,
            type_id,
            passing,
            default: declared.defaults.iter().find(|(at, _)| *at == index).map(|(_, make)| *make),
        };
        let params: Arc<[ParamInfo]> = params.into_iter().enumerate().map(param).collect();
        Self {
            native,
            relay: None,
            check_results: None,
            depth: 0,
            plain: None,
            slot: None,
            index: 0,
            receiver: declared.receiver,
            overridable: declared.overridable,
            latent: false,
            leaf: false,
            writes_back: params.iter().any(|param| param.passing == Passing::Mut),
            name: declared.name,
            doc: declared.doc,
            class: "",
            declared_by: "",
            declaring_index: 0,
            params,
            results: spread(result),
            result_id,
        }
    }

    pub(super) fn typed_body<P: Params, R: Reflect>(declared: Declared, body: Body<P, R>) -> Self {
        let typed =
            Typed { native: Signature::erase::<P, R>(body), signature: Signature::of::<P, R>() };
        let function = Self::new::<P, R>(declared, Native::Typed(typed));
        // A direct call gives `WIDTH` results, and its caller counts on those of the type.
        assert_eq!(function.results.len(), R::WIDTH, "the results of `{function}`");
        function
    }

    /// A function that is no class's, so that its body is kept elsewhere.
    pub(crate) fn bodiless<P: Params, R: Reflect>(declared: Declared) -> Self {
        Self::new::<P, R>(declared, no_body())
    }

    /// A function with the types of another language, as that language spells them.
    pub(crate) fn foreign(
        name: &'static str,
        receiver: bool,
        params: &[(&'static str, &'static str)],
        results: &[&'static str],
    ) -> Self {
        let unknown = TypeId::of::<Type>();
        let (names, types): (Vec<_>, _) = (params.iter())
            .map(|&(name, spelt)| (name, (Type::Foreign(spelt), unknown, Passing::Value)))
            .unzip();
        let declared =
            Declared { name, doc: "", params: &names, defaults: &[], receiver, overridable: false };
        let results = Type::Tuple(results.iter().copied().map(Type::Foreign).collect());
        Self::untyped(declared, no_body(), types, results, unknown)
    }

    /// The function that hears of changes to a property of this type. Its native body does nothing.
    pub(super) fn notifier(name: &'static str, value_type: Type, type_id: TypeId) -> Self {
        let declared = Declared {
            name,
            doc: "Runs after a script or a caller by name has changed the property.",
            params: &["old"],
            defaults: &[],
            receiver: true,
            overridable: true,
        };
        let body: DynamicBody =
            Arc::new(|world, _, _, frame| frame.reply(world, &NoValues, &NoValues));
        let params = vec![(value_type, type_id, Passing::Value)];
        Self::untyped(declared, Native::Dynamic(body), params, <()>::type_of(), TypeId::of::<()>())
    }

    /// Makes it the function at `index` of something that is not a class.
    pub(crate) fn belonging_to(mut self, owner: &'static str, index: usize) -> Self {
        self.declared_by = owner;
        self.inherit_into(owner, index);
        self
    }

    /// A group's function as a member of its type, where the first parameter may be the receiver.
    pub(super) fn as_member_of_type(&self, receiver: bool) -> Self {
        let params: Arc<[ParamInfo]> = self.params[receiver.into()..].into();
        let writes_back = params.iter().any(|param| param.passing == Passing::Mut);
        Self { params, writes_back, receiver, slot: None, overridable: false, ..self.clone() }
    }

    /// Whether a dynamic caller can call both alike. A `&T` counts as a `T`.
    pub(super) fn has_signature_of(&self, other: &Self) -> bool {
        let key = |param: &ParamInfo| (param.type_id, param.passing == Passing::Mut);
        (self.receiver, self.result_id) == (other.receiver, other.result_id)
            && self.params.iter().map(key).eq(other.params.iter().map(key))
    }

    /// Returns false if it needs a slot and none is free.
    pub(super) fn declare_in(
        &mut self,
        class: &'static str,
        class_index: usize,
        depth: usize,
        free_slots: &mut Range<usize>,
    ) -> bool {
        self.declared_by = class;
        self.declaring_index = class_index;
        self.depth = depth;
        self.slot = if self.overridable { free_slots.next() } else { None };
        self.slot.is_some() == self.overridable
    }

    pub(super) fn inherit_into(&mut self, class: &'static str, index: usize) {
        self.class = class;
        self.index = index;
    }

    pub(super) fn replace_body(&mut self, body: Erased, depth: usize) {
        if let Native::Typed(typed) = &mut self.native {
            typed.native = body;
            self.depth = depth;
        }
    }

    /// Only scalars count, since converting or dropping another value may run the host's code.
    pub(super) fn set_leaf(&mut self, has_leaf_body: bool) {
        let is_scalar = |id: TypeId| ScalarKind::of_id(id).is_some();
        self.leaf = has_leaf_body
            && self.params.iter().all(|it| it.passing == Passing::Value && is_scalar(it.type_id))
            && (self.result_id == TypeId::of::<()>() || is_scalar(self.result_id));
    }

    pub(crate) fn set_doc(&mut self, doc: &'static str) {
        self.doc = doc;
    }

    pub(super) fn set_latent(&mut self, result: Type) {
        self.latent = true;
        self.results = spread(result);
    }

    pub(super) fn set_overridable(&mut self) {
        self.overridable = true;
    }

    #[inline]
    pub(crate) fn typed(&self) -> Option<&Typed> {
        match &self.native {
            Native::Typed(typed) => Some(typed),
            Native::Dynamic(_) => None,
        }
    }

    pub(crate) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().map(ParamInfo::value_type).chain(self.results.iter())
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its doc comment, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// The name of the class that declares it.
    pub fn declared_by(&self) -> &str {
        self.declared_by
    }

    /// Whether it is called on an object.
    #[inline]
    pub fn has_receiver(&self) -> bool {
        self.receiver
    }

    /// Whether layers can take its place.
    pub fn is_overridable(&self) -> bool {
        self.overridable
    }

    /// Whether its results come later, so that only a script's task can call it.
    pub fn is_latent(&self) -> bool {
        self.latent
    }

    /// Its parameters, without the receiver and the world.
    #[inline]
    pub fn params(&self) -> &[ParamInfo] {
        &self.params
    }

    /// The types of its results as Rust spells them. A tuple is several results.
    pub fn result_type_names(&self) -> Vec<String> {
        self.results.iter().map(Type::to_string).collect()
    }
}

/// For Overlua's own crates.
#[doc(hidden)]
impl FunctionInfo {
    /// A function whose body converts its own arguments, as `P` and `R` say.
    pub fn dynamic_body<P: Params, R: Reflect>(declared: Declared, body: DynamicBody) -> Self {
        Self::new::<P, R>(declared, Native::Dynamic(body))
    }

    #[inline]
    pub fn slot(&self) -> Option<usize> {
        self.slot
    }

    /// What the macro has recorded, for a function of a group.
    #[inline]
    pub fn plain(&self) -> Option<&'static PlainFunction> {
        self.plain
    }

    /// Its position among the functions of its class.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The registry index of the class that declares it.
    #[inline]
    pub fn declaring_index(&self) -> usize {
        self.declaring_index
    }

    #[inline]
    pub fn results(&self) -> &[Type] {
        &self.results
    }

    /// Whether it is a method of scalars whose native body never fails, and runs no other code.
    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.leaf
    }

    /// Whether any parameter is `&mut`.
    #[inline]
    pub fn writes_back(&self) -> bool {
        self.writes_back
    }

    /// Whether its parameters, in their owned form, are `P` and its result is `R`.
    pub fn has_signature<P: Params, R: Reflect>(&self) -> bool {
        let given = P::describe().into_iter().map(|(_, type_id, _)| type_id);
        self.result_id == TypeId::of::<R>() && given.eq(self.params.iter().map(|p| p.type_id))
    }

    /// Names the function and the argument in a conversion error.
    #[cold]
    pub fn argument_error(&self, index: usize, error: Error) -> Error {
        let name = self.params.get(index).map(ParamInfo::name).filter(|name| *name != "_");
        let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
        error.within(format_args!("argument {}{name}", index + 1)).context(self)
    }
}

impl fmt::Display for FunctionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class {
            "" => f.write_str(self.name),
            class => write!(f, "{class}.{}", self.name),
        }
    }
}

impl fmt::Debug for FunctionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
