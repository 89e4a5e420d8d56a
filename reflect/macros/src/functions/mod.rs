//! `#[functions]`.

mod computed;
mod emit;
mod latent;
mod leaf;
mod model;
mod signature;

pub use emit::emit;
pub use model::Block;
pub use signature::{Receiver, Signature};
