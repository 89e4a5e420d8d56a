//! Reading attributes that every macro meets.

use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Ident, Lit};

/// The doc comment among `attributes`, without the space that follows each `///`.
pub fn doc(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) if attribute.path().is_ident("doc") => {
            let text = text.value();
            Some(text.strip_prefix(' ').unwrap_or(&text).to_owned())
        }
        _ => None,
    };
    attributes.iter().filter_map(line).collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// Removes and returns the attributes with one of these names.
pub fn take(attributes: &mut Vec<Attribute>, names: &[&str]) -> Vec<Attribute> {
    attributes.extract_if(.., |a| names.iter().any(|name| a.path().is_ident(name))).collect()
}

/// The attributes with this name.
pub fn named<'a>(attributes: &'a [Attribute], name: &str) -> Vec<&'a Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident(name)).collect()
}

/// The name that scripts see, which has no `r#`.
pub fn script_name(ident: &Ident) -> String {
    ident.unraw().to_string()
}
