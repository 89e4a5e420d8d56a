//! Functions whose results come later: an `async fn`, or one that returns `Latent<T>`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, FnArg, Ident, Result, Type};

use super::signature::{Receiver, Signature, is_named, plain, wrapped};
use crate::attributes;

pub struct Latent {
    /// What the waiting task gets.
    pub results: Type,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Token,
    Async,
    AsyncThis,
    AsyncWorld,
}

/// Reads any function's signature, and tells how it is latent if it is. A latent function
/// cannot be `dispatched`: overridable, or an override.
pub fn parse(
    item: &mut syn::Signature,
    owner: &Type,
    dispatched: bool,
) -> Result<(Signature, Option<Latent>)> {
    let asyncness = item.asyncness.take();
    let form = match item.inputs.first() {
        Some(FnArg::Typed(first)) if is_named(&first.ty, "AsyncThis") => Form::AsyncThis,
        Some(FnArg::Typed(first)) if is_named(&first.ty, "AsyncWorld") => Form::AsyncWorld,
        _ if asyncness.is_some() => Form::Async,
        _ => Form::Token,
    };
    // The shared parser is shown `&self` in the place of either, and so takes it for no argument.
    let context = matches!(form, Form::AsyncThis | Form::AsyncWorld)
        .then(|| std::mem::replace(&mut item.inputs[0], syn::parse_quote!(&self)));
    let mut signature = Signature::parse(item, owner)?;
    item.asyncness = asyncness;
    if let Some(context) = context {
        item.inputs[0] = context;
    }
    match form {
        Form::AsyncThis | Form::AsyncWorld if asyncness.is_none() => {
            let message = "this parameter is for an `async fn`; add `async`";
            return Err(Error::new_spanned(&item.inputs[0], message));
        }
        Form::Async if signature.receiver != Receiver::None => {
            let message = "an `async fn` cannot borrow an object or the world across an `await`; \
                           take `this: AsyncThis<Self>` or `world: AsyncWorld`";
            return Err(Error::new_spanned(&item.inputs[0], message));
        }
        Form::AsyncWorld => signature.receiver = Receiver::None,
        _ => {}
    }
    let results = match (form, wrapped(&signature.result, "Latent")) {
        (Form::Token, None) => return Ok((signature, None)),
        (Form::Token, Some(results)) => results.clone(),
        _ => signature.result.clone(),
    };
    refuse_misuse(&item.ident, &signature, form, dispatched)?;
    Ok((signature, Some(Latent { results, form })))
}

fn refuse_misuse(ident: &Ident, signature: &Signature, form: Form, dispatched: bool) -> Result<()> {
    if dispatched {
        let message = "a latent function cannot be overridden; mark it `#[function]`";
        return Err(Error::new_spanned(ident, message));
    }
    let is_refused = |ty: &Type| match plain(ty) {
        Type::Reference(reference) => form != Form::Token || reference.mutability.is_some(),
        _ => false,
    };
    match signature.params.iter().find(|param| is_refused(&param.ty)) {
        Some(param) => Err(Error::new_spanned(
            &param.ty,
            "a latent function outlasts this borrow; take an owned value, such as `String`",
        )),
        None => Ok(()),
    }
}

impl Latent {
    /// The native body of the function `ident`, which is named `body` in its block. `call` is what
    /// it would be if the function were not latent.
    pub fn body(
        &self,
        ident: &Ident,
        body: &Ident,
        signature: &Signature,
        call: TokenStream,
        root: &TokenStream,
    ) -> TokenStream {
        let (name, idents) = (attributes::script_name(ident), signature.idents());
        let (handle, context) = match self.form {
            Form::AsyncThis => (
                quote!(let __handle = unsafe { __site.this::<Self>(__world) }.handle();),
                quote!(__access.receiver(__handle),),
            ),
            Form::AsyncWorld => (quote!(), quote!(__access,)),
            Form::Async | Form::Token => (quote!(), quote!()),
        };
        let awaited = signature.checked(quote!(Self::#body(#context #(#idents),*).await), root);
        let latent = match self.form {
            Form::Token => quote!(#call?),
            _ => quote!(#root::Latent::new(move |__access| async move { #awaited })),
        };
        quote! {{
            #root::__private::LatentCall::begin(__world, <Self as #root::Class>::NAME, #name)?;
            #handle
            let __latent = #latent;
            #root::__private::LatentCall::finish(__world, __latent)
        }}
    }
}
