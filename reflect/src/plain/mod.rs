//! Overridable functions of code that has no [`World`](crate::World).
//!
//! The macro leaves a [`PlainFunction`] in a static, and the linker lists those. A registry turns the
//! functions of one group into a class without objects, which takes layers as any other does. A call
//! first reads its static's count of layers, and only if there are any does it look for a world.

mod call;
mod errors;
mod function;
mod groups;
mod optional;
mod route;
mod stack;

pub use call::{Outcome, call_plain, fail_innermost, serve_plain};
pub use errors::{ErrorProbe, ErrorSupport, NoErrorSupport};
pub use function::{LayerCount, ListedFunction, PlainFunction};
pub use optional::Optional;
pub use route::{FailureHandler, Process, install_process};

pub(crate) use call::call_by_name;
pub(crate) use groups::Groups;
pub(crate) use route::{enter, with_entered};
