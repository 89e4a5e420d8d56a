//! What the names in a save stand for, and which objects it leaves out.

use overlua_reflect::__private::{
    Convert, DeclaredProperty, DeclaredValue, Type, WorldInternals, WorldSaving,
};
use overlua_reflect::{ClassInfo, Handle, PropertyInfo, Registry, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Runtime;

/// The mod that the name of a module, a file, a class or a declared property starts with.
pub(super) fn mod_of(name: &str) -> Option<&str> {
    name.split_once(':').map(|(owner, _)| owner).filter(|owner| *owner != "host")
}

/// A name without the scope that it starts with.
pub(super) fn unqualified(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, rest)| rest)
}

/// The name in saves of a property that is declared on an object of this class. One of the host's
/// has no prefix, unless a `#[save]` field or an alias of the class would answer to that name.
pub(super) fn declared_key(class: &ClassInfo, property: &DeclaredProperty) -> String {
    let name = property.qualify(&property.name);
    if member_named(class, &name).is_some() { format!("host:{name}") } else { name }
}

/// The class that has this name, or has had it.
pub(super) fn class_named<'a>(registry: &'a Registry, name: &str) -> Option<&'a ClassInfo> {
    let current = registry.classes().find(|class| class.name() == name);
    let renamed = || registry.classes().find(|class| class.aliases().contains(&name));
    // The name of a `Boxed` has the paths of its types, which move with the code and the compiler.
    let moved = || {
        let short = name.contains("::").then(|| without_paths(name))?;
        let mut alike = registry.classes().filter(|class| without_paths(class.name()) == short);
        alike.next().filter(|_| alike.next().is_none())
    };
    current.or_else(renamed).or_else(moved)
}

/// `Boxed<Vec<Coin>>` for `Boxed<alloc::vec::Vec<game::Coin>>`.
fn without_paths(name: &str) -> String {
    let paths = name.split_inclusive(['<', '>', '(', ')', '[', ']', ',', ';', ' ', '&']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

/// The index of the saved member that has this name, or has had it.
pub(super) fn member_named(class: &ClassInfo, name: &str) -> Option<usize> {
    let current = class.saved().iter().position(|member| member.name() == name);
    current.or_else(|| class.saved().iter().position(|member| member.aliases().contains(&name)))
}

/// An object's declared property that has this name in saves, or has had it.
pub(super) fn declared_named<'w>(
    world: &'w World,
    object: Handle,
    name: &str,
) -> Option<&'w DeclaredValue> {
    let owner = mod_of(name);
    let name = unqualified(name);
    let mut owned =
        world.declared_values(object).iter().filter(|it| it.property().owner.as_deref() == owner);
    let current = owned.clone().find(|it| *it.property().name == *name);
    current.or_else(|| owned.find(|it| it.property().alias.as_deref() == Some(name)))
}

/// The loaded script classes, by the names that they have had.
pub(super) fn class_aliases(world: &World, runtime: Runtime<'_>) -> FxHashMap<String, usize> {
    let alias_of = |class: usize| {
        let module = runtime.binder.content().module_of(class)?;
        let alias = module.declaration()?.notes.alias.clone()?;
        let full = match alias.strip_prefix("host:") {
            Some(of_host) => of_host.into(),
            None if alias.contains(':') => alias,
            None => module.script().scope()?.qualify(&alias),
        };
        Some((full, class))
    };
    world.catalog().script_classes().filter_map(alias_of).collect()
}

/// The name under which a save has the type of a script's copy.
pub(super) fn type_name(of: &Type) -> String {
    match of {
        Type::Option(inner) => type_name(inner),
        other => other.to_string(),
    }
}

/// The types that a load can make a copy of: the structs and enums, and those of properties.
pub(super) fn copy_types(registry: &Registry) -> FxHashMap<String, Convert> {
    let properties = registry.classes().flat_map(|class| class.properties());
    let convert =
        |it: &PropertyInfo| it.hosted_converter().unwrap_or(Convert::Rust(it.converter()));
    let properties = properties.map(|it| (type_name(it.value_type()), convert(it)));
    properties.chain(registry.types().map(|it| (it.name().into(), it.converter()))).collect()
}

/// The ids of the transient objects and their descendants.
pub(super) fn left_out(world: &World, runtime: Option<Runtime<'_>>) -> FxHashSet<u64> {
    let is_transient =
        |class: &usize| runtime.is_some_and(|it| it.binder.content().is_transient(world, *class));
    let classes: FxHashSet<_> = world.catalog().script_classes().filter(is_transient).collect();
    let transient = world.live_objects().filter(|object| {
        world.is_transient(object) || !classes.is_empty() && classes.contains(&object.class_id())
    });
    let mut pending: Vec<_> = transient.map(|object| object.handle(world.id())).collect();
    let mut ids = FxHashSet::default();
    while let Some(object) = pending.pop() {
        if ids.insert(object.id()) {
            pending.extend(world.children(object).unwrap_or_default());
        }
    }
    ids
}
