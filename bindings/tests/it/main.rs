//! Overlua through its public API, by topic.

#![allow(clippy::unwrap_used)]

mod allocations;
mod api;
mod backends;
mod batch;
mod binding;
mod by_name;
mod console;
mod content;
mod dead;
#[cfg(feature = "debug")]
mod debugger;
mod error_values;
mod events;
mod exports;
mod failures;
#[cfg(feature = "luajit")]
mod ffi;
mod growth;
mod heap;
mod hooks;
mod host;
mod hosted;
mod inheritance;
mod interfaces;
mod lifetimes;
mod links;
mod lookup;
mod method_callbacks;
mod mods;
mod modules;
mod natives;
mod notify;
mod overrides;
mod plain;
mod profile;
mod reload;
mod reload_tables;
mod rollback;
#[cfg(feature = "save")]
mod save;
#[cfg(feature = "cli")]
mod schema;
mod soundness;
#[cfg(feature = "cli")]
mod starters;
mod stress;
mod time;
mod values;
#[cfg(feature = "watch")]
mod watch;
