//! The same game without Overlua.

pub mod bare;
pub mod handwritten;
pub mod views;
