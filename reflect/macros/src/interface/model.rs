//! What an `#[interface]` trait declares.

use proc_macro2::TokenStream;
use syn::{Attribute, Error, Ident, ItemTrait, Result, TraitItem, Visibility, parse_quote};

use crate::functions::{Receiver, Signature};

pub struct Interface {
    pub ident: Ident,
    pub visibility: Visibility,
    pub attributes: Vec<Attribute>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub ident: Ident,
    pub attributes: Vec<Attribute>,
    pub signature: Signature,
}

impl Interface {
    pub fn parse(arguments: TokenStream, item: ItemTrait) -> Result<Self> {
        if !arguments.is_empty() {
            return Err(Error::new_spanned(arguments, "`#[interface]` takes no arguments"));
        }
        if !item.generics.params.is_empty() {
            let message = "an interface cannot be generic; name its types";
            return Err(Error::new_spanned(&item.generics, message));
        }
        if !item.supertraits.is_empty() {
            let message = "an interface has no supertraits; list each in `#[class(implements(…))]`";
            return Err(Error::new_spanned(&item.supertraits, message));
        }
        let functions = item.items.into_iter().map(|member| Function::parse(member, &item.ident));
        Ok(Self {
            functions: functions.collect::<Result<_>>()?,
            ident: item.ident,
            visibility: item.vis,
            attributes: item.attrs,
        })
    }
}

impl Function {
    fn parse(member: TraitItem, owner: &Ident) -> Result<Self> {
        let TraitItem::Fn(mut item) = member else {
            return Err(Error::new_spanned(member, "an interface has only functions"));
        };
        if let Some(body) = &item.default {
            let message = "an interface's function has no body; \
                           write it in each class's `#[functions]` block, or in a common base's";
            return Err(Error::new_spanned(body, message));
        }
        let signature = Signature::parse(&mut item.sig, &parse_quote!(#owner))?;
        if !matches!(signature.receiver, Receiver::Shared | Receiver::Exclusive) {
            let message = "an interface's function takes `&self` or `&mut self`; \
                           a class may still implement it with `this: This<Self>`";
            return Err(Error::new_spanned(&item.sig.ident, message));
        }
        if let Some(default) = signature.params.iter().find_map(|param| param.default.as_ref()) {
            let message = "put `#[default]` on the parameter of the class's function";
            return Err(Error::new_spanned(default, message));
        }
        Ok(Self { ident: item.sig.ident, attributes: item.attrs, signature })
    }
}
