//! Reading attributes that every macro meets.

use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Meta, Result};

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

/// Removes the attribute with this name, which takes no arguments, and tells whether it was there.
pub fn take_mark(attributes: &mut Vec<Attribute>, name: &str) -> Result<bool> {
    let marks = take(attributes, &[name]);
    marks.iter().try_for_each(refuse_arguments)?;
    Ok(!marks.is_empty())
}

pub fn refuse_arguments(mark: &Attribute) -> Result<()> {
    match mark.meta {
        Meta::Path(_) => Ok(()),
        _ => Err(Error::new_spanned(mark, "this attribute takes no arguments")),
    }
}

/// The conditions that generated code has to repeat.
pub fn cfg(attributes: &[Attribute]) -> Vec<Attribute> {
    named(attributes, "cfg").into_iter().cloned().collect()
}

/// The attributes with this name.
pub fn named<'a>(attributes: &'a [Attribute], name: &str) -> Vec<&'a Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident(name)).collect()
}

/// The name that scripts see, which has no `r#`.
pub fn script_name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// The name in a `name = "…"` option of a class or a type, as `what` says.
pub fn given_name(name: &LitStr, what: &str) -> Result<String> {
    let invalid = |_| Error::new(name.span(), format!("a {what} name must be an identifier"));
    Ok(script_name(&name.parse().map_err(invalid)?))
}
