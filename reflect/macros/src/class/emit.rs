//! The impls that make a struct a class.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::model::{ClassModel, Property, SavedField};
use crate::{attributes, runtime};

pub fn emit(class: &ClassModel) -> TokenStream {
    let root = runtime::root();
    let ClassModel { ident, name, doc, host_only, transient, aliases, .. } = class;
    let saved_fields = class.saved_fields.iter().map(saved_field);
    let module = class.module.iter();
    let lifetime = class.lifetime.iter();
    let properties = class.properties.iter().map(property);
    let notifiers = class.properties.iter().filter(|property| property.notify).count();
    let interfaces =
        class.interfaces.iter().map(|path| quote_spanned!(path.span()=> implements::<#path>));
    let (position, declare_base, inheritance) = match &class.base {
        None => (
            quote! {
                type Base = #root::__private::NoBase;
                const DEPTH: usize = 0;
                const FIRST_SLOT: usize = 0;
            },
            quote!(spec.may_deref = #root::__private::TypeProbe::<Self>::NEW.derefs();),
            quote!(),
        ),
        Some((member, base)) => (
            quote! {
                type Base = #base;
                const DEPTH: usize = <#base as #root::Class>::DEPTH + 1;
                const FIRST_SLOT: usize = <#base as #root::Class>::SLOTS;
            },
            quote! {
                let _: fn(&Self) -> *const #base = |this| &raw const *&this.#member;
                unsafe { spec.base::<#base>(::core::mem::offset_of!(Self, #member)) };
                spec.may_deref = false;
            },
            quote! {
                #[diagnostic::do_not_recommend]
                unsafe impl<__B> #root::Inherits<__B> for #ident
                where
                    // Spelt out here, a base that is named like the parameter would be any class.
                    <#ident as #root::Class>::Base: #root::Inherits<__B>,
                {
                }

                impl ::core::ops::Deref for #ident {
                    type Target = #base;
                    #[inline]
                    fn deref(&self) -> &#base { &self.#member }
                }

                impl ::core::ops::DerefMut for #ident {
                    #[inline]
                    fn deref_mut(&mut self) -> &mut #base { &mut self.#member }
                }
            },
        ),
    };
    quote! {
        const _: () = {
            #[allow(unused_imports)]
            use #root::__private::{NoDeref as _, NoFunctions as _, WithDefault as _, WithoutDefault as _};
            const OWN: #root::__private::Functions<#ident> = <#ident>::ONE_FUNCTIONS_BLOCK_PER_CLASS;

            #[automatically_derived]
            unsafe impl #root::Class for #ident {
                const NAME: &'static str = #name;
                #position
                const SLOTS: usize = <Self as #root::Class>::FIRST_SLOT + OWN.slots() + #notifiers;

                fn describe() -> #root::__private::ClassSpec {
                    let mut spec = #root::__private::ClassSpec::new::<Self>();
                    spec.doc = #doc;
                    spec.host_only = #host_only;
                    spec.transient = #transient;
                    #(spec.aliases.push(#aliases);)*
                    #(spec.module = ::core::option::Option::Some(#module);)*
                    #(spec.lifetime = ::core::option::Option::Some(#root::Lifetime::#lifetime);)*
                    #declare_base
                    #(#properties)*
                    #(#saved_fields)*
                    #(spec.#interfaces();)*
                    (&#root::__private::Probe::<Self>(::core::marker::PhantomData))
                        .allow_default(&mut spec);
                    OWN.declare(&mut spec);
                    spec
                }
            }

            #[diagnostic::do_not_recommend]
            unsafe impl #root::__private::Derived for #ident {}
            #[diagnostic::do_not_recommend]
            unsafe impl #root::Inherits<#ident> for #ident {}
            #inheritance
        };
    }
}

fn property(property: &Property) -> TokenStream {
    let Property { ident, ty, doc, aliases, .. } = property;
    let name = attributes::script_name(ident);
    // `Serde` has the layout of what it wraps.
    let root = runtime::root();
    let crossing = if property.serde { quote!(#root::Serde<#ty>) } else { quote!(#ty) };
    let method = quote_spanned!(ty.span()=> property::<#crossing>);
    let readonly = property.readonly.then(|| quote!(.set_readonly()));
    let weak = property.weak.then(|| quote!(.set_weak()));
    let transient = property.transient.then(|| quote!(.set_transient()));
    let notifier = format!("on_{name}_changed");
    let notify = property.notify.then(|| quote!(.set_notify(#notifier)));
    // A later attribute macro could change the struct, so the field's type and alignment are
    // checked on the struct as it is compiled.
    quote! {
        let _: fn(&Self) -> *const #ty = |this| &raw const *&this.#ident;
        unsafe { spec.#method(#name, #doc, ::core::mem::offset_of!(Self, #ident)) } #readonly #weak #notify
            #transient #(.add_alias(#aliases))*;
    }
}

fn saved_field(SavedField { ident, ty, serde, aliases }: &SavedField) -> TokenStream {
    let name = attributes::script_name(ident);
    let root = runtime::root();
    let saved = if *serde { quote!(#root::Serde<#ty>) } else { quote!(#ty) };
    let method = quote_spanned!(ty.span()=> saved_field::<#saved>);
    // The field is checked on the compiled struct, as a property is.
    quote! {
        let _: fn(&Self) -> *const #ty = |this| &raw const *&this.#ident;
        unsafe { spec.#method(#name, ::core::mem::offset_of!(Self, #ident)) } #(.add_alias(#aliases))*;
    }
}
