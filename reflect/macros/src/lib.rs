//! Overlua's derive and attribute macros.
