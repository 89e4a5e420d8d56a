//! `#[functions]`.

mod emit;
mod model;
mod signature;

pub use emit::emit;
pub use model::Block;
pub use signature::{Receiver, Signature};
