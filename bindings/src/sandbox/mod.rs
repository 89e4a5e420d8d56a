//! What keeps untrusted scripts within their bounds.

mod pattern;
mod strings;
