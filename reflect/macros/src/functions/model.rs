//! What a `#[functions]` block declares.

use proc_macro2::TokenStream;
use quote::format_ident;
use syn::{
    Attribute, Error, Ident, ImplItem, ImplItemFn, ItemImpl, Path, Result, Type, Visibility,
    parse_quote,
};

use super::computed::{Accessors, Computed};
use super::latent::{self, Latent};
use super::leaf;
use super::signature::{Receiver, Signature, last_segment};
use crate::attributes;

pub struct Block {
    /// The block without its helper attributes, and with its native bodies hidden.
    pub item: ItemImpl,
    pub class: Ident,
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub computed: Vec<Computed>,
}

pub enum Role {
    Plain,
    Overridable,
    /// A native override of what this base declares.
    Overrides(Path),
}

pub struct Function {
    pub ident: Ident,
    /// The name of the body in the block.
    pub body: Ident,
    pub visibility: Visibility,
    pub role: Role,
    pub signature: Signature,
    pub latent: Option<Latent>,
    /// The condition under which its body is a [leaf].
    pub leaf: Option<TokenStream>,
    pub doc: String,
    /// The attributes that belong on the function that users call.
    pub outward: Vec<Attribute>,
    pub cfg: Vec<Attribute>,
}

pub struct Constant {
    pub ident: Ident,
    pub doc: String,
    pub cfg: Vec<Attribute>,
}

impl Block {
    pub fn parse(arguments: TokenStream, mut item: ItemImpl) -> Result<Self> {
        if !arguments.is_empty() {
            return Err(Error::new_spanned(arguments, "`#[functions]` takes no arguments"));
        }
        if let Some((_, path, _)) = &item.trait_ {
            let message = "`#[functions]` goes on the class's own `impl` block, not a trait's";
            return Err(Error::new_spanned(path, message));
        }
        let owner = (*item.self_ty).clone();
        let Some(class) = last_segment(&owner).filter(|_| item.generics.params.is_empty()) else {
            return Err(Error::new_spanned(&owner, "expected a class, which is not generic"));
        };
        let (mut functions, mut constants) = (Vec::new(), Vec::new());
        let mut accessors = Accessors::default();
        for member in &mut item.items {
            match member {
                ImplItem::Fn(function) => {
                    accessors.read(function)?;
                    functions.extend(Function::parse(function, &owner)?);
                }
                ImplItem::Const(constant) => {
                    let is_marked = attributes::take_mark(&mut constant.attrs, "constant")?;
                    constants.extend(is_marked.then(|| Constant {
                        ident: constant.ident.clone(),
                        doc: attributes::doc(&constant.attrs),
                        cfg: attributes::cfg(&constant.attrs),
                    }));
                }
                _ => {}
            }
        }
        if !leaf::are_inert(&item.attrs) {
            functions.iter_mut().for_each(|function| function.leaf = None);
        }
        let computed = accessors.pair()?;
        Ok(Self { class: class.ident.clone(), item, functions, constants, computed })
    }
}

impl Function {
    fn parse(item: &mut ImplItemFn, owner: &Type) -> Result<Option<Self>> {
        let marks = attributes::take(&mut item.attrs, &["function", "overridable", "overrides"]);
        let Some(mark) = marks.first() else { return Ok(None) };
        if let Some(second) = marks.get(1) {
            let message = "keep one of `#[function]`, `#[overridable]` and `#[overrides]`; \
                           each makes the function callable from scripts";
            return Err(Error::new_spanned(second, message));
        }
        let role = Role::parse(mark)?;
        let ident = item.sig.ident.clone();
        if ["handle", "world", "base"].iter().any(|reserved| ident == reserved) {
            let message = format!("`{ident}` is reserved for `This`; rename the function");
            return Err(Error::new_spanned(ident, message));
        }
        let dispatched = !matches!(role, Role::Plain);
        let (signature, latent) = latent::parse(&mut item.sig, owner, dispatched)?;
        if matches!(role, Role::Overrides(_)) && !signature.receiver.is_object() {
            let message = "a subclass can override only a function with a receiver; \
                           take `&self`, `&mut self` or `this: This<Self>`";
            return Err(Error::new_spanned(ident, message));
        }
        let may_be_leaf = matches!(signature.receiver, Receiver::Shared | Receiver::Exclusive)
            && latent.is_none()
            && !signature.fallible;
        let mut function = Self {
            leaf: may_be_leaf.then(|| leaf::condition(item)).flatten(),
            body: ident.clone(),
            ident,
            visibility: item.vis.clone(),
            doc: attributes::doc(&item.attrs),
            outward: Vec::new(),
            cfg: attributes::cfg(&item.attrs),
            role,
            signature,
            latent,
        };
        if dispatched || function.signature.receiver == Receiver::This {
            function.hide_body(item);
        }
        Ok(Some(function))
    }

    /// Renames the body, so that no call skips an override by accident.
    fn hide_body(&mut self, item: &mut ImplItemFn) {
        self.body = format_ident!("__native_{}", self.ident, span = self.ident.span());
        self.outward = attributes::take(&mut item.attrs, &["doc", "deprecated", "must_use"]);
        item.sig.ident = self.body.clone();
        item.vis = Visibility::Inherited;
        item.attrs.push(parse_quote!(#[allow(non_snake_case)]));
    }
}

impl Role {
    fn parse(mark: &Attribute) -> Result<Self> {
        if mark.path().is_ident("overrides") {
            let message = "name the class that declares the function: `#[overrides(Base)]`";
            let base = mark.parse_args().map_err(|_| Error::new_spanned(mark, message))?;
            return Ok(Self::Overrides(base));
        }
        attributes::refuse_arguments(mark)?;
        Ok(if mark.path().is_ident("function") { Self::Plain } else { Self::Overridable })
    }
}
