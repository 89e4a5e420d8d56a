//! The path from generated code to the runtime.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

/// The crate that the user depends on, under the name they gave it.
pub fn root() -> TokenStream {
    let find = |package: &str| match crate_name(package).ok()? {
        FoundCrate::Itself => Some(package.replace('-', "_")),
        FoundCrate::Name(name) => Some(name),
    };
    let name = find("overlua").or_else(|| find("overlua-reflect"));
    let name = format_ident!("{}", name.as_deref().unwrap_or("overlua"));
    quote!(::#name)
}
