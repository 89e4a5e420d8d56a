//! Events and delegates: listeners in Rust or in scripts, fired from either side.

mod channel;
mod delegate;
mod event;
mod link;
mod script_event;

pub use channel::{Channel, Listener, ListenerId};
pub use delegate::Delegate;
pub use event::Event;
pub use script_event::ScriptEvent;
