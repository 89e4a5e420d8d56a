//! Mods: folders of scripts with a manifest.

mod json;
mod manifest;
mod order;
