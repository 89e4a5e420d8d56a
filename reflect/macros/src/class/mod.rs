//! `#[derive(Class)]`.

mod emit;
mod model;

pub use emit::emit;
pub use model::ClassModel;
