//! `#[overridable]` on a free function, or on the `impl` block of a plain struct.

mod emit;
mod model;

pub use emit::emit;
pub use model::Marked;
