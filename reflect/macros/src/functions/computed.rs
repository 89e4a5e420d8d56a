//! The `#[getter]` and `#[setter]` functions of a `#[functions]` block.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, Ident, ImplItemFn, Result, ReturnType, Type};

use super::signature::{is_named, plain, unwrap_result};
use crate::attributes;

/// A computed property.
pub struct Computed {
    getter: Accessor,
    doc: String,
    setters: Vec<Accessor>,
}

#[derive(Clone)]
struct Accessor {
    ident: Ident,
    cfg: Vec<Attribute>,
    /// The getter's result without a `Result` around it, or the setter's parameter.
    value: Type,
    fallible: bool,
    takes_this: bool,
}

/// The getters and setters of a block, before they are paired.
#[derive(Default)]
pub struct Accessors {
    properties: Vec<Computed>,
    setters: Vec<Accessor>,
}

impl Accessors {
    /// Notes the function if it is a getter or a setter, and removes that attribute.
    pub fn read(&mut self, item: &mut ImplItemFn) -> Result<()> {
        let is_getter = attributes::take_mark(&mut item.attrs, "getter")?;
        let is_setter = attributes::take_mark(&mut item.attrs, "setter")?;
        if !is_getter && !is_setter {
            return Ok(());
        }
        let is_function = ["function", "overridable", "overrides"]
            .iter()
            .any(|name| !attributes::named(&item.attrs, name).is_empty());
        if is_function || (is_getter && is_setter) {
            let message = "a getter or setter takes no other mark; to let scripts call or \
                           override it too, move its body into another function";
            return Err(Error::new_spanned(&item.sig.ident, message));
        }
        if item.sig.asyncness.is_some() || item.sig.unsafety.is_some() {
            let message = "a getter or setter cannot be `async` or `unsafe`";
            return Err(Error::new_spanned(&item.sig.ident, message));
        }
        if is_getter {
            let doc = attributes::doc(&item.attrs);
            self.properties.push(Computed { getter: getter(item)?, doc, setters: Vec::new() });
        } else {
            self.setters.push(setter(item)?);
        }
        Ok(())
    }

    /// Gives each setter to its getter. There may be several of one name, under `#[cfg]`.
    pub fn pair(mut self) -> Result<Vec<Computed>> {
        for setter in self.setters {
            let name = attributes::script_name(&setter.ident);
            let Some(wanted) = name.strip_prefix("set_") else {
                let message = "name a setter after its getter: `set_speed` for `speed`";
                return Err(Error::new_spanned(&setter.ident, message));
            };
            let is_wanted = |property: &&mut Computed| property.name() == wanted;
            let mut found = self.properties.iter_mut().filter(is_wanted).peekable();
            if found.peek().is_none() {
                let message = format!("add `#[getter] fn {wanted}(&self)` to this block");
                return Err(Error::new_spanned(&setter.ident, message));
            }
            found.for_each(|property| property.setters.push(setter.clone()));
        }
        Ok(self.properties)
    }
}

fn getter(item: &ImplItemFn) -> Result<Accessor> {
    let inputs: Vec<&FnArg> = item.sig.inputs.iter().collect();
    match (&inputs[..], &item.sig.output) {
        ([FnArg::Receiver(this)], ReturnType::Type(_, result))
            if this.reference.is_some() && this.mutability.is_none() =>
        {
            Ok(Accessor::new(item, unwrap_result(result).0, false))
        }
        _ => {
            let message = "a getter takes only `&self`, and returns the value";
            Err(Error::new_spanned(&item.sig, message))
        }
    }
}

fn setter(item: &ImplItemFn) -> Result<Accessor> {
    let inputs: Vec<&FnArg> = item.sig.inputs.iter().collect();
    match inputs[..] {
        [FnArg::Receiver(this), FnArg::Typed(value)] if this.reference.is_some() => {
            Ok(Accessor::new(item, (*value.ty).clone(), false))
        }
        [FnArg::Typed(this), FnArg::Typed(value)] if is_named(&this.ty, "This") => {
            Ok(Accessor::new(item, (*value.ty).clone(), true))
        }
        _ => {
            let message = "a setter takes `&mut self` or `this: This<Self>`, and the value";
            Err(Error::new_spanned(&item.sig, message))
        }
    }
}

impl Accessor {
    fn new(item: &ImplItemFn, value: Type, takes_this: bool) -> Self {
        let fallible = matches!(&item.sig.output, ReturnType::Type(_, ty) if unwrap_result(ty).1);
        let cfg = attributes::cfg(&item.attrs);
        Self { ident: item.sig.ident.clone(), cfg, value, fallible, takes_this }
    }

    fn borrows(&self) -> bool {
        matches!(plain(&self.value), Type::Reference(_))
    }

    /// The call, with any error passed on as Overlua's.
    fn call(&self, arguments: TokenStream, root: &TokenStream) -> TokenStream {
        let ident = &self.ident;
        let check = self.fallible.then(|| quote!(.map_err(#root::__private::failure)?));
        quote!(Self::#ident(#arguments) #check)
    }
}

impl Computed {
    fn name(&self) -> String {
        attributes::script_name(&self.getter.ident)
    }

    /// The statements that add the property to `__spec`.
    pub fn emit(&self, root: &TokenStream) -> TokenStream {
        let Self { getter, doc, .. } = self;
        let (name, cfg) = (self.name(), &getter.cfg);
        let mut value = getter.call(quote!(__this), root);
        if getter.borrows() {
            value = quote!(::std::borrow::ToOwned::to_owned(#value));
        }
        let setters = self.setters.iter().map(|setter| {
            let this = if setter.takes_this { quote!(__this) } else { quote!(&mut *__this) };
            let borrow = setter.borrows().then(|| quote!(&));
            let variable = Ident::new("__value", setter.value.span());
            let (call, cfg) = (setter.call(quote!(#this, #borrow #variable), root), &setter.cfg);
            quote! {
                #(#cfg)*
                __property.setter(|mut __this, #variable| { #call; ::core::result::Result::Ok(()) });
            }
        });
        let declare = quote_spanned!(getter.value.span()=> getter::<Self, _>);
        quote! {
            #(#cfg)*
            #[allow(deprecated, unused_mut, clippy::needless_question_mark)]
            {
                let __property =
                    __spec.#declare(#name, #doc, |__this| ::core::result::Result::Ok(#value));
                #(#setters)*
            }
        }
    }
}
