//! `#[derive(Reflect)]` and `#[methods]`.

mod emit;
mod methods;
mod model;

pub use emit::emit;
pub use methods::Methods;
pub use model::TypeModel;
