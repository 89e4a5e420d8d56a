//! Events and delegates: listeners in Rust or in scripts, fired from either side.

mod channel;
mod delegate;
mod event;
mod link;

pub use channel::ListenerId;
pub use delegate::Delegate;
pub use event::Event;

pub(crate) mod internal {
    pub use super::channel::{Channel, Listener};
}
