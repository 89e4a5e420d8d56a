//! Override layers.
