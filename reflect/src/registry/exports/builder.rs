//! Declaring free functions and constants.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::info::{ExportedBody, ExportedFunction, Members};
use crate::dispatch::call_with;
use crate::error::{ErrorExt, Result};
use crate::registry::{ConstantInfo, Declared, FunctionInfo};
use crate::types::{IntoValue, Reflect, Tuple, Values};
use crate::world::World;

/// Free functions and constants for [`Registry::export`](crate::Registry::export). Scripts find
/// them under `Native`.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Exports, Registry};
///
/// let exports = Exports::new()
///     .function("mix", &["a", "b"], |_, (a, b): (f64, f64)| Ok((a + b) / 2.0))
///     .doc("The number halfway between two others.")
///     .constant("MAX_LEVEL", 60);
/// let mut registry = Registry::new();
/// registry.export(exports)?;
/// assert_eq!(registry.functions().next().map(|function| function.name()), Some("mix"));
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Exports {
    /// The type that they are members of, or an empty string.
    pub(super) owner: &'static str,
    pub(crate) members: Members,
    pub(super) last: Last,
}

/// Which list the latest member went into.
#[derive(Clone, Copy, Default)]
pub(super) enum Last {
    #[default]
    Nothing,
    Function,
    Constant,
    Field,
}

impl Exports {
    /// No exports yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function, with the names of its parameters.
    pub fn function<A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&mut World, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.add(name, params, false, |_, _| Ok(()), move |world, (), args| body(world, args))
    }

    /// Adds a constant. Each script runtime reads it once.
    pub fn constant(
        mut self,
        name: &'static str,
        value: impl IntoValue + Clone + Send + Sync + 'static,
    ) -> Self {
        self.members
            .constants
            .push(ConstantInfo::new(name, "", move || value.clone().into_boxed()));
        self.last = Last::Constant;
        self
    }

    /// Documents the export that was added last.
    ///
    /// # Panics
    /// There is none.
    #[track_caller]
    pub fn doc(mut self, doc: &'static str) -> Self {
        let Members { functions, constants, fields } = &mut self.members;
        let documented = match self.last {
            Last::Nothing => None,
            Last::Function => functions.last_mut().map(|function| function.info.set_doc(doc)),
            Last::Constant => constants.last_mut().map(|constant| constant.set_doc(doc)),
            Last::Field => fields.last_mut().map(|field| field.info.set_doc(doc)),
        };
        assert!(documented.is_some(), "`doc` must follow what it documents");
        self
    }

    /// Puts the function that was added last in `require("overlua")` as well as in `Native`.
    /// That is for an engine's integration, whose functions should look like Overlua's own. It wins
    /// over any of Overlua's own with that name, so a later version cannot hide it.
    ///
    /// # Panics
    /// The last export is not a function.
    #[track_caller]
    pub fn in_library(mut self) -> Self {
        let last =
            self.members.functions.last_mut().filter(|_| matches!(self.last, Last::Function));
        last.expect("`in_library` must follow a function").in_library = true;
        self
    }

    /// Adds a function whose receiver `subject` reads.
    pub(super) fn add<S: 'static, A: Tuple, R: Reflect>(
        self,
        name: &'static str,
        params: &[&'static str],
        receiver: bool,
        subject: fn(&dyn Values, &World) -> Result<S>,
        body: impl Fn(&mut World, S, A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let declared =
            Declared { name, doc: "", params, defaults: &[], receiver, overridable: false };
        let body = ExportedBody::Native(Arc::new(move |world, values, function, frame| {
            let subject = subject(values, world).map_err(|error| {
                let fix = format!("; call it with a colon, as in `value:{name}(…)`");
                error.within("`self`").context(function).note(fix)
            })?;
            call_with::<A::Params, R>(world, function, frame, |world, args| {
                body(world, subject, args)
            })
        }));
        self.push(FunctionInfo::bodiless::<A::Params, R>(declared), body)
    }

    fn push(mut self, info: FunctionInfo, body: ExportedBody) -> Self {
        let info = info.belonging_to(self.owner, self.members.functions.len());
        self.members.functions.push(ExportedFunction { info, body, in_library: false });
        self.last = Last::Function;
        self
    }
}

/// Takes a function that is written for one language's runtime.
pub trait AddForeign: Sized {
    /// `params` are names with types, and the types are as that language spells them. A member of
    /// a type whose first parameter is named `self` is a method.
    fn add_foreign(
        self,
        name: &'static str,
        params: &[(&'static str, &'static str)],
        results: &[&'static str],
        body: Arc<dyn Any + Send + Sync>,
    ) -> Self;
}

impl AddForeign for Exports {
    fn add_foreign(
        self,
        name: &'static str,
        params: &[(&'static str, &'static str)],
        results: &[&'static str],
        body: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        let receiver = !self.owner.is_empty() && matches!(params, [("self", _), ..]);
        let info = FunctionInfo::foreign(name, receiver, &params[receiver.into()..], results);
        self.push(info, ExportedBody::Foreign(body))
    }
}

impl fmt::Debug for Exports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members.names()).finish()
    }
}
