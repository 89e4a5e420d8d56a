//! A function's receiver, parameters and result, as they cross to scripts.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, Expr, FnArg, GenericArgument, GenericParam, Ident, Pat, PatType, PathArguments,
    PathSegment, Result, ReturnType, Type, TypeSlice, parse_quote,
};

use crate::attributes;

const MOST_PARAMS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Shared,
    Exclusive,
    This,
    /// None, but the function takes `&mut World` first.
    World,
    None,
}

impl Receiver {
    pub fn is_object(self) -> bool {
        matches!(self, Self::Shared | Self::Exclusive | Self::This)
    }
}

pub struct Signature {
    pub receiver: Receiver,
    pub params: Vec<Param>,
    /// The result, without a `Result` around it.
    pub result: Type,
    pub fallible: bool,
    /// The `World` that the first parameter refers to, which may be another crate's.
    world: Option<Type>,
}

pub struct Param {
    pub name: String,
    /// A name that generated code can bind.
    pub ident: Ident,
    pub ty: Type,
    pub default: Option<Expr>,
}

impl Signature {
    /// Reads `signature` and removes its helper attributes. `Self` is spelt as `owner`.
    pub fn parse(signature: &mut syn::Signature, owner: &Type) -> Result<Self> {
        refuse_qualifiers(signature)?;
        let mut receiver = Receiver::None;
        let mut params = Vec::new();
        let mut world = None;
        for (index, input) in signature.inputs.iter_mut().enumerate() {
            match input {
                FnArg::Receiver(this) if this.reference.is_none() => {
                    let message = "take `&self`, `&mut self` or `this: This<Self>`";
                    return Err(Error::new_spanned(this, message));
                }
                FnArg::Receiver(this) if this.mutability.is_some() => {
                    receiver = Receiver::Exclusive
                }
                FnArg::Receiver(_) => receiver = Receiver::Shared,
                FnArg::Typed(input) => match context(&input.ty)? {
                    Some(context) if index == 0 => {
                        receiver = context;
                        if let Type::Reference(reference) = plain(&input.ty) {
                            world = Some((*reference.elem).clone());
                        }
                    }
                    Some(Receiver::World) => {
                        let message = "only the first parameter can be Overlua's `&mut World`; \
                                       take `this: This<Self>` and call `this.world()`. Keep \
                                       another crate's `World` in a resource of that world";
                        return Err(Error::new_spanned(&input.ty, message));
                    }
                    Some(_) => {
                        let message = "only the first parameter can be `This<Self>` or `&mut World`; \
                                       take `this: This<Self>` and call `this.world()`";
                        return Err(Error::new_spanned(&input.ty, message));
                    }
                    None => params.push(Param::parse(input, params.len(), owner)?),
                },
            }
        }
        if let Some(extra) = params.get(MOST_PARAMS) {
            let message = "a reflected function has at most 12 parameters; group some in a struct";
            return Err(Error::new_spanned(&extra.ty, message));
        }
        let (mut result, fallible) = match &signature.output {
            ReturnType::Default => (parse_quote!(()), false),
            ReturnType::Type(_, ty) => unwrap_result(ty),
        };
        if matches!(plain(&result), Type::Reference(_) | Type::ImplTrait(_)) {
            let message =
                "a reflected function returns an owned value of a named type, such as `String`";
            return Err(Error::new_spanned(&result, message));
        }
        Respell(owner).visit_type_mut(&mut result);
        Ok(Self { receiver, params, result, fallible, world })
    }

    /// The argument for a first parameter `&mut World`, from the variable `__world`.
    pub fn world_argument(&self, root: &TokenStream) -> TokenStream {
        let Some(ty) = &self.world else { return quote!() };
        let root = respan(root, ty.span());
        let function = quote_spanned!(ty.span()=> <#ty as #root::__private::OwnWorld>::of);
        quote!(#function(__world),)
    }

    /// The parameters as a tuple of marker types.
    pub fn markers(&self, root: &TokenStream) -> TokenStream {
        let markers = self.params.iter().map(|param| param.marker(root));
        quote!((#(#markers,)*))
    }

    pub fn idents(&self) -> Vec<&Ident> {
        self.params.iter().map(|param| &param.ident).collect()
    }

    /// What the registry is told of the function `ident`, apart from its types.
    pub fn declared(
        &self,
        ident: &Ident,
        doc: &str,
        overridable: bool,
        root: &TokenStream,
    ) -> TokenStream {
        let (name, receiver) = (attributes::script_name(ident), self.receiver.is_object());
        let params = self.params.iter().map(|param| &param.name);
        let defaults = self.params.iter().enumerate().filter_map(|(index, param)| {
            let value = param.owned_default()?;
            Some(quote!((#index, || ::std::boxed::Box::new(#value))))
        });
        quote! {
            #root::__private::Declared {
                name: #name,
                doc: #doc,
                params: &[#(#params),*],
                defaults: &[#(#defaults),*],
                receiver: #receiver,
                overridable: #overridable,
            }
        }
    }

    /// Makes a call of the function give Overlua's `Result`.
    pub fn checked(&self, call: TokenStream, root: &TokenStream) -> TokenStream {
        match self.fallible {
            true => quote!(#call.map_err(#root::__private::failure)),
            false => quote!(::core::result::Result::Ok(#call)),
        }
    }
}

impl Param {
    fn parse(input: &mut PatType, index: usize, owner: &Type) -> Result<Self> {
        if let Type::ImplTrait(_) = plain(&input.ty) {
            return Err(Error::new_spanned(&input.ty, "name the parameter's type"));
        }
        if let Type::Reference(reference) = plain(&input.ty)
            && let (Some(_), Type::Slice(_)) = (reference.mutability, plain(&reference.elem))
        {
            let message =
                "a script may change a list's length; take `&mut Vec<T>` or `&mut [T; N]`";
            return Err(Error::new_spanned(&input.ty, message));
        }
        let ident = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("arg{}", index + 1),
        };
        let name = attributes::script_name(&ident);
        let default = attributes::take(&mut input.attrs, &["default"]).pop();
        let mut ty = (*input.ty).clone();
        Respell(owner).visit_type_mut(&mut ty);
        Ok(Self {
            name: name.strip_prefix('_').filter(|rest| !rest.is_empty()).unwrap_or(&name).into(),
            ident,
            ty,
            default: default.map(|attribute| attribute.parse_args()).transpose()?,
        })
    }

    fn marker(&self, root: &TokenStream) -> TokenStream {
        let span = self.ty.span();
        let root = respan(root, span);
        match plain(&self.ty) {
            Type::Reference(reference) => {
                let inner = &reference.elem;
                match reference.mutability {
                    Some(_) => quote_spanned!(span=> #root::__private::Mut<#inner>),
                    None if is_named(inner, "str") => quote_spanned!(span=> #root::__private::Str),
                    None if let Type::Slice(TypeSlice { elem, .. }) = plain(inner) => {
                        quote_spanned!(span=> #root::__private::Slice<#elem>)
                    }
                    None => quote_spanned!(span=> #root::__private::Ref<#inner>),
                }
            }
            ty => quote_spanned!(span=> #root::__private::Val<#ty>),
        }
    }

    /// The default argument, as a value of the type that arguments are converted into.
    fn owned_default(&self) -> Option<TokenStream> {
        let value = self.default.as_ref()?;
        let ty = match plain(&self.ty) {
            Type::Reference(reference) => &reference.elem,
            ty => ty,
        };
        if let Type::Slice(TypeSlice { elem, .. }) = plain(ty) {
            return Some(quote!(::std::vec::Vec::<#elem>::from(#value)));
        }
        Some(match is_named(ty, "str") || is_named(ty, "String") {
            true => quote!(::std::string::String::from(#value)),
            false => quote!(::core::convert::identity::<#ty>(#value)),
        })
    }
}

/// Makes errors in `tokens` point at `span`.
fn respan(tokens: &TokenStream, span: proc_macro2::Span) -> TokenStream {
    let moved = |mut token: proc_macro2::TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    tokens.clone().into_iter().map(moved).collect()
}

fn refuse_qualifiers(signature: &syn::Signature) -> Result<()> {
    let generic =
        signature.generics.params.iter().find(|p| !matches!(p, GenericParam::Lifetime(_)));
    let refusals: [(Option<&dyn ToTokens>, &str); 3] = [
        (generic.map(|p| p as _), "a reflected function cannot be generic; name its types"),
        (
            signature.unsafety.as_ref().map(|token| token as _),
            "scripts cannot uphold a safety contract; reflect a safe wrapper",
        ),
        (
            signature.asyncness.as_ref().map(|token| token as _),
            "only a function of a class can be `async`",
        ),
    ];
    match refusals.into_iter().find_map(|(tokens, message)| Some((tokens?, message))) {
        Some((tokens, message)) => Err(Error::new_spanned(tokens, message)),
        None => Ok(()),
    }
}

/// The type without the brackets that a `macro_rules!` substitution leaves around it.
pub fn plain(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => plain(&group.elem),
        Type::Paren(paren) => plain(&paren.elem),
        ty => ty,
    }
}

pub fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match plain(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name)
}

/// Whether a parameter is the object or the world, and so no argument.
fn context(ty: &Type) -> Result<Option<Receiver>> {
    match plain(ty) {
        Type::Reference(reference) if is_named(&reference.elem, "This") => {
            Err(Error::new_spanned(ty, "take it by value: `mut this: This<Self>`"))
        }
        Type::Reference(reference) if is_named(&reference.elem, "World") => {
            Ok(Some(Receiver::World))
        }
        ty => Ok(is_named(ty, "This").then_some(Receiver::This)),
    }
}

/// The `T` of a type that is spelt `name<T, …>`.
pub fn wrapped<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let segment = last_segment(ty).filter(|segment| segment.ident == name)?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    let GenericArgument::Type(value) = arguments.args.first()? else { return None };
    Some(value)
}

pub fn unwrap_result(ty: &Type) -> (Type, bool) {
    wrapped(ty, "Result").map_or_else(|| (ty.clone(), false), |value| (value.clone(), true))
}

/// Spells a type so that it means the same outside its function and `impl` block.
struct Respell<'a>(&'a Type);

impl VisitMut for Respell<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.qself.is_none() && path.path.is_ident("Self") => {
                *ty = self.0.clone();
                return;
            }
            Type::Reference(reference) => reference.lifetime = None,
            _ => {}
        }
        visit_mut::visit_type_mut(self, ty);
    }
}
