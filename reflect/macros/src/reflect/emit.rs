//! The impls that let a struct or an enum cross to scripts.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Member};

use super::model::{Field, Operator, TypeModel, Variant};
use crate::{attributes, runtime};

pub fn emit(model: &TypeModel) -> TokenStream {
    let root = runtime::root();
    let body = if model.transparent { transparent(model) } else { record(model) };
    quote! {
        #[allow(unused_imports, unused_variables, unreachable_patterns, deprecated)]
        const _: () = {
            use #root::__private::{self as __rt, NoMethods as _};
            use #root::{FieldInfo as __Field, Reflect as __Reflect, Result as __Result};
            use #root::{TypeInfo as __Info, VariantInfo as __Variant};
            use ::core::option::Option::{self as __Option, None as __None, Some as __Some};
            use ::core::result::Result::Ok as __Ok;
            #body
        };
    }
}

fn transparent(model: &TypeModel) -> TokenStream {
    let ident = &model.ident;
    let Field { member, ty, .. } = &model.variants[0].fields[0];
    let inner = quote_spanned!(ty.span()=> <#ty as __Reflect>);
    quote! {
        #[automatically_derived]
        impl __Reflect for #ident {
            const WIDTH: usize = #inner::WIDTH;
            const SCALAR: bool = #inner::SCALAR;
            const HOSTED: bool = #inner::HOSTED;
            fn type_of() -> __rt::Type { #inner::type_of() }
            fn read(__data: __rt::Data<'_>, __reader: &__rt::Reader<'_>) -> __Result<Self> {
                __Ok(Self { #member: #inner::read(__data, __reader)? })
            }
            fn data(&self) -> __rt::Data<'_> { #inner::data(&self.#member) }
            fn unseen(&self) -> ::core::option::Option<__rt::Unseen> { #inner::unseen(&self.#member) }
            fn duplicate(&self) -> Self { Self { #member: #inner::duplicate(&self.#member) } }
            fn trace(&self, __tracer: &mut dyn __rt::Tracer) { #inner::trace(&self.#member, __tracer) }
            fn parts(&self) -> __rt::Parts<'_> { #inner::parts(&self.#member) }
            fn parts_mut(&mut self) -> __rt::PartsMut<'_> { #inner::parts_mut(&mut self.#member) }
            fn spread(&self, __index: usize) -> __rt::Data<'_> { #inner::spread(&self.#member, __index) }
            fn gather(__values: &dyn __rt::Values, __reader: &__rt::Reader<'_>) -> __Result<Self> {
                __Ok(Self { #member: #inner::gather(__values, __reader)? })
            }
        }
    }
}

impl Variant {
    fn path(&self) -> TokenStream {
        self.ident.as_ref().map_or(quote!(Self), |ident| quote!(Self::#ident))
    }

    fn name(&self) -> Option<String> {
        self.ident.as_ref().map(attributes::script_name)
    }

    /// The names that generated code gives the reflected fields.
    fn bindings(&self) -> Vec<Ident> {
        (0..self.fields.len()).map(|index| format_ident!("__field{index}")).collect()
    }

    fn pattern(&self) -> TokenStream {
        let (path, bindings) = (self.path(), self.bindings());
        let members = self.fields.iter().map(|field| &field.member);
        quote!(#path { #(#members: #bindings,)* .. })
    }

    /// Whether scripts see it as its name.
    fn is_unit(&self) -> bool {
        self.ident.is_some() && self.fields.is_empty()
    }
}

impl Field {
    fn name(&self) -> Option<String> {
        let Member::Named(ident) = &self.member else { return None };
        Some(attributes::script_name(ident))
    }

    /// The field's type as a `Reflect`, so that an error points at the type.
    fn reflect(&self) -> TokenStream {
        let ty = &self.ty;
        quote_spanned!(ty.span()=> <#ty as __Reflect>)
    }
}

fn record(model: &TypeModel) -> TokenStream {
    let TypeModel { ident, name, is_enum, variants, .. } = model;
    let count = variants.len();
    let indices: Vec<usize> = (0..count).collect();
    let patterns: Vec<TokenStream> = variants.iter().map(Variant::pattern).collect();
    let outlines = variants.iter().enumerate().map(|(index, variant)| {
        let tag = variant.name().map_or(quote!(__None), |name| quote!(__Some((#index, #name))));
        let (names, len) = (variant.fields.iter().filter_map(Field::name), variant.fields.len());
        quote!(__rt::Outline { name: #name, variant: #tag, names: &[#(#names),*], len: #len })
    });
    let units: Vec<&Variant> = variants.iter().filter(|variant| variant.is_unit()).collect();
    let unit_patterns: Vec<TokenStream> = units.iter().map(|unit| unit.pattern()).collect();
    let unit_names = units.iter().map(|unit| unit.name());
    let fields: Vec<TokenStream> = (variants.iter())
        .flat_map(|variant| {
            let (pattern, bindings) = (variant.pattern(), variant.bindings().into_iter());
            bindings.enumerate().map(move |(at, field)| quote!((#pattern, #at) => __Some(#field),))
        })
        .collect();
    let traces = variants.iter().map(|variant| {
        let (types, bindings) = (variant.fields.iter().map(Field::reflect), variant.bindings());
        quote!(#(#types::trace(#bindings, __tracer);)*)
    });
    let duplicates = variants.iter().map(duplicate);
    let (read, describe) = (read(model), describe(model));
    let scalar_fields = (!is_enum).then(|| scalar_fields(&variants[0]));
    quote! {
        static __OUTLINES: [__rt::Outline; #count] = [#(#outlines),*];

        #[automatically_derived]
        impl __Reflect for #ident {
            fn type_of() -> __rt::Type {
                __rt::Type::Named(__rt::TypeRef {
                    name: #name,
                    type_id: ::core::any::TypeId::of::<Self>(),
                    is_enum: #is_enum,
                    describe: &|| { #describe },
                })
            }

            fn read(__data: __rt::Data<'_>, __reader: &__rt::Reader<'_>) -> __Result<Self> {
                if let __Some(__copy) = __reader.copy_of(__data) {
                    return __copy;
                }
                #read
            }

            #[inline]
            fn data(&self) -> __rt::Data<'_> {
                match self {
                    #(#unit_patterns => __rt::Data::Bytes(#unit_names.as_bytes()),)*
                    _ => __rt::Data::Rust(self),
                }
            }

            fn duplicate(&self) -> Self {
                match self { #(#duplicates)* }
            }

            fn trace(&self, __tracer: &mut dyn __rt::Tracer) {
                match self { #(#patterns => { #traces })* }
            }

            fn parts(&self) -> __rt::Parts<'_> {
                match self {
                    #(#unit_patterns => __rt::Parts::None,)*
                    _ => __rt::Parts::Record(self),
                }
            }

            fn parts_mut(&mut self) -> __rt::PartsMut<'_> {
                match self {
                    #(#unit_patterns => __rt::PartsMut::None,)*
                    _ => __rt::PartsMut::Record(self),
                }
            }

            #scalar_fields
        }

        #[automatically_derived]
        impl __rt::Record for #ident {
            fn outline(&self) -> &'static __rt::Outline {
                match self { #(#patterns => &__OUTLINES[#indices],)* }
            }

            fn field(&self, __index: usize) -> __Option<&dyn __rt::Reflected> {
                match (self, __index) { #(#fields)* _ => __None }
            }

            fn field_mut(&mut self, __index: usize) -> __Option<&mut dyn __rt::Reflected> {
                match (self, __index) { #(#fields)* _ => __None }
            }
        }
    }
}

/// The shortcut to a struct's numbers and booleans by name.
fn scalar_fields(variant: &Variant) -> TokenStream {
    let named = variant.fields.iter().filter_map(|field| Some((field.name()?, field)));
    let arms = named.map(|(name, field)| {
        let (name, member, ty) =
            (Literal::byte_string(name.as_bytes()), &field.member, field.reflect());
        (
            quote!(#name if #ty::SCALAR => __Some(#ty::data(&self.#member)),),
            quote!(#name if #ty::SCALAR => #ty::set_scalar(&mut self.#member, __data),),
        )
    });
    let (reads, writes): (Vec<_>, Vec<_>) = arms.unzip();
    quote! {
        #[inline]
        fn scalar_field(&self, __name: &[u8]) -> __Option<__rt::Data<'_>> {
            match __name { #(#reads)* _ => __None }
        }

        #[inline]
        fn set_scalar_field(&mut self, __name: &[u8], __data: __rt::Data<'_>) -> bool {
            match __name { #(#writes)* _ => false }
        }
    }
}

fn duplicate(variant: &Variant) -> TokenStream {
    let path = variant.path();
    let all = || variant.fields.iter().chain(&variant.skipped);
    let members: Vec<&Member> = all().map(|field| &field.member).collect();
    let bindings: Vec<Ident> = (0..members.len()).map(|at| format_ident!("__field{at}")).collect();
    let copies = all().enumerate().map(|(index, field)| match (&field.ty, field.reflect()) {
        (_, reflect) if index < variant.fields.len() => quote!(#reflect::duplicate),
        (ty, _) => quote_spanned!(ty.span()=> <#ty as ::core::clone::Clone>::clone),
    });
    quote!(#path { #(#members: #bindings),* } => #path { #(#members: #copies(#bindings)),* },)
}

fn read(model: &TypeModel) -> TokenStream {
    let mut readers = model.variants.iter().enumerate().map(|(at, v)| read_variant(model, at, v));
    if !model.is_enum {
        return readers.next().unwrap_or_default();
    }
    let indices = 0..model.variants.len();
    // Each variant is read in a closure, so that the frame of a large enum stays small.
    quote! {
        let (__index, __by_name) =
            __rt::read_variant(__data, <Self as __Reflect>::type_of, &__OUTLINES, __reader)?;
        let __read: &dyn ::core::ops::Fn() -> __Result<Self> = match __index {
            #(#indices => &|| { #readers },)*
            _ => ::core::unreachable!(),
        };
        __read()
    }
}

fn read_variant(model: &TypeModel, index: usize, variant: &Variant) -> TokenStream {
    let (path, bindings) = (variant.path(), variant.bindings());
    let types = variant.fields.iter().map(|field| &field.ty);
    let members = variant.fields.iter().map(|field| &field.member);
    let guard = variant.is_unit().then(|| quote!(if !__by_name));
    let fill = quote! {
        let __outline = &__OUTLINES[#index];
        #(let mut #bindings: __Option<#types> = __None;)*
        #guard {
            let __type = <Self as __Reflect>::type_of;
            __rt::read_fields(__data, __type, __outline, &mut [#(&mut #bindings),*], __reader)?;
        }
    };
    let values = variant.fields.iter().zip(&bindings).enumerate().map(|(at, (field, slot))| {
        match &field.default {
            Some(default) => quote!(match #slot { __Some(__value) => __value, __None => #default }),
            None => quote!(__rt::required(#slot, __outline, #at, __reader)?),
        }
    });
    if model.default {
        let sets = members.zip(values).zip(variant.fields.iter().zip(&bindings)).map(
            |((member, value), (field, slot))| match field.default {
                Some(_) => quote!(__value.#member = #value;),
                None => quote!(if let __Some(__given) = #slot { __value.#member = __given; }),
            },
        );
        let ident = &model.ident;
        let default =
            quote_spanned!(ident.span()=> <#ident as ::core::default::Default>::default());
        return quote!(#fill let mut __value = #default; #(#sets)* __Ok(__value));
    }
    let skipped = variant.skipped.iter().map(|Field { member, ty, default, .. }| match default {
        Some(default) => quote!(#member: #default),
        None => quote_spanned!(ty.span()=> #member: <#ty as ::core::default::Default>::default()),
    });
    quote!(#fill __Ok(#path { #(#members: #values,)* #(#skipped,)* }))
}

fn describe(model: &TypeModel) -> TokenStream {
    let TypeModel { ident, name, doc, .. } = model;
    let fields = |variant: &Variant| {
        let infos = variant.fields.iter().enumerate().map(|(index, field)| {
            let Field { ty, doc, .. } = field;
            let name = field.name().unwrap_or_else(|| (index + 1).to_string());
            let default = model.default || field.default.is_some();
            quote!(__Field::new::<#ty>(#name, #doc, #default))
        });
        quote!(::std::vec![#(#infos),*])
    };
    let variants = model.variants.iter().filter_map(|variant| {
        let (name, doc, fields) = (variant.name()?, &variant.doc, fields(variant));
        Some(quote!(__Variant::new(#name, #doc, #fields)))
    });
    let own = if model.is_enum { quote!(::std::vec![]) } else { fields(&model.variants[0]) };
    let operators = model.operators.iter().map(operator);
    let display =
        model.display.then(|| quote_spanned!(ident.span()=> __info.set_display::<#ident>();));
    quote! {
        let mut __info = __Info::new::<Self>(#name, #doc, #own, ::std::vec![#(#variants),*]);
        #(#operators)*
        #display
        (<#ident>::ONE_METHODS_BLOCK_PER_TYPE)(&mut __info);
        __info
    }
}

fn operator(Operator { ident, other, reversed }: &Operator) -> TokenStream {
    let span = ident.span();
    let other = other.as_ref().map_or(quote!(Self), |ty| quote!(#ty));
    let (left, right) = if *reversed { (other, quote!(Self)) } else { (quote!(Self), other) };
    let binary = |name: &str, body: TokenStream| quote!(__info.add_operator(__rt::OperatorInfo::binary::<#left, #right, _>(#name, #body)););
    let name = ident.to_string();
    match name.as_str() {
        "neg" => quote_spanned! {span=>
            __info.add_operator(__rt::OperatorInfo::unary("unm", <Self as ::core::ops::Neg>::neg));
        },
        "ord" => ["lt", "le"]
            .into_iter()
            .flat_map(|name| {
                let method = Ident::new(name, span);
                binary(name, quote_spanned!(span=> |a, b| ::core::cmp::PartialOrd::#method(&a, &b)))
            })
            .collect(),
        _ => {
            let of = format_ident!("{}{}", name[..1].to_uppercase(), &name[1..], span = span);
            let body = quote_spanned!(span=> <#left as ::core::ops::#of<#right>>::#ident);
            binary(if name == "rem" { "mod" } else { &name }, body)
        }
    }
}
