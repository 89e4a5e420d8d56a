//! Static exports: free functions, constants, and Rust types whose insides stay hidden.

mod builder;
mod info;
mod instance;
mod opaque;
mod opaque_type;

pub use builder::Exports;
pub use info::OpaqueInfo;
pub use opaque::Opaque;
pub use opaque_type::OpaqueType;

pub(crate) use info::is_identifier;
pub(crate) use instance::short_name;

pub(crate) mod internal {
    pub use super::builder::AddForeign;
    pub use super::info::{ExportedBody, ExportedFunction, Members, OpaqueField};
    pub use super::instance::Instance;
}
