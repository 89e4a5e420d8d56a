//! The kind that an interface becomes, and the calls on its handles.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;

use super::model::{Function, Interface};
use crate::{attributes, runtime};

pub fn emit(interface: &Interface) -> TokenStream {
    let root = runtime::root();
    let Interface { ident, visibility, attributes: all, functions } = interface;
    let (name, doc) = (attributes::script_name(ident), attributes::doc(all));
    let declarations = functions.iter().map(|function| declaration(function, &root));
    let calls = functions.iter().map(|function| call(function, ident, &root));
    let calls_trait = format_ident!("{ident}Functions");
    let calls_doc = format!("The functions of `{ident}`, which are called on its handles.");
    quote! {
        #(#all)*
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
        #visibility enum #ident {}

        #[automatically_derived]
        impl #root::Kind for #ident {
            fn accepts(class: &#root::ClassInfo) -> bool {
                #root::__private::implements::<Self>(class)
            }

            fn object_type() -> #root::__private::Type {
                #root::__private::Type::Interface(#root::__private::InterfaceRef::of::<Self>())
            }
        }

        #[automatically_derived]
        impl #root::Interface for #ident {
            const INTERFACE_NAME: &'static str = #name;

            fn describe() -> #root::InterfaceInfo {
                #[allow(unused_mut)]
                let mut info = #root::InterfaceInfo::new::<Self>(#doc);
                #(#declarations)*
                info
            }
        }

        #[doc = #calls_doc]
        #[allow(dead_code, missing_docs, clippy::too_many_arguments, clippy::wrong_self_convention)]
        #visibility trait #calls_trait: ::core::convert::Into<#root::Handle<#ident>> { #(#calls)* }

        impl #calls_trait for #root::Handle<#ident> {}
    }
}

fn declaration(function: &Function, root: &TokenStream) -> TokenStream {
    let Function { ident, attributes: all, signature } = function;
    let (markers, result) = (signature.markers(root), &signature.result);
    let (cfg, declared) =
        (attributes::cfg(all), signature.declared(ident, &attributes::doc(all), true, root));
    quote! {
        #(#cfg)*
        info.add_function::<#markers, #result>(#declared);
    }
}

fn call(function: &Function, owner: &Ident, root: &TokenStream) -> TokenStream {
    let Function { ident, attributes: all, signature } = function;
    let (name, world) = (attributes::script_name(ident), Ident::new("world", Span::mixed_site()));
    let (markers, result) = (signature.markers(root), &signature.result);
    let (idents, types) = (signature.idents(), signature.params.iter().map(|param| &param.ty));
    quote! {
        #(#all)*
        fn #ident(self, #world: &mut #root::World, #(#idents: #types),*) -> #root::Result<#result> {
            #root::__private::call_interface::<#owner, #markers, #result>(
                #world, ::core::convert::Into::into(self), #name, (#(#idents,)*),
            )
        }
    }
}
