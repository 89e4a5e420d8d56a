//! Costs that must grow no faster than the work. Each test counts, and none reads a clock.

mod classes;
mod collection;
mod listeners;
mod lists;
mod mods;
mod patches;

/// Fails unless four times the size costs less than six times as much. The square would be 16.
#[track_caller]
fn is_linear(size: usize, cost: impl Fn(usize) -> usize) {
    let (small, large) = (cost(size), cost(size * 4));
    assert!(small > 0 && large < small * 6, "{small} at {size}, but {large} at four times that");
}
