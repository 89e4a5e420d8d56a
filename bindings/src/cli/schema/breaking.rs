//! What a new schema breaks for scripts that were written against an old one.

use std::fmt::{self, Display};

use indexmap::IndexSet;

use super::format::{Class, Document, Field, Function, Named, Type};

pub(super) fn changes(old: &Document, new: &Document) -> Vec<String> {
    let mut diff = Diff { old, new, found: IndexSet::new() };
    for class in &old.classes {
        match new.class(&class.name) {
            Some(now) => diff.class(class, now),
            None => diff.note(&class.name, "is gone"),
        }
    }
    for named in &old.types {
        match new.named(&named.name) {
            Some(now) => diff.named(named, now),
            None => diff.note(&named.name, "is gone"),
        }
    }
    diff.functions("Native", &old.functions, new.functions.iter());
    diff.fields("Native", &old.constants, new.constants.iter());
    diff.found.into_iter().collect()
}

/// The ways in which values of a type travel.
#[derive(Clone, Copy)]
struct Flow {
    to_scripts: bool,
    from_scripts: bool,
}

struct Diff<'a> {
    old: &'a Document,
    new: &'a Document,
    found: IndexSet<String>,
}

impl Diff<'_> {
    fn note(&mut self, subject: &str, change: impl Display) {
        self.found.insert(format!("{subject} {change}"));
    }

    /// A member may move to a base unnoticed. A change to one is reported where it was declared,
    /// and a lost base stands for the members that it gave.
    fn class(&mut self, old: &Class, new: &Class) {
        let (name, lineage) = (&old.name, self.new.lineage(&old.name));
        self.bases(name, self.old.lineage(name).into_iter().map(|base| &base.name));
        for interface in old.interfaces.iter().filter(|own| !new.interfaces.contains(own)) {
            self.note(name, format_args!("no longer implements {interface}"));
        }
        if new.host_only && !old.host_only {
            self.note(name, "is now host-only");
        } else if old.has_default && !new.has_default && !old.host_only {
            self.note(name, "can no longer be spawned by scripts");
        }
        if old.lifetime != new.lifetime {
            self.note(name, format_args!("was {}, and is now {}", old.lifetime, new.lifetime));
        }
        if let Some(module) = old.module.as_ref().filter(|_| old.module != new.module) {
            self.note(name, format_args!("is no longer bound to `{module}`"));
        }
        self.fields(name, &old.properties, lineage.iter().flat_map(|class| &class.properties));
        self.fields(name, &old.constants, lineage.iter().flat_map(|class| &class.constants));
        self.functions(name, &old.functions, lineage.iter().flat_map(|class| &class.functions));
        // Only a layer on the class that declares it can override a function without a receiver.
        let moved = |f: &&Function| new.functions.iter().all(|own| own.name != f.name);
        for function in old.functions.iter().filter(|f| f.overridable && !f.receiver).filter(moved)
        {
            if lineage.iter().any(|base| base.functions.iter().any(|f| f.name == function.name)) {
                self.note(&format!("{name}.{}", function.name), "is now overridden on a base");
            }
        }
    }

    fn bases<'b>(&mut self, name: &str, old: impl Iterator<Item = &'b String>) {
        for base in old {
            if !self.is_a(name, base) {
                self.note(name, format_args!("no longer derives from {base}"));
            }
        }
    }

    fn named(&mut self, old: &Named, new: &Named) {
        let name = &old.name;
        if old.kind != new.kind {
            return self.note(name, format_args!("is no longer of the kind `{}`", old.kind));
        }
        let lineage = self.new.with_bases(name);
        self.bases(name, self.old.with_bases(name).into_iter().map(|base| &base.name));
        match &*old.kind {
            "struct" => self.record(name, &old.fields, &new.fields),
            _ => self.fields(name, &old.fields, lineage.iter().flat_map(|named| &named.fields)),
        }
        for variant in &old.variants {
            let subject = format!("{name}.{}", variant.name);
            match new.variants.iter().find(|now| now.name == variant.name) {
                Some(now) if now.fields.is_empty() == variant.fields.is_empty() => {
                    self.record(&subject, &variant.fields, &now.fields);
                }
                Some(_) => self.note(&subject, "has changed between a string and a table"),
                None => self.note(&subject, "is gone"),
            }
        }
        self.fields(name, &old.constants, new.constants.iter());
        self.functions(name, &old.functions, lineage.iter().flat_map(|named| &named.functions));
        for operator in old.operators.iter().filter(|operator| !new.operators.contains(operator)) {
            let (operands, result) = (Row(&operator.operands), &operator.result);
            self.note(name, format_args!("has lost `{}{operands} -> {result}`", operator.name));
        }
    }

    /// Scripts make these from tables, so a new field must be optional.
    fn record(&mut self, owner: &str, old: &[Field], new: &[Field]) {
        self.fields(owner, old, new.iter());
        for field in new.iter().filter(|field| !field.optional) {
            if old.iter().all(|before| before.name != field.name || before.optional) {
                self.note(&format!("{owner}.{}", field.name), "is now required");
            }
        }
    }

    fn fields<'f>(
        &mut self,
        owner: &str,
        old: &[Field],
        new: impl Iterator<Item = &'f Field> + Clone,
    ) {
        for field in old {
            let subject = format!("{owner}.{}", field.name);
            let Some(now) = new.clone().find(|now| now.name == field.name) else {
                self.note(&subject, "is gone");
                continue;
            };
            if now.readonly && !field.readonly {
                self.note(&subject, "is now readonly");
            }
            if now.weak && !field.weak {
                self.note(&subject, "is now weak");
            }
            let flow = Flow { to_scripts: true, from_scripts: !field.readonly };
            self.compare(&subject, &field.of, &now.of, flow);
        }
    }

    fn functions<'f>(
        &mut self,
        owner: &str,
        old: &[Function],
        new: impl Iterator<Item = &'f Function> + Clone,
    ) {
        for function in old {
            let subject = format!("{owner}.{}", function.name);
            match new.clone().find(|now| now.name == function.name) {
                Some(now) => self.function(&subject, function, now),
                None => self.note(&subject, "is gone"),
            }
        }
    }

    fn function(&mut self, subject: &str, old: &Function, new: &Function) {
        if old.overridable && !new.overridable {
            self.note(subject, "is no longer overridable");
        }
        if new.latent && !old.latent {
            self.note(subject, "is now latent, so only a task can call it");
        }
        if old.receiver != new.receiver {
            self.note(
                subject,
                if new.receiver { "now takes `self`" } else { "no longer takes `self`" },
            );
        }
        for (position, param) in old.params.iter().enumerate() {
            let subject = format!("{subject}: the parameter `{}`", param.name);
            let Some(now) = new.params.get(position) else {
                self.note(&subject, "is gone");
                continue;
            };
            if now.name != param.name && new.params.iter().any(|other| other.name == param.name) {
                self.note(&subject, "has moved");
            } else if param.optional && !now.optional {
                self.note(&subject, "is now required");
            } else if param.writes_back != now.writes_back {
                self.note(&subject, "has changed whether it is written back");
            } else {
                let flow =
                    Flow { to_scripts: old.overridable || param.writes_back, from_scripts: true };
                self.compare(&subject, &param.of, &now.of, flow);
            }
        }
        for param in new.params.iter().skip(old.params.len()) {
            let subject = format!("{subject}: the parameter `{}`", param.name);
            if !param.optional {
                self.note(&subject, "is now required");
            } else if old.overridable {
                self.note(&subject, "is new, and overrides do not pass it on");
            }
        }
        let (before, now) = (old.results.len(), new.results.len());
        // An override has to give every result, even one that may be nil.
        if now < before || (old.overridable && now > before) {
            let (before, now) = (Row(&old.results), Row(&new.results));
            return self.note(subject, format_args!("returned {before}, and now returns {now}"));
        }
        for (position, (before, now)) in (1..).zip(old.results.iter().zip(&new.results)) {
            let flow = Flow { to_scripts: true, from_scripts: old.overridable };
            self.compare(&format!("{subject}: result {position}"), before, now, flow);
        }
    }

    fn compare(&mut self, subject: &str, old: &Type, new: &Type, flow: Flow) {
        if (flow.from_scripts && !self.fits(old, new, true))
            || (flow.to_scripts && !self.fits(new, old, false))
        {
            self.note(subject, format_args!("was {old}, and is now {new}"));
        }
    }

    fn is_a(&self, class: &str, base: &str) -> bool {
        let is_it =
            |class: &&Class| class.name == base || class.interfaces.iter().any(|i| i == base);
        self.new.lineage(class).iter().any(is_it)
            || self.new.with_bases(class).iter().any(|named| named.name == base)
    }

    /// Whether each value of `given` is one of `taken`. Only Rust minds the range of a number.
    fn fits(&self, given: &Type, taken: &Type, into_rust: bool) -> bool {
        let fits = |given, taken| self.fits(given, taken, into_rust);
        match (given, taken) {
            _ if given == taken => true,
            (Type::Option { of: given }, Type::Option { of: taken }) => fits(given, taken),
            (_, Type::Option { of }) => fits(given, of),
            (Type::Int { name: given }, Type::Int { name: taken }) => {
                let ((given_signed, given), (signed, taken)) = (range(given), range(taken));
                !into_rust || (given <= taken && (signed || !given_signed))
            }
            (Type::Float { .. }, Type::Float { name }) => !into_rust || name == "f64",
            (Type::Int { .. }, Type::Float { .. })
            | (Type::Char, Type::String)
            | (Type::Char | Type::String, Type::Bytes) => true,
            (Type::Object { class: given }, Type::Object { class: taken })
            | (Type::Class { class: given }, Type::Class { class: taken }) => taken
                .as_ref()
                .is_none_or(|taken| given.as_ref().is_some_and(|given| self.is_a(given, taken))),
            (Type::Named { name: given }, Type::Named { name: taken }) => self.is_a(given, taken),
            (Type::List { of: given }, Type::List { of: taken })
            | (Type::Set { of: given }, Type::Set { of: taken }) => fits(given, taken),
            (Type::Map { key, value }, Type::Map { key: taken_key, value: taken_value }) => {
                fits(key, taken_key) && fits(value, taken_value)
            }
            _ => false,
        }
    }
}

/// Whether an integer type has a sign, and how many bits hold its greatest value.
fn range(name: &str) -> (bool, u32) {
    let signed = name.starts_with('i');
    let bits = name.get(1..).and_then(|bits| bits.parse::<u32>().ok()).unwrap_or(64);
    (signed, bits.saturating_sub(signed.into()))
}

struct Row<'a>(&'a [Type]);

impl Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.0.iter().map(Type::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int { name } | Self::Float { name } | Self::Named { name } => f.write_str(name),
            Self::String => f.write_str("String"),
            Self::Char => f.write_str("char"),
            Self::Bytes => f.write_str("Bytes"),
            Self::Duration => f.write_str("Duration"),
            Self::Option { of } => write!(f, "Option<{of}>"),
            Self::Object { class } => write!(f, "Handle<{}>", class.as_deref().unwrap_or("_")),
            Self::Class { class } => write!(f, "ClassOf<{}>", class.as_deref().unwrap_or("_")),
            Self::Tuple { items } => Row(items).fmt(f),
            Self::List { of } => write!(f, "List<{of}>"),
            Self::Array { of, length } => write!(f, "[{of}; {length}]"),
            Self::Map { key, value } => write!(f, "Map<{key}, {value}>"),
            Self::Set { of } => write!(f, "Set<{of}>"),
            Self::Serde { name } => write!(f, "Serde<{name}>"),
            Self::Opaque { name } => write!(f, "Opaque<{name}>"),
            Self::Lua { notation } => f.write_str(notation),
            Self::Event { args } => write!(f, "Event<{}>", Row(args)),
            Self::Delegate { args, results } => {
                write!(f, "Delegate<{}, {}>", Row(args), Row(results))
            }
            Self::Any => f.write_str("Value"),
            Self::Unknown => f.write_str("a type that this program does not know"),
        }
    }
}
