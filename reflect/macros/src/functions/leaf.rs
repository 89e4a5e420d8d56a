//! Finding the methods that can run no code but their own.
//!
//! LuaJIT may call such a leaf from compiled code, where running Lua would be undefined behaviour.
//! Any call, overloaded operator, `Deref` or `Drop` could do that. So a leaf is a `const fn`, or has
//! only primitive values in its body. A macro sees no types, so this reads the syntax, and emits a
//! condition on the type of each field, parameter and constant. Whatever it does not know is no leaf.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Attribute, Block, Expr, ExprMethodCall, FnArg, Ident, ImplItemFn, Lit, Pat, Stmt, Type, UnOp,
};

use crate::runtime;

/// Methods that every primitive has, so that no trait of the host's can take their place.
const OF_ALL: &[&str] = &["min", "max", "clamp"];
/// The same for integers, for numbers with a sign, and for floats.
const OF_INTEGERS: &[&str] = &[
    "wrapping_add",
    "wrapping_sub",
    "wrapping_mul",
    "saturating_add",
    "saturating_sub",
    "saturating_mul",
    "pow",
];
const OF_SIGNED: &[&str] = &["abs", "signum"];
const OF_FLOATS: &[&str] = &[
    "sqrt", "powi", "powf", "floor", "ceil", "round", "trunc", "sin", "cos", "tan", "atan2",
    "hypot", "exp", "ln", "mul_add",
];

/// Attributes that are no macros, and so leave the body as it is.
const INERT: &[&str] =
    &["doc", "inline", "cold", "must_use", "deprecated", "cfg", "allow", "expect", "warn", "deny"];

/// An expression that gives the `TypeProbe` of a value, if the syntax tells its type.
type Probe = Option<TokenStream>;

pub fn are_inert(attributes: &[Attribute]) -> bool {
    attributes.iter().all(|it| INERT.iter().any(|name| it.path().is_ident(name)))
}

/// The condition under which a method with a `&self` or `&mut self` is a leaf, if there is one.
pub fn condition(method: &ImplItemFn) -> Option<TokenStream> {
    if !are_inert(&method.attrs) {
        return None;
    }
    if method.sig.constness.is_some() {
        return Some(quote!(true));
    }
    let root = runtime::root();
    let mut body =
        Body { private: quote!(#root::__private), variables: Vec::new(), conditions: Vec::new() };
    for input in &method.sig.inputs {
        if let FnArg::Typed(input) = input {
            let probe = body.of_type(&input.ty)?;
            body.bind(&input.pat, Some(probe))?;
        }
    }
    body.block(&method.block)?;
    let Body { private, conditions, .. } = body;
    Some(quote!({
        #[allow(unused_imports)]
        use #private::NoDeref as _;
        true #(&& #conditions)*
    }))
}

struct Body {
    private: TokenStream,
    /// Those in scope, the innermost last.
    variables: Vec<(Ident, Probe)>,
    conditions: Vec<TokenStream>,
}

// Each method gives `None` for code that may be no leaf.
impl Body {
    fn require(&mut self, condition: TokenStream) {
        let text = condition.to_string();
        if !self.conditions.iter().any(|known| known.to_string() == text) {
            self.conditions.push(condition);
        }
    }

    fn primitive(&mut self, probe: TokenStream) -> TokenStream {
        self.require(quote!(#probe.is_primitive()));
        probe
    }

    fn of_type(&mut self, ty: &Type) -> Option<TokenStream> {
        let Type::Path(path) = ty else { return None };
        let (name, private) = (path.path.get_ident()?, &self.private);
        Some(self.primitive(quote!(#private::TypeProbe::<#name>::NEW)))
    }

    fn bind(&mut self, pattern: &Pat, probe: Probe) -> Option<()> {
        match pattern {
            Pat::Wild(_) => {}
            Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none() => {
                self.variables.push((it.ident.clone(), probe));
            }
            Pat::Type(it) => {
                let probe = self.of_type(&it.ty)?;
                self.bind(&it.pat, Some(probe))?;
            }
            _ => return None,
        }
        Some(())
    }

    fn block(&mut self, block: &Block) -> Option<()> {
        // An attribute could remove a `let`, or be a macro.
        if has_attribute(block.to_token_stream()) {
            return None;
        }
        let outer = self.variables.len();
        for statement in &block.stmts {
            match statement {
                Stmt::Local(local) => {
                    let init = local.init.as_ref().filter(|init| init.diverge.is_none())?;
                    let probe = self.value(&init.expr)?;
                    self.bind(&local.pat, probe)?;
                }
                Stmt::Expr(expr, _) => _ = self.value(expr)?,
                Stmt::Item(_) | Stmt::Macro(_) => return None,
            }
        }
        self.variables.truncate(outer);
        Some(())
    }

    /// Accepts an expression whose value is a primitive or `()`.
    fn value(&mut self, expr: &Expr) -> Option<Probe> {
        let private = self.private.clone();
        Some(match expr {
            Expr::Lit(it) if matches!(it.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_)) => None,
            Expr::Paren(it) => self.value(&it.expr)?,
            Expr::Group(it) => self.value(&it.expr)?,
            Expr::Unary(it) if !matches!(it.op, UnOp::Deref(_)) => self.value(&it.expr)?,
            Expr::Binary(it) => {
                let (left, right) = (self.value(&it.left)?, self.value(&it.right)?);
                let operator = it.op.to_token_stream().to_string();
                left.or(right).filter(|_| ["+", "-", "*", "/", "%"].contains(&&*operator))
            }
            Expr::Assign(it) => self.value(&it.left).and(self.value(&it.right)).map(|_| None)?,
            Expr::Cast(it) => self.value(&it.expr).and(self.of_type(&it.ty)).map(Some)?,
            Expr::Block(it) => self.block(&it.block).map(|()| None)?,
            Expr::If(it) => {
                self.value(&it.cond)?;
                self.block(&it.then_branch)?;
                it.else_branch.iter().try_for_each(|(_, other)| self.value(other).map(drop))?;
                None
            }
            Expr::Return(it) => {
                it.expr.iter().try_for_each(|result| self.value(result).map(drop))?;
                None
            }
            Expr::MethodCall(it) => self.method(it)?,
            Expr::Field(_) => {
                let place = self.place(expr)?;
                let probe = quote!(#private::TypeProbe::of(|__it: &Self| &raw const #place));
                Some(self.primitive(probe))
            }
            Expr::Path(it) if it.qself.is_none() => {
                let path = &it.path;
                match self.variables.iter().rfind(|(name, _)| path.is_ident(name)) {
                    Some((_, probe)) => probe.clone(),
                    None if is_constant(path) => Some(self.primitive(
                        quote!(#private::TypeProbe::of(|_: &Self| #private::pointer_to(&#path))),
                    )),
                    None => return None,
                }
            }
            _ => return None,
        })
    }

    /// `self.a.b` as `__it.a.b`. The registry knows whether the class has a `Deref` of the host's.
    fn place(&mut self, expr: &Expr) -> Option<TokenStream> {
        let Expr::Field(field) = expr else { return None };
        let member = &field.member;
        if matches!(&*field.base, Expr::Path(it) if it.path.is_ident("self")) {
            return Some(quote!(__it.#member));
        }
        let (base, private) = (self.place(&field.base)?, &self.private);
        self.require(quote!(!#private::TypeProbe::of(|__it: &Self| &raw const #base).derefs()));
        Some(quote!(#base.#member))
    }

    fn method(&mut self, call: &ExprMethodCall) -> Option<Probe> {
        // On a literal whose type is still open, a trait of the host's would be found first.
        let receiver = self.value(&call.receiver)??;
        call.args.iter().try_for_each(|argument| self.value(argument).map(drop))?;
        let is_in = |names: &[&str]| names.iter().any(|name| call.method == name);
        let test = match () {
            () if is_in(OF_ALL) => return Some(Some(receiver)),
            () if is_in(OF_INTEGERS) => quote!(is_integer),
            () if is_in(OF_SIGNED) => quote!(is_signed),
            () if is_in(OF_FLOATS) => quote!(is_float),
            () => return None,
        };
        self.require(quote!(#receiver.#test()));
        Some(Some(receiver))
    }
}

/// `LIMIT`, `Self::LIMIT` or `i32::MAX`, whose types need no inference.
fn is_constant(path: &syn::Path) -> bool {
    const OWNERS: &[&str] =
        &["Self", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"];
    let names: Vec<String> = path.segments.iter().map(|it| it.ident.to_string()).collect();
    let is_upper = |name: &str| name.len() > 1 && !name.contains(char::is_lowercase);
    path.segments.iter().all(|it| it.arguments.is_none())
        && match &names[..] {
            [name] => is_upper(name),
            [owner, name] => OWNERS.contains(&&**owner) && is_upper(name),
            _ => false,
        }
}

fn has_attribute(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Group(group) => has_attribute(group.stream()),
        proc_macro2::TokenTree::Punct(punct) => punct.as_char() == '#',
        _ => false,
    })
}
