//! Types, values, the registry, the world's objects and their dispatch tables.

mod error;

pub use error::{Error, ErrorKind, Result};

#[doc(hidden)]
pub mod __private {
    pub use crate::error::{ErrorExt, did_you_mean, nearest};
}
