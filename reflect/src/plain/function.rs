//! What the macro records about one plain function.

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::call::run_body;
use super::errors::ErrorSupport;
use crate::dispatch::Frame;
use crate::error::Result;
use crate::registry::{Declared, DynamicBody, FunctionInfo};
use crate::world::World;

/// Runs a body that has no hidden parameters, for a dynamic caller.
type StaticBody = fn(&mut World, &FunctionInfo, &mut dyn Frame) -> Result<()>;

/// One `#[overridable]` function outside a class. Every call reads it, so it shares its cache lines
/// with no other static.
#[repr(align(64))]
pub struct PlainFunction {
    /// How many layers it has in the process.
    pub layers: LayerCount,
    /// The Rust module that it is written in.
    pub module: &'static str,
    /// Its group, unless that is named after the module.
    pub group: Option<&'static str>,
    /// Its name, its doc comment and the parameters that scripts see.
    pub declared: Declared<'static>,
    /// The id of a type that nothing else uses. A class is told from others by such an id.
    pub marker: fn() -> TypeId,
    /// The type in whose `impl` block it stands.
    pub owner: Option<fn() -> TypeId>,
    /// Whether the first value that scripts see is `self`.
    pub shows_self: bool,
    /// [`FunctionInfo::dynamic_body`] for its signature.
    pub describe: fn(Declared<'_>, DynamicBody) -> FunctionInfo,
    /// Its body, if that needs no running call to lend it hidden parameters.
    pub body: Option<StaticBody>,
    /// What can be done with its error type.
    pub errors: ErrorSupport,
}

/// A function as the linker lists it.
pub struct ListedFunction(pub &'static PlainFunction);

inventory::collect!(ListedFunction);

/// The places where a function has a layer. Only a change of layers writes to it. Each count is only
/// a hint to look further, and guards no data, so relaxed accesses are enough.
#[derive(Default)]
pub struct LayerCount {
    /// The worlds in which it is overridden, and its hotfixes.
    all: AtomicUsize,
    hotfixes: AtomicUsize,
    has_warned: AtomicBool,
}

impl LayerCount {
    /// No layers.
    pub const fn new() -> Self {
        Self {
            all: AtomicUsize::new(0),
            hotfixes: AtomicUsize::new(0),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Whether a call has to look for a layer.
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.all.load(Relaxed) != 0
    }

    pub(super) fn any_hotfix(&self) -> bool {
        self.hotfixes.load(Relaxed) != 0
    }

    /// Counts a world in which the function is now overridden, or no longer.
    pub(crate) fn count(&self, is_added: bool) {
        step(&self.all, is_added);
    }

    /// Counts a hotfix that has been applied, or restored.
    pub fn count_hotfix(&self, is_added: bool) {
        step(&self.hotfixes, is_added);
        step(&self.all, is_added);
    }

    /// True for the first call only.
    pub(super) fn first_warning(&self) -> bool {
        !self.has_warned.load(Relaxed) && !self.has_warned.swap(true, Relaxed)
    }
}

fn step(count: &AtomicUsize, is_up: bool) {
    _ = if is_up { count.fetch_add(1, Relaxed) } else { count.fetch_sub(1, Relaxed) };
}

impl PlainFunction {
    /// Every such function of the program, in no fixed order.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<ListedFunction>.into_iter().map(|listed| listed.0)
    }

    /// The name of its group.
    pub fn group(&self) -> &'static str {
        let module = self.module.rsplit("::").next().unwrap_or(self.module);
        self.group.unwrap_or(module.trim_start_matches("r#"))
    }

    pub(super) fn address(&'static self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The function as a member of its group's class.
    pub(crate) fn info(&'static self) -> FunctionInfo {
        let body: DynamicBody =
            Arc::new(move |world, _, function, frame| run_body(self, world, function, frame));
        let mut function = (self.describe)(self.declared, body);
        function.plain = Some(self);
        function
    }
}
