//! Finishing a name.

use mlua::Value;
use overlua_override::__private::Group;
use overlua_reflect::__private::{Data, Parts, Reflected, Values, WorldInternals};
use overlua_reflect::{Handle, Registry, Result, World};

use crate::Scripts;
use crate::binding::Module;
use crate::convert::show::named_fields;
use crate::source::is_name;

/// What [`Console::complete`](crate::Console::complete) has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completions {
    start: usize,
    names: Vec<String>,
}

impl Completions {
    /// The byte offset of the unfinished name, which a completion replaces.
    pub fn start(&self) -> usize {
        self.start
    }

    /// The whole names, sorted.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

/// A name, and whether it is a function.
type Member = (String, bool);

pub(super) fn complete(scripts: &Scripts, world: &mut World, text: &str) -> Completions {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (before, prefix) = text.split_at(text.trim_end_matches(in_name).len());
    let path = &before[before.trim_end_matches(|c| in_name(c) || ".:[]".contains(c)).len()..];
    let is_bare = path.len() == before.len() || !before[..before.len() - path.len()].ends_with(')');
    // Only what follows a `..`, or a `[` that is still open, belongs to the path.
    let path = path.rsplit("..").next().unwrap_or(path);
    let path =
        path.rsplit_once('[').map(|(_, rest)| rest).filter(|r| !r.contains(']')).unwrap_or(path);
    let members = match path.strip_suffix(['.', ':']) {
        _ if scripts.vm().check(world).is_err() => Vec::new(),
        // `f[[text]]` is a call.
        Some(owner) if is_bare && !owner.contains(':') && !owner.contains("[[") => {
            members_at(scripts, world, owner, prefix).unwrap_or_default()
        }
        None if path.is_empty() => {
            fields(&Value::Table(scripts.binder().scopes().host().globals().clone()))
        }
        _ => Vec::new(),
    };
    let fits = |(name, is_function): &Member| {
        name.starts_with(prefix)
            && is_name(name.as_bytes())
            && (*is_function || !path.ends_with(':'))
    };
    let mut names: Vec<String> = members.into_iter().filter(fits).map(|(name, _)| name).collect();
    names.sort();
    names.dedup();
    Completions { start: before.len(), names }
}

/// `path` holds only names, dots and brackets, so it calls nothing.
fn members_at(
    scripts: &Scripts,
    world: &mut World,
    path: &str,
    prefix: &str,
) -> Result<Vec<Member>> {
    let read = scripts.compile("=console", format!("return {path}").as_bytes())?;
    let value = scripts.converter().call(world, &read, ())?.pop_front().unwrap_or(Value::Nil);
    let mut members = fields(&value);
    if value.is_userdata() {
        let index = scripts.compile("=console", b"local v, k = ... return v[k]")?;
        for name in
            possible_names(scripts.binder().registry()).filter(|name| name.starts_with(prefix))
        {
            let found = scripts
                .converter()
                .call(world, &index, (&value, name))
                .unwrap_or_default()
                .pop_front();
            members.extend(found.filter(|v| !v.is_nil()).map(|v| (name.into(), v.is_function())));
        }
    }
    scripts.converter().with_value(&value, |values| {
        match values.get(0, world)? {
            Data::Object(object) => members.extend(of_object(scripts, world, object)?),
            Data::Class(class) => {
                let functions = world.catalog().native(class).functions();
                members.extend(functions.map(|function| (function.name().into(), true)));
            }
            Data::Rust(value) => members.extend(of_value(world, value)),
            _ => {}
        }
        Ok(members)
    })
}

/// A userdata cannot list its members, so it is asked for each name that one could have.
fn possible_names(registry: &Registry) -> impl Iterator<Item = &'static str> {
    const BUILT_IN: &str = "Add Bind Broadcast Cancel Clear Execute Find GetName GetRemaining Insert \
        GetObjects GetSubclasses IsActive IsBound IsChildOf IsPaused Pause Remove Resume Start Unbind Variant Wait WaitFor";
    let classes = registry
        .classes()
        .flat_map(|class| class.constants().map(|c| c.name()).chain([class.name()]));
    let types = registry.types().flat_map(|info| {
        let members = info.functions().map(|f| f.name()).chain(info.constants().map(|c| c.name()));
        members.chain(info.variants().map(|variant| variant.name())).chain([info.name()])
    });
    let opaque = registry.opaque_types().flat_map(|info| info.members().names());
    BUILT_IN.split(' ').chain(classes).chain(types).chain(opaque).chain(registry.exported_names())
}

fn of_object(scripts: &Scripts, world: &World, object: Handle) -> Result<Vec<Member>> {
    let table = world.object(object)?.table();
    let mut members = fields(&Value::Table(
        scripts.binder().classes().reflected_members(scripts.binder(), table.class())?,
    ));
    members.retain(|(name, _)| name != "Super" && name != "Overridden");
    members.extend(
        world.declared_values(object).iter().map(|it| (it.property().name.to_string(), false)),
    );
    for module in Group::of(&table).stack().active().iter().filter_map(|p| Module::of(&p.source)) {
        members.extend(module.members()?.into_iter().map(|(name, v)| (name, v.is_function())));
    }
    Ok(members)
}

fn of_value(world: &World, value: &dyn Reflected) -> Vec<Member> {
    match value.as_parts() {
        Parts::Record(record) => {
            let outline = record.outline();
            let info = world.registry().find_type(outline.name);
            let functions = info.into_iter().flat_map(|(_, info)| info.functions());
            let methods = functions.filter(|f| f.has_receiver()).map(|f| (f.name().into(), true));
            outline.names.iter().map(|&name| (name.into(), false)).chain(methods).collect()
        }
        Parts::Map(map) => {
            let name = |key: &dyn Reflected| match key.as_data() {
                Data::Bytes(name) => Some((String::from_utf8_lossy(name).into(), false)),
                _ => None,
            };
            map.entries().filter_map(|(key, _)| name(key)).collect()
        }
        _ => Vec::new(),
    }
}

fn fields(value: &Value) -> Vec<Member> {
    named_fields(value).into_iter().map(|(name, value)| (name, value.is_function())).collect()
}
