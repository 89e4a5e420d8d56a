//! What `#[overridable]` declares outside a class.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, FnArg, GenericParam, Ident, ImplItem, ImplItemFn, Item, ItemImpl, Lifetime,
    Meta, Pat, Result, ReturnType, Signature, Token, Type, parse_quote,
};

use crate::attributes;

const MOST_PARAMS: usize = 12;

/// The item that the attribute stands on.
pub enum Marked {
    Function(Box<Function>),
    /// The block without its marked methods, and those methods.
    Block(Box<ItemImpl>, Vec<Function>),
}

pub struct Function {
    pub item: ImplItemFn,
    pub group: Option<String>,
    /// The type of the `impl` block.
    pub owner: Option<Type>,
    /// With `self` first, if it has one.
    pub params: Vec<Param>,
    /// As it can be spelt outside the `impl` block.
    pub result: Type,
}

pub struct Param {
    pub name: String,
    /// The parameter's name in the function that users call.
    pub ident: Ident,
    /// As it can be spelt outside the function.
    pub ty: Type,
    pub is_hidden: bool,
}

#[derive(Default)]
struct Options {
    group: Option<String>,
    hidden: Vec<Ident>,
}

impl Options {
    fn parse(arguments: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("group") {
                options.group = Some(attributes::given_name(&option.value()?.parse()?, "group")?);
            } else if option.path.is_ident("hide") {
                let names;
                syn::parenthesized!(names in option.input);
                options.hidden.extend(names.parse_terminated(Ident::parse_any, Token![,])?);
            } else {
                return Err(option.error("expected `group = \"…\"` or `hide(parameter, …)`"));
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        Ok(options)
    }
}

impl Marked {
    pub fn parse(arguments: TokenStream, item: Item) -> Result<Self> {
        let options = Options::parse(arguments)?;
        match item {
            Item::Fn(function) => {
                let function =
                    Function::parse(syn::parse2(function.into_token_stream())?, options, None)?;
                Ok(Self::Function(Box::new(function)))
            }
            Item::Impl(block) => Self::block(block, options),
            _ => {
                let message = "`#[overridable]` goes on a function, or on an `impl` block";
                Err(Error::new(Span::call_site(), message))
            }
        }
    }

    fn block(mut block: ItemImpl, options: Options) -> Result<Self> {
        let owner = (*block.self_ty).clone();
        if let Some((_, path, _)) = &block.trait_ {
            let message = "a trait's method cannot be overridable; have it call a method of the \
                           type's own `impl` block, and mark that";
            return Err(Error::new_spanned(path, message));
        }
        if let Some(hidden) = options.hidden.first() {
            return Err(Error::new_spanned(hidden, "`hide` goes on each method's own attribute"));
        }
        let name = match ungrouped(&owner) {
            Type::Path(path) if block.generics.params.is_empty() => path.path.segments.last(),
            _ => None,
        };
        let Some(name) = name else {
            let message = "an overridable method cannot be generic; name a struct or an enum";
            return Err(Error::new_spanned(&owner, message));
        };
        let group = options.group.unwrap_or_else(|| attributes::script_name(&name.ident));
        let mut functions = Vec::new();
        for mut member in std::mem::take(&mut block.items) {
            if let ImplItem::Fn(method) = &mut member
                && let Some(mut options) = take_options(&mut method.attrs)?
            {
                options.group.get_or_insert_with(|| group.clone());
                functions.push(Function::parse(method.clone(), options, Some(&owner))?);
            } else {
                block.items.push(member);
            }
        }
        if functions.is_empty() {
            let message = "put `#[overridable]` on each method that scripts may override, too";
            return Err(Error::new(Span::call_site(), message));
        }
        Ok(Self::Block(Box::new(block), functions))
    }
}

/// Removes a method's own `#[overridable]`, under any path.
fn take_options(attributes: &mut Vec<Attribute>) -> Result<Option<Options>> {
    let is_mark = |attribute: &Attribute| {
        attribute.path().segments.last().is_some_and(|last| last.ident == "overridable")
    };
    let Some(index) = attributes.iter().position(is_mark) else { return Ok(None) };
    match attributes.remove(index).meta {
        Meta::Path(_) => Ok(Some(Options::default())),
        meta => Options::parse(meta.require_list()?.tokens.clone()).map(Some),
    }
}

impl Function {
    fn parse(item: ImplItemFn, options: Options, owner: Option<&Type>) -> Result<Self> {
        refuse_qualifiers(&item.sig)?;
        let params = item.sig.inputs.iter().enumerate();
        let params = params.map(|(index, input)| Param::parse(input, index, &options, owner));
        let params = params.collect::<Result<Vec<_>>>()?;
        if let Some(stray) = options.hidden.iter().find(|h| params.iter().all(|p| p.ident != **h)) {
            return Err(Error::new_spanned(stray, format!("there is no parameter `{stray}`")));
        }
        if let Some(extra) = params.iter().filter(|param| !param.is_hidden).nth(MOST_PARAMS) {
            let message = "scripts can see at most 12 parameters; group some in a struct";
            return Err(Error::new_spanned(&extra.ty, message));
        }
        let mut result = match &item.sig.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        let mut found = Respell::new(owner);
        found.visit_type_mut(&mut result);
        if found.borrows || matches!(ungrouped(&result), Type::Reference(_)) {
            let message = "an overridable function cannot return a borrow, since a script's result \
                           has no owner; return an owned value, such as a `String`";
            return Err(Error::new_spanned(&item.sig.output, message));
        }
        if found.is_generic {
            let message = "an overridable function cannot return `impl Trait`; name the type";
            return Err(Error::new_spanned(&item.sig.output, message));
        }
        Ok(Self { item, group: options.group, owner: owner.cloned(), params, result })
    }
}

impl Param {
    fn parse(input: &FnArg, index: usize, options: &Options, owner: Option<&Type>) -> Result<Self> {
        let (ident, written) = match input {
            FnArg::Receiver(this) if owner.is_none() => {
                let message = "put `#[overlua::overridable]` on this method's `impl` block too";
                return Err(Error::new_spanned(this, message));
            }
            FnArg::Receiver(this) => (Ident::from(this.self_token), &*this.ty),
            FnArg::Typed(input) => match &*input.pat {
                Pat::Ident(pattern) => (pattern.ident.clone(), &*input.ty),
                _ => (format_ident!("arg{}", index + 1, span = Span::mixed_site()), &*input.ty),
            },
        };
        let mut ty = written.clone();
        let mut found = Respell::new(owner);
        found.visit_type_mut(&mut ty);
        let is_hidden = options.hidden.contains(&ident);
        let refusal = match ungrouped(&ty) {
            _ if found.is_generic => {
                Some("an overridable function cannot be generic; name the parameter's type")
            }
            Type::Reference(_) if is_hidden => None,
            _ if is_hidden => {
                Some("a hidden parameter must be a reference, since `Super` may pass it on twice")
            }
            Type::Reference(to)
                if to.mutability.is_some() && matches!(ungrouped(&to.elem), Type::Slice(_)) =>
            {
                Some("a script may change a list's length; take `&mut Vec<T>`, or `hide` it")
            }
            _ => None,
        };
        if let Some(message) = refusal {
            return Err(Error::new_spanned(input, message));
        }
        let name = attributes::script_name(&ident);
        let name = name.strip_prefix('_').filter(|rest| !rest.is_empty()).unwrap_or(&name).into();
        Ok(Self { name, ident, ty, is_hidden })
    }
}

fn refuse_qualifiers(signature: &Signature) -> Result<()> {
    let refuse = |tokens: &dyn ToTokens, message: &str| Err(Error::new_spanned(tokens, message));
    let generic =
        signature.generics.params.iter().find(|p| !matches!(p, GenericParam::Lifetime(_)));
    if let Some(token) = &signature.asyncness {
        let message = "an overridable function cannot be `async`; move the part that does not \
                       await into a function of its own, and mark that";
        return refuse(token, message);
    }
    if let Some(param) = generic {
        return refuse(param, "an overridable function cannot be generic; name its types");
    }
    if let Some(token) = &signature.constness {
        return refuse(token, "an overridable function cannot be `const`, since a script may run");
    }
    if let Some(token) = &signature.unsafety {
        return refuse(token, "scripts cannot uphold a safety contract; mark a safe wrapper");
    }
    Ok(())
}

/// The type without the brackets that a `macro_rules!` substitution leaves around it.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        ty => ty,
    }
}

/// Spells out `Self`, and notes what a type has in it.
struct Respell<'a> {
    owner: Option<&'a Type>,
    borrows: bool,
    is_generic: bool,
}

impl<'a> Respell<'a> {
    fn new(owner: Option<&'a Type>) -> Self {
        Self { owner, borrows: false, is_generic: false }
    }
}

impl VisitMut for Respell<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match (&*ty, self.owner) {
            (Type::Path(path), Some(owner)) if path.path.is_ident("Self") => *ty = owner.clone(),
            (Type::Reference(reference), _) => self.borrows |= reference.lifetime.is_none(),
            (Type::ImplTrait(_), _) => self.is_generic = true,
            _ => {}
        }
        visit_mut::visit_type_mut(self, ty);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        self.borrows |= lifetime.ident != "static";
    }
}
