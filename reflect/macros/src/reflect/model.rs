//! What `#[derive(Reflect)]` finds on a struct or an enum.

use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, Expr, Fields, Ident, Member, Meta, Result, Token, Type,
    parenthesized, parse_quote,
};

use crate::attributes;

pub struct TypeModel {
    pub ident: Ident,
    pub name: String,
    pub doc: String,
    pub is_enum: bool,
    /// A struct has one.
    pub variants: Vec<Variant>,
    pub operators: Vec<Operator>,
    pub display: bool,
    /// Whether the struct's `Default` supplies the fields that are left out.
    pub default: bool,
    /// Whether the struct crosses as its one field.
    pub transparent: bool,
}

pub struct Variant {
    /// `None` for a struct.
    pub ident: Option<Ident>,
    pub doc: String,
    pub fields: Vec<Field>,
    pub skipped: Vec<Field>,
}

pub struct Field {
    pub member: Member,
    pub ty: Type,
    pub doc: String,
    pub default: Option<Expr>,
}

pub struct Operator {
    pub ident: Ident,
    /// The other operand, if it is not `Self`.
    pub other: Option<Type>,
    /// Whether the other operand stands on the left.
    pub reversed: bool,
}

const ARITHMETIC: [&str; 5] = ["add", "sub", "mul", "div", "rem"];

/// The attribute that has the options. Bevy's derive reads `#[reflect]` too, so a type that has
/// `#[overlua]` anywhere leaves the other alone.
fn attribute_name(input: &DeriveInput) -> &'static str {
    let has = |all: &[Attribute]| !attributes::named(all, "overlua").is_empty();
    let any_field = |fields: &Fields| fields.iter().any(|field| has(&field.attrs));
    let within = match &input.data {
        Data::Struct(data) => any_field(&data.fields),
        Data::Enum(data) => data.variants.iter().any(|v| has(&v.attrs) || any_field(&v.fields)),
        Data::Union(_) => false,
    };
    if within || has(&input.attrs) { "overlua" } else { "reflect" }
}

fn options(
    attributes: &[Attribute],
    name: &str,
    mut each: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut found = attributes::named(attributes, name);
    found.retain(|attribute| name != "overlua" || !matches!(attribute.meta, Meta::Path(_)));
    found.into_iter().try_for_each(|attribute| attribute.parse_nested_meta(&mut each))
}

impl TypeModel {
    pub fn parse(input: &DeriveInput) -> Result<Self> {
        if let Some(parameter) = input.generics.params.first() {
            let message = "scripts know a reflected type by one name, so it cannot be generic \
                           or borrow; declare a type for each use";
            return Err(Error::new_spanned(parameter, message));
        }
        let name = attribute_name(input);
        let variants = match &input.data {
            Data::Struct(data) => vec![Variant::parse(None, &[], name, &data.fields)?],
            Data::Enum(data) if !data.variants.is_empty() => (data.variants.iter())
                .map(|v| Variant::parse(Some(v.ident.clone()), &v.attrs, name, &v.fields))
                .collect::<Result<_>>()?,
            _ => {
                let message = "`Reflect` needs a struct, or an enum with at least one variant";
                return Err(Error::new_spanned(&input.ident, message));
            }
        };
        let mut model = Self {
            ident: input.ident.clone(),
            name: attributes::script_name(&input.ident),
            doc: attributes::doc(&input.attrs),
            is_enum: matches!(input.data, Data::Enum(_)),
            variants,
            operators: Vec::new(),
            display: false,
            default: false,
            transparent: false,
        };
        let mut count = 0;
        options(&input.attrs, name, |option| {
            count += 1;
            model.option(&option)
        })?;
        if model.transparent && (count > 1 || model.variants[0].fields[0].default.is_some()) {
            let message =
                "a `transparent` struct crosses as its field, so it takes no other option";
            return Err(Error::new_spanned(&input.ident, message));
        }
        Ok(model)
    }

    fn option(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        let is = |name| option.path.is_ident(name);
        if is("name") {
            self.name = attributes::given_name(&option.value()?.parse()?, "type")?;
        } else if is("display") {
            self.display = true;
        } else if is("default") {
            if self.is_enum {
                return Err(option.error("on an enum, put `#[reflect(default)]` on single fields"));
            }
            self.default = true;
        } else if is("transparent") {
            let Variant { fields, skipped, .. } = &self.variants[0];
            if self.is_enum || fields.len() != 1 || !skipped.is_empty() {
                return Err(option.error("`transparent` needs a struct with exactly one field"));
            }
            self.transparent = true;
        } else if is("operators") {
            option.parse_nested_meta(|operator| {
                self.operators.push(Operator::parse(&operator)?);
                Ok(())
            })?;
        } else {
            return Err(option.error(
                "expected `name = \"…\"`, `operators(…)`, `display`, `default` or `transparent`; \
                 if `#[reflect]` is for Bevy, add `#[overlua]` to the type",
            ));
        }
        Ok(())
    }
}

impl Operator {
    /// Reads `add`, `mul(f32)` or `rmul(f32)`.
    fn parse(meta: &ParseNestedMeta<'_>) -> Result<Self> {
        let written = meta.path.get_ident().map(Ident::to_string).unwrap_or_default();
        let reversed = written.strip_prefix('r').filter(|name| ARITHMETIC.contains(name));
        let name = reversed.unwrap_or(&written);
        if !ARITHMETIC.contains(&name) && name != "neg" && name != "ord" {
            let message = "expected `add`, `sub`, `mul`, `div`, `rem`, `neg` or `ord`; \
                           `==` needs no declaration";
            return Err(meta.error(message));
        }
        let mut other = None;
        if meta.input.peek(syn::token::Paren) {
            if !ARITHMETIC.contains(&name) {
                return Err(meta.error(format!("`{name}` takes no operand type")));
            }
            let operand;
            parenthesized!(operand in meta.input);
            other = Some(operand.parse()?);
        }
        Ok(Self { ident: Ident::new(name, meta.path.span()), other, reversed: reversed.is_some() })
    }
}

impl Variant {
    fn parse(
        ident: Option<Ident>,
        attributes: &[Attribute],
        name: &str,
        all: &Fields,
    ) -> Result<Self> {
        options(attributes, name, |option| {
            Err(option.error("put the option on the enum or on a field"))
        })?;
        let doc = attributes::doc(attributes);
        let mut variant = Self { ident, doc, fields: Vec::new(), skipped: Vec::new() };
        for (source, member) in all.iter().zip(all.members()) {
            let doc = attributes::doc(&source.attrs);
            let mut field = Field { member, ty: source.ty.clone(), doc, default: None };
            let mut skip = false;
            options(&source.attrs, name, |option| {
                if option.path.is_ident("skip") {
                    skip = true;
                } else if !option.path.is_ident("default") {
                    return Err(option.error("expected `default`, `default = value` or `skip`"));
                } else if option.input.peek(Token![=]) {
                    field.default = Some(option.value()?.parse()?);
                } else {
                    field.default = Some(parse_quote!(::core::default::Default::default()));
                }
                Ok(())
            })?;
            if variant.ident.is_some() && source.ident.as_ref().is_some_and(|i| i == "Variant") {
                let message = "scripts find the variant's name in `Variant`; rename the field";
                return Err(Error::new_spanned(&source.ident, message));
            }
            if skip { &mut variant.skipped } else { &mut variant.fields }.push(field);
        }
        Ok(variant)
    }
}
