//! A plain function's static, its hidden body, and the function that users call.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{FnArg, GenericArgument, Ident, ImplItemFn, PathArguments, Type, parse_quote};

use super::model::{Function, Marked, Param, ungrouped};
use crate::{attributes, runtime};

pub fn emit(marked: Marked) -> TokenStream {
    match marked {
        Marked::Function(function) => outer(&function),
        Marked::Block(mut block, functions) => {
            for function in &functions {
                block.items.push(syn::ImplItem::Verbatim(body(function)));
                block.items.push(syn::ImplItem::Verbatim(outer(function)));
            }
            quote!(#block)
        }
    }
}

fn body_name(function: &Function) -> Ident {
    format_ident!("__native_{}", function.item.sig.ident)
}

/// The function as it was written, under a hidden name.
fn body(function: &Function) -> TokenStream {
    let ImplItemFn { attrs, sig, block, .. } = &function.item;
    let kept = ["cfg", "allow", "expect", "warn", "deny", "track_caller"];
    let attrs = attrs.iter().filter(|attr| kept.iter().any(|name| attr.path().is_ident(name)));
    let attrs = attrs.map(|attr| &attr.meta);
    let sig = syn::Signature { ident: body_name(function), abi: None, ..sig.clone() };
    quote! {
        #(#[#attrs])*
        #[inline]
        #[allow(non_snake_case)]
        #sig #block
    }
}

/// The function under its own name, which looks for layers before it runs the body.
fn outer(function: &Function) -> TokenStream {
    let root = runtime::root();
    let private = quote!(#root::__private);
    let Function { item, params, result, owner, .. } = function;
    let attrs = item.attrs.iter().map(|attr| &attr.meta).filter(|m| !m.path().is_ident("expect"));
    let (visibility, signature) = (&item.vis, outer_signature(function));
    let name = body_name(function);
    let (path, nested) = match owner {
        Some(owner) => (quote!(<#owner>::#name), None),
        None => (quote!(#name), Some(body(function))),
    };

    let shown = || params.iter().filter(|param| !param.is_hidden);
    let markers = shown().map(|param| marker(&param.ty, &private));
    let markers = quote!((#(#markers,)*));
    let lent = |param: &Param| format_ident!("__{}", param.ident, span = Span::mixed_site());
    let bound = shown().map(lent);
    let passed = params.iter().map(|p| if p.is_hidden { p.ident.clone() } else { lent(p) });
    let closure = quote!(|(#(#bound,)*)| #path(#(#passed),*));
    let description = description(function, &markers, &closure, &private);
    let given = shown().map(|param| &param.ident);
    let all = params.iter().map(|param| &param.ident);
    quote! {
        #(#[#attrs])*
        #visibility #signature {
            #nested
            static __OVERLUA_FUNCTION: #private::PlainFunction = #description;
            #private::inventory::submit!(#private::ListedFunction(&__OVERLUA_FUNCTION));
            if __OVERLUA_FUNCTION.layers.any() {
                return #private::call_plain::<#markers, #result>(
                    &__OVERLUA_FUNCTION,
                    (#(#given,)*),
                    #closure,
                );
            }
            #path(#(#all),*)
        }
    }
}

/// The signature with a bare name for each parameter. Patterns and `mut` are the body's.
fn outer_signature(function: &Function) -> syn::Signature {
    let mut signature = function.item.sig.clone();
    for (input, Param { ident, .. }) in signature.inputs.iter_mut().zip(&function.params) {
        match input {
            FnArg::Receiver(this) if this.reference.is_none() => this.mutability = None,
            FnArg::Receiver(_) => {}
            FnArg::Typed(input) => *input.pat = parse_quote!(#ident),
        }
    }
    signature
}

fn description(
    function: &Function,
    markers: &TokenStream,
    closure: &TokenStream,
    private: &TokenStream,
) -> TokenStream {
    let Function { item, params, result, owner, group } = function;
    let root = runtime::root();
    let (name, doc) = (attributes::script_name(&item.sig.ident), attributes::doc(&item.attrs));
    let names = params.iter().filter(|param| !param.is_hidden).map(|param| &param.name);
    let shows_self = params.first().is_some_and(|first| first.ident == "self" && !first.is_hidden);
    let group = option(group.as_ref().map(|group| quote!(#group)));
    let owner = option(owner.as_ref().map(|owner| quote!(::core::any::TypeId::of::<#owner>)));
    let body = option(params.iter().all(|param| !param.is_hidden).then(|| {
        quote! {
            |__overlua_world, __overlua_function, __overlua_frame| {
                #private::serve_plain::<#markers, #result>(
                    __overlua_world, __overlua_function, __overlua_frame, #closure,
                )
            }
        }
    }));
    quote! {{
        use #private::NoErrorSupport as _;
        struct __Marker;
        type __Probe = #private::ErrorProbe<<#result as #private::Outcome>::Error>;
        #private::PlainFunction {
            layers: #private::LayerCount::new(),
            module: ::core::module_path!(),
            group: #group,
            declared: #private::Declared {
                name: #name,
                doc: #doc,
                params: &[#(#names),*],
                defaults: &[],
                receiver: false,
                overridable: true,
            },
            marker: ::core::any::TypeId::of::<__Marker>,
            owner: #owner,
            shows_self: #shows_self,
            describe: #root::FunctionInfo::dynamic_body::<
                #markers,
                <#result as #private::Outcome>::Value,
            >,
            body: #body,
            errors: #private::ErrorSupport {
                show: [__Probe::DISPLAY, __Probe::DEBUG],
                read: __Probe::READ,
                described: __Probe::DESCRIBED,
                from_text: [__Probe::FROM_STRING, __Probe::FROM_ERROR],
                name: __Probe::NAME,
                id: __Probe::ID,
            },
        }
    }}
}

fn option(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// The marker type that says how a parameter of type `ty` is passed.
fn marker(ty: &Type, private: &TokenStream) -> TokenStream {
    let span = ty.span();
    match ungrouped(ty) {
        Type::Reference(reference) => match ungrouped(&reference.elem) {
            inner if reference.mutability.is_some() => quote_spanned!(span=> #private::Mut<#inner>),
            Type::Path(path) if path.path.is_ident("str") => quote_spanned!(span=> #private::Str),
            Type::Slice(syn::TypeSlice { elem, .. }) => {
                quote_spanned!(span=> #private::Slice<#elem>)
            }
            inner => quote_spanned!(span=> #private::Ref<#inner>),
        },
        ty if let Some(inner) = optional_reference(ty) => {
            let inner = marker(inner, private);
            quote_spanned!(span=> #private::Optional<#inner>)
        }
        ty => quote_spanned!(span=> #private::Val<#ty>),
    }
}

/// The `&T` of an `Option<&T>`.
fn optional_reference(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    let GenericArgument::Type(inner) = arguments.args.first()? else { return None };
    matches!(ungrouped(inner), Type::Reference(to) if to.mutability.is_none()).then_some(inner)
}
