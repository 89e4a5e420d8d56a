//! `#[interface]`.

mod emit;
mod model;

pub use emit::emit;
pub use model::Interface;
