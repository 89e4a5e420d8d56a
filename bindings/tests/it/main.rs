//! Overlua through its public API, by topic.

#![allow(clippy::unwrap_used)]

mod host;
mod overrides;
