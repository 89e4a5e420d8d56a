//! The registration, the slots and the dispatching calls of a `#[functions]` block.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;

use super::model::{Block, Constant, Function, Role};
use super::signature::Receiver;
use crate::{attributes, runtime};

pub fn emit(block: &Block) -> TokenStream {
    let root = runtime::root();
    let item = &block.item;
    let owner = &item.self_ty;
    let mut slots = Vec::new();
    // The count is a sum, so that a function that `#[cfg]` removes takes no slot.
    let mut count = quote!(0);
    for function in block.functions.iter().filter(|f| matches!(f.role, Role::Overridable)) {
        slots.push(slot(function, &count, &root));
        let conditions = function.cfg.iter().filter_map(|cfg| cfg.meta.require_list().ok());
        let conditions = conditions.map(|list| &list.tokens);
        count = quote!(#count + ::core::cfg!(all(#(#conditions),*)) as usize);
    }
    let declarations = block.functions.iter().map(|function| declaration(function, &root));
    let constants = block.constants.iter().map(|constant| self::constant(constant, &root));
    let computed = block.computed.iter().map(|property| property.emit(&root));
    let (calls, batch_calls) = (calls_trait(block, &root), batch_trait(block, &root));
    quote! {
        #item

        #[allow(non_upper_case_globals, private_interfaces)]
        impl #owner {
            #(#slots)*

            #[doc(hidden)]
            pub const ONE_FUNCTIONS_BLOCK_PER_CLASS: #root::__private::Functions<Self> = {
                let declare: fn(&mut #root::__private::ClassSpec) = |__spec| {
                    #(#declarations)*
                    #(#constants)*
                    #(#computed)*
                };
                unsafe { #root::__private::Functions::new(#count, declare) }
            };
        }

        #calls
        #batch_calls
    }
}

fn slot_name(function: &Function) -> Ident {
    format_ident!("__overridable_{}", function.ident, span = function.ident.span())
}

/// A function's typed slot and, if it has no receiver, the call that dispatches through it.
fn slot(function: &Function, index: &TokenStream, root: &TokenStream) -> TokenStream {
    let Function { ident, visibility, signature, outward, cfg, .. } = function;
    let (name, markers, result) = (slot_name(function), signature.markers(root), &signature.result);
    let kind = if signature.receiver.is_object() { quote!(Slot) } else { quote!(StaticSlot) };
    let call = (!signature.receiver.is_object()).then(|| {
        let world = Ident::new("world", Span::mixed_site());
        let (idents, types) = (signature.idents(), signature.params.iter().map(|param| &param.ty));
        quote! {
            #(#cfg)* #(#outward)*
            #[allow(dead_code, clippy::too_many_arguments)]
            #visibility fn #ident(#world: &mut #root::World, #(#idents: #types),*) -> #root::Result<#result> {
                #root::__private::dispatch_static(#world, Self::#name, (#(#idents,)*))
            }
        }
    });
    quote! {
        #(#cfg)*
        #[doc(hidden)]
        pub const #name: #root::__private::#kind<Self, #markers, #result> =
            unsafe { #root::__private::#kind::new(#index) };
        #call
    }
}

fn declaration(function: &Function, root: &TokenStream) -> TokenStream {
    let Function { ident, body, signature, doc, cfg, .. } = function;
    let (markers, result, idents) =
        (signature.markers(root), &signature.result, signature.idents());
    let receiver = match signature.receiver {
        Receiver::Shared | Receiver::Exclusive => quote!(unsafe { __site.get::<Self>(__world) },),
        Receiver::This => quote!(unsafe { __site.this::<Self>(__world) },),
        Receiver::World => signature.world_argument(root),
        Receiver::None => quote!(),
    };
    let call = signature.checked(quote!(Self::#body(#receiver #(#idents),*)), root);
    let (call, result, latent) = match &function.latent {
        Some(latent) => {
            let (results, body) =
                (&latent.results, latent.body(ident, body, signature, call, root));
            (body, quote!(()), quote!(__spec.latent::<#results>();))
        }
        None => (call, quote!(#result), quote!()),
    };
    let register = if let Role::Overrides(base) = &function.role {
        let slot = slot_name(function);
        let slot = quote_spanned!(ident.span()=> #base::#slot);
        quote!(unsafe { __spec.replace::<Self, #base, #markers, #result>(#slot, __body) };)
    } else {
        let overridable = matches!(function.role, Role::Overridable);
        let declared = signature.declared(ident, doc, overridable, root);
        quote! {
            let __declared = #declared;
            unsafe { __spec.function::<#markers, #result>(__declared, __body) };
        }
    };
    let name = attributes::script_name(ident);
    let leaf = function.leaf.as_ref().map(|holds| {
        quote! {
            let __is_leaf = #holds;
            unsafe { __spec.leaf(#name, __is_leaf) };
        }
    });
    quote! {
        #(#cfg)*
        #[allow(deprecated)]
        {
            let __body: #root::__private::Body<#markers, #result> =
                |__world, __site, (#(#idents,)*)| #call;
            #register
            #latent
            #leaf
        }
    }
}

fn constant(constant: &Constant, root: &TokenStream) -> TokenStream {
    let Constant { ident, doc, cfg } = constant;
    let name = attributes::script_name(ident);
    quote! {
        #(#cfg)*
        __spec.constant(#name, #doc, || #root::IntoValue::into_boxed(Self::#ident));
    }
}

/// The trait with the calls that need the object's world.
fn calls_trait(block: &Block, root: &TokenStream) -> Option<TokenStream> {
    let owner = &block.item.self_ty;
    let receiver = quote!(#root::__private::Receiver::<#owner>);
    let method = |function: &Function| {
        let Function { ident, body, signature, outward, cfg, .. } = function;
        let (idents, result) = (signature.idents(), &signature.result);
        let call = match function.role {
            Role::Overridable if signature.receiver.is_object() => {
                let slot = slot_name(function);
                quote!(#receiver::__dispatch(self, <#owner>::#slot, (#(#idents,)*)))
            }
            Role::Plain if signature.receiver == Receiver::This => {
                let call = quote!(<#owner>::#body(#receiver::__this(self)?, #(#idents),*));
                signature.checked(call, root)
            }
            _ => return None,
        };
        let types = signature.params.iter().map(|param| &param.ty);
        Some(quote! {
            #(#cfg)* #(#outward)*
            #[inline]
            fn #ident(&mut self, #(#idents: #types),*) -> #root::Result<#result> { #call }
        })
    };
    let methods: Vec<TokenStream> = block.functions.iter().filter_map(method).collect();
    let name = format_ident!("{}Functions", block.class);
    let doc = format!("The functions of `{}` that are called on a `This`.", block.class);
    (!methods.is_empty()).then(|| {
        quote! {
            #[doc = #doc]
            #[allow(dead_code, missing_docs, private_bounds, private_interfaces)]
            #[allow(clippy::too_many_arguments, clippy::wrong_self_convention)]
            pub trait #name: #root::__private::Receiver<#owner> { #(#methods)* }

            impl<__T: #root::__private::Receiver<#owner>> #name for __T {}
        }
    })
}

/// The trait with the overridable methods as calls on a batch.
fn batch_trait(block: &Block, root: &TokenStream) -> Option<TokenStream> {
    let owner = &block.item.self_ty;
    let receiver = quote!(#root::__private::BatchReceiver::<#owner>);
    let method = |function: &Function| {
        let Function { ident, signature, outward, cfg, .. } = function;
        let (idents, result, slot) = (signature.idents(), &signature.result, slot_name(function));
        let types = signature.params.iter().map(|param| &param.ty);
        quote! {
            #(#cfg)* #(#outward)*
            fn #ident(self, #(#idents: #types),*)
                -> #root::Result<::std::vec::Vec<(#root::Handle<Self::Class>, #result)>>
            {
                #receiver::__batch(self, <#owner>::#slot, (#(#idents,)*))
            }
        }
    };
    let batched =
        |f: &&Function| matches!(f.role, Role::Overridable) && f.signature.receiver.is_object();
    let methods: Vec<TokenStream> = block.functions.iter().filter(batched).map(method).collect();
    let name = format_ident!("{}BatchCalls", block.class);
    let doc = format!("The overridable methods of `{}`, called on a `Batch`.", block.class);
    (!methods.is_empty()).then(|| {
        quote! {
            #[doc = #doc]
            #[allow(dead_code, missing_docs, private_bounds, private_interfaces)]
            #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::wrong_self_convention)]
            pub trait #name: #root::__private::BatchReceiver<#owner> { #(#methods)* }

            // With a second blanket impl, the compiler would not show `Receiver`'s message for a
            // call on a plain value.
            impl<__T: #root::Inherits<#owner>> #name for #root::Batch<'_, __T> {}
        }
    })
}
