//! `#[methods]`: the functions and constants of a struct or an enum.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Error, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Result, Type};

use crate::functions::{Receiver, Signature};
use crate::{attributes, runtime};

pub struct Methods {
    /// The block without its helper attributes.
    item: ItemImpl,
    members: Vec<Member>,
}

struct Member {
    ident: Ident,
    doc: String,
    cfg: Vec<Attribute>,
    /// `None` for a constant.
    signature: Option<Signature>,
    /// Whether it takes `self`, and so is given a copy.
    consumes: bool,
}

impl Methods {
    pub fn parse(arguments: TokenStream, mut item: ItemImpl) -> Result<Self> {
        if !arguments.is_empty() {
            return Err(Error::new_spanned(arguments, "`#[methods]` takes no arguments"));
        }
        if let Some((_, path, _)) = &item.trait_ {
            let message = "`#[methods]` goes on the type's own `impl` block; \
                           declare operators with `#[reflect(operators(…))]`";
            return Err(Error::new_spanned(path, message));
        }
        let mut members = Vec::new();
        for member in &mut item.items {
            match member {
                ImplItem::Fn(function) => {
                    members.extend(Member::function(function, &item.self_ty)?)
                }
                ImplItem::Const(constant) => {
                    let is_marked = attributes::take_mark(&mut constant.attrs, "constant")?;
                    members
                        .extend(is_marked.then(|| Member::new(&constant.ident, &constant.attrs)));
                }
                _ => {}
            }
        }
        if members.is_empty() {
            let message = "mark what scripts may use with `#[function]` or `#[constant]`";
            return Err(Error::new_spanned(&item.self_ty, message));
        }
        Ok(Self { item, members })
    }

    pub fn emit(&self) -> TokenStream {
        let root = runtime::root();
        let (item, owner) = (&self.item, &self.item.self_ty);
        let declarations = self.members.iter().map(|member| {
            let (cfg, declaration) = (&member.cfg, member.declaration(&root));
            quote!(#(#cfg)* #[allow(deprecated)] { #declaration })
        });
        quote! {
            #item

            impl #owner {
                #[doc(hidden)]
                pub const ONE_METHODS_BLOCK_PER_TYPE: fn(&mut #root::TypeInfo) = |__info| {
                    let _ = <Self as #root::Reflect>::type_of;
                    #(#declarations)*
                };
            }
        }
    }
}

impl Member {
    fn new(ident: &Ident, all: &[Attribute]) -> Self {
        let (doc, cfg) = (attributes::doc(all), attributes::cfg(all));
        Self { ident: ident.clone(), doc, cfg, signature: None, consumes: false }
    }

    fn function(item: &mut ImplItemFn, owner: &Type) -> Result<Option<Self>> {
        if let Some(mark) = attributes::take(&mut item.attrs, &["overridable", "overrides"]).pop() {
            let message = "only the functions of a class can be overridden; use `#[function]`";
            return Err(Error::new_spanned(mark, message));
        }
        if !attributes::take_mark(&mut item.attrs, "function")? {
            return Ok(None);
        }
        let mut member = Self::new(&item.sig.ident, &item.attrs);
        // A class cannot take `self`, so the shared parser is shown `&self` in its place.
        let by_value = match item.sig.inputs.first_mut() {
            Some(input) if matches!(&*input, FnArg::Receiver(this) if this.reference.is_none()) => {
                Some(std::mem::replace(input, syn::parse_quote!(&self)))
            }
            _ => None,
        };
        let signature = Signature::parse(&mut item.sig, owner)?;
        if let Some(receiver) = by_value {
            item.sig.inputs[0] = receiver;
            member.consumes = true;
        }
        if signature.receiver == Receiver::This {
            let message = "`This` is for classes; take `&self`, `&mut self` or `self`";
            return Err(Error::new_spanned(&item.sig.inputs[0], message));
        }
        member.signature = Some(signature);
        Ok(Some(member))
    }

    fn declaration(&self, root: &TokenStream) -> TokenStream {
        let Self { ident, doc, .. } = self;
        let name = attributes::script_name(ident);
        let Some(signature) = &self.signature else {
            return quote!(__info.constant(#name, #doc, || #root::IntoValue::into_boxed(Self::#ident)););
        };
        let private = quote!(#root::__private);
        let (markers, result, idents) =
            (signature.markers(root), &signature.result, signature.idents());
        let shared = quote!(#private::subject::<Self>(__subject.get(__world)?)?);
        let receiver = match signature.receiver {
            _ if self.consumes => quote!(#root::Reflect::duplicate(#shared),),
            Receiver::Shared => quote!(#shared,),
            Receiver::Exclusive => {
                quote!(#private::subject_mut::<Self>(__subject.get_mut(__world)?)?,)
            }
            Receiver::World => signature.world_argument(root),
            _ => quote!(),
        };
        let call = signature.checked(quote!(Self::#ident(#receiver #(#idents),*)), root);
        let declared = signature.declared(ident, doc, false, root);
        quote! {
            let __declared = #declared;
            __info.add_function::<#markers, #result>(__declared, |__world, __subject, __function, __frame| {
                #private::call_with::<#markers, #result>(
                    __world, __function, __frame, |__world, (#(#idents,)*)| #call,
                )
            });
        }
    }
}
