//! Overlua's benchmarks, beside hand-written `mlua` and the bare C API.
//!
//! `cargo run --release -p overlua-benches` prints the report, and `cargo bench -p
//! overlua-benches` runs the same rows under Criterion.

pub mod build_time;
mod game;
mod growth;
mod heap;
pub mod instructions;
pub mod measure;
mod peers;
pub mod rows;
mod saves;
pub mod studies;
pub mod table;

/// The result of a benchmark's set-up or run.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// A count of objects, or a hundredth of it in a debug build, which only checks that things run.
const fn scaled(count: u64) -> u64 {
    if cfg!(debug_assertions) { count.div_ceil(100) } else { count }
}
