//! The same game without Overlua.

pub mod bare;
#[cfg(feature = "luajit")]
pub mod ffi;
pub mod handwritten;
pub mod views;
