//! What a class's struct declares.

use syn::{Data, DeriveInput, Error, Field, Ident, LitStr, Member, Meta, Path, Result, Type};

use crate::attributes;

pub struct ClassModel {
    pub ident: Ident,
    pub name: String,
    pub doc: String,
    pub module: Option<LitStr>,
    pub host_only: bool,
    /// A variant of `Lifetime`.
    pub lifetime: Option<Ident>,
    pub base: Option<(Member, Type)>,
    pub interfaces: Vec<Path>,
    pub properties: Vec<Property>,
    pub transient: bool,
    pub aliases: Vec<LitStr>,
    pub saved_fields: Vec<SavedField>,
}

/// A field that is marked `#[save]`.
pub struct SavedField {
    pub ident: Ident,
    pub ty: Type,
    /// Whether it is saved as a `Serde` of its type.
    pub serde: bool,
    pub aliases: Vec<LitStr>,
}

pub struct Property {
    pub ident: Ident,
    pub ty: Type,
    pub doc: String,
    pub readonly: bool,
    pub weak: bool,
    pub notify: bool,
    pub transient: bool,
    pub aliases: Vec<LitStr>,
    /// Whether it crosses as a `Serde` of its type.
    pub serde: bool,
}

impl ClassModel {
    pub fn parse(input: &DeriveInput) -> Result<Self> {
        let Data::Struct(data) = &input.data else {
            let message = "a class must be a struct; for a value, use `#[derive(Reflect)]`";
            return Err(Error::new_spanned(&input.ident, message));
        };
        if !input.generics.params.is_empty() {
            let message =
                "a class cannot be generic; declare one struct for each type it is used with";
            return Err(Error::new_spanned(&input.generics, message));
        }
        refuse_packed(input)?;
        let mut class = Self {
            ident: input.ident.clone(),
            name: attributes::script_name(&input.ident),
            doc: attributes::doc(&input.attrs),
            module: None,
            host_only: false,
            lifetime: None,
            base: None,
            interfaces: Vec::new(),
            properties: Vec::new(),
            transient: false,
            aliases: Vec::new(),
            saved_fields: Vec::new(),
        };
        class.read_options(input)?;
        for (field, member) in data.fields.iter().zip(data.fields.members()) {
            class.read_field(field, member)?;
            class.read_saved_field(field)?;
        }
        Ok(class)
    }

    fn read_options(&mut self, input: &DeriveInput) -> Result<()> {
        for name in ["base", "property", "save"] {
            if let Some(attribute) = attributes::named(&input.attrs, name).first() {
                return Err(Error::new_spanned(attribute, format!("put `#[{name}]` on a field")));
            }
        }
        for attribute in attributes::named(&input.attrs, "class") {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("module") {
                    self.module = Some(option.value()?.parse()?);
                } else if option.path.is_ident("name") {
                    self.name = attributes::given_name(&option.value()?.parse()?, "class")?;
                } else if option.path.is_ident("host_only") {
                    self.host_only = true;
                } else if option.path.is_ident("transient") {
                    self.transient = true;
                } else if option.path.is_ident("alias") {
                    self.aliases.push(option.value()?.parse()?);
                } else if option.path.is_ident("implements") {
                    if !option.input.peek(syn::token::Paren) {
                        return Err(option.error("list the interfaces: `implements(A, B)`"));
                    }
                    option.parse_nested_meta(|interface| {
                        self.interfaces.push(interface.path);
                        Ok(())
                    })?;
                } else if option.path.is_ident("lifetime") {
                    self.lifetime = Some(lifetime(option.value()?)?);
                } else {
                    return Err(option.error(
                        "expected `module = \"…\"`, `name = \"…\"`, `lifetime = …`, \
                         `implements(…)`, `host_only`, `transient` or `alias = \"…\"`",
                    ));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn read_field(&mut self, field: &Field, member: Member) -> Result<()> {
        if let Some(attribute) = attributes::named(&field.attrs, "class").first() {
            return Err(Error::new_spanned(attribute, "put `#[class]` on the struct"));
        }
        let bases = attributes::named(&field.attrs, "base");
        for attribute in &bases {
            attribute.meta.require_path_only()?;
            if self.base.replace((member.clone(), field.ty.clone())).is_some() {
                let message = "a class has one base; keep other parts in plain fields";
                return Err(Error::new_spanned(attribute, message));
            }
        }
        let marks = attributes::named(&field.attrs, "property");
        let Some(first) = marks.first() else { return Ok(()) };
        if !bases.is_empty() {
            let message = "the base's properties are inherited; remove `#[property]`";
            return Err(Error::new_spanned(first, message));
        }
        let Some(ident) = field.ident.clone() else {
            return Err(Error::new_spanned(first, "a property needs a name; use named fields"));
        };
        let doc = attributes::doc(&field.attrs);
        let mut property = Property {
            ident,
            ty: field.ty.clone(),
            doc,
            readonly: false,
            weak: false,
            notify: false,
            transient: false,
            aliases: Vec::new(),
            serde: false,
        };
        for attribute in marks.iter().filter(|mark| !matches!(mark.meta, Meta::Path(_))) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("readonly") {
                    property.readonly = true;
                } else if option.path.is_ident("weak") {
                    property.weak = true;
                } else if option.path.is_ident("notify") {
                    property.notify = true;
                } else if option.path.is_ident("serde") {
                    property.serde = true;
                } else if option.path.is_ident("transient") {
                    property.transient = true;
                } else if option.path.is_ident("alias") {
                    property.aliases.push(option.value()?.parse()?);
                } else {
                    return Err(option.error(
                        "expected `readonly`, `weak`, `notify`, `serde`, `transient` or `alias = \"…\"`",
                    ));
                }
                if property.readonly && property.notify {
                    return Err(option.error(
                        "only Rust can change a `readonly` property, and that notifies nobody; \
                         remove `readonly` or `notify`",
                    ));
                }
                Ok(())
            })?;
        }
        self.properties.push(property);
        Ok(())
    }

    fn read_saved_field(&mut self, field: &Field) -> Result<()> {
        let marks = attributes::named(&field.attrs, "save");
        let Some(first) = marks.first() else { return Ok(()) };
        if ["base", "property"].iter().any(|name| !attributes::named(&field.attrs, name).is_empty())
        {
            let message = "a base and a property are saved anyway; remove `#[save]`";
            return Err(Error::new_spanned(first, message));
        }
        let Some(ident) = field.ident.clone() else {
            return Err(Error::new_spanned(first, "a saved field needs a name; use named fields"));
        };
        let mut saved =
            SavedField { ident, ty: field.ty.clone(), serde: false, aliases: Vec::new() };
        for attribute in marks.iter().filter(|mark| !matches!(mark.meta, Meta::Path(_))) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("serde") {
                    saved.serde = true;
                } else if option.path.is_ident("alias") {
                    saved.aliases.push(option.value()?.parse()?);
                } else {
                    return Err(option.error("expected `serde` or `alias = \"…\"`"));
                }
                Ok(())
            })?;
        }
        self.saved_fields.push(saved);
        Ok(())
    }
}

fn lifetime(input: syn::parse::ParseStream<'_>) -> Result<Ident> {
    let span = input.span();
    let variant = match input.parse::<Ident>().map(|name| name.to_string()).as_deref() {
        Ok("owned") => "Owned",
        Ok("counted") => "Counted",
        Ok("managed") => "Managed",
        _ => return Err(Error::new(span, "write `owned`, `counted` or `managed`, without quotes")),
    };
    Ok(Ident::new(variant, span))
}

fn refuse_packed(input: &DeriveInput) -> Result<()> {
    for attribute in attributes::named(&input.attrs, "repr") {
        let mut words = attribute.meta.require_list()?.tokens.clone().into_iter();
        if words.any(|word| word.to_string() == "packed") {
            let message = "a class needs aligned fields; remove `packed`";
            return Err(Error::new_spanned(attribute, message));
        }
    }
    Ok(())
}
