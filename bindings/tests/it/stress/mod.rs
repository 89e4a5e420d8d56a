//! Seeded attempts to break the library. `OVERLUA_STRESS=100` makes each a hundred times longer.

#[cfg(not(feature = "luajit"))] // It does not survive a refused allocation.
mod allocations;
mod class_model;
mod class_sequences;
mod model;
mod monkey;
mod sequences;
mod zoo;

/// `quick`, times the factor in the environment.
pub fn rounds(quick: u64) -> u64 {
    let factor =
        std::env::var("OVERLUA_STRESS").map_or(1.0, |factor| factor.parse::<f64>().unwrap());
    (quick as f64 * factor).ceil() as u64
}
