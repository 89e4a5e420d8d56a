//! Overlua's benchmarks, beside hand-written `mlua` and the bare C API.
//!
//! `cargo run --release -p overlua-benches` prints the report, and `cargo bench -p
//! overlua-benches` runs the same rows under Criterion.

mod game;
pub mod instructions;
pub mod measure;
mod peers;
pub mod rows;
pub mod table;

/// The result of a benchmark's set-up or run.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
