//! `inspect`: a class's members, and the layers on its functions.

use std::collections::BTreeMap;
use std::io::Write;

use overlua_override::__private::Group;
use overlua_override::{LayerKind, Override, WorldOverrides};
use overlua_reflect::__private::{Declarations, Reflected, WorldInternals};
use overlua_reflect::{FunctionInfo, Passing, World};

use super::Failure;
use crate::Scripts;
use crate::binding::Module;
use crate::convert::show::show_data;

pub(super) fn write(
    world: &World,
    scripts: &Scripts,
    name: &str,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let catalog = world.catalog();
    let id = catalog.find(name)?;
    let class = catalog.native(id);
    let lineage = catalog.lineage(id).map(|class| catalog.name(class));
    writeln!(out, "{}", lineage.collect::<Vec<_>>().join(" < "))?;
    let module = scripts.binder().content().module_of(id);
    module.iter().try_for_each(|module| writeln!(out, "  defined by {}", module.name()))?;
    class.interfaces().try_for_each(|own| writeln!(out, "  implements {}", own.name()))?;
    let declaration = module.and_then(|module| module.declaration());
    declaration
        .as_ref()
        .map_or(class.doc(), |it| &it.notes.doc)
        .lines()
        .try_for_each(|line| writeln!(out, "  {line}"))?;
    let from =
        |owner: &str| if owner == name { String::new() } else { format!("  (from {owner})") };

    let declared = world.class_table(id).declarations().unwrap_or_default();
    let show = |value: &dyn Reflected| {
        format!(" = {}", show_data(scripts.converter(), world, value.as_data()))
    };
    if class.properties().len() + declared.properties.len() > 0 {
        writeln!(out, "\nproperties")?;
    }
    for (index, property) in class.properties().enumerate() {
        let (name, owner) = (property.name(), from(property.declared_by()));
        let readonly = if property.is_readonly() { ", readonly" } else { "" };
        let default = declared.defaults.iter().find(|(other, _)| *other == index);
        let default = default.map(|(_, value)| show(&**value)).unwrap_or_default();
        writeln!(out, "  {name}: {}{default}{readonly}{owner}", property.type_name())?;
    }
    write_declared(&declared, &show, out)?;
    if class.constants().len() > 0 {
        writeln!(out, "\nconstants")?;
    }
    for constant in class.constants() {
        writeln!(out, "  {} = {}", constant.name(), constant.value().as_data().describe(world))?;
    }
    if class.functions().len() > 0 {
        writeln!(out, "\nfunctions, each overridable one with its layers from the top")?;
    }
    let overrides = world.overrides();
    for function in class.functions() {
        writeln!(out, "  {}{}", signature(function), from(function.declared_by()))?;
        if function.is_overridable() {
            // Only the layers on its declaring class override a function without a receiver.
            let on = if function.has_receiver() { name } else { function.declared_by() };
            let applies = |o: &&Override| o.class() == on && o.function() == function.name();
            for layer in overrides.iter().filter(applies) {
                writeln!(out, "      {}  ({})", layer.layer(), origin(layer))?;
            }
            writeln!(out, "      native")?;
        }
    }
    write_script_functions(world, id, out)?;
    let subclasses = catalog.under(id).into_iter().filter(|other| *other != id);
    let subclasses = Vec::from_iter(subclasses.map(|class| catalog.name(class)));
    if !subclasses.is_empty() {
        writeln!(out, "\nsubclasses\n  {}", subclasses.join("\n  "))?;
    }
    Ok(())
}

fn write_declared(
    declared: &Declarations,
    show: &dyn Fn(&dyn Reflected) -> String,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let mut properties = Vec::from_iter(&declared.properties);
    properties.sort_by_key(|(property, _)| &property.name);
    for (property, first) in properties {
        let default = if property.is_event { String::new() } else { show(&**first) };
        let (name, owner) = (&property.name, scope_name(property.owner.as_deref()));
        writeln!(out, "  {name}: {}{default}  (declared by {owner})", property.type_name)?;
    }
    Ok(())
}

/// The functions that only the class's layers have.
fn write_script_functions(world: &World, class: usize, out: &mut dyn Write) -> Result<(), Failure> {
    let table = world.class_table(class);
    let mut layers = BTreeMap::<String, Vec<String>>::new();
    for module in Group::of(&table).stack().active().iter().filter_map(|it| Module::of(&it.source))
    {
        for (name, value) in module.members()? {
            if value.is_function() && table.class().find_function(&name).is_none() {
                layers.entry(name).or_default().push(module.name().into());
            }
        }
    }
    if !layers.is_empty() {
        writeln!(out, "\nfunctions of scripts, each with its layers from the top")?;
    }
    for (name, modules) in layers {
        writeln!(out, "  {name}\n      {}", modules.join("\n      "))?;
    }
    Ok(())
}

fn scope_name(owner: Option<&str>) -> String {
    owner.map_or("the host".into(), |name| format!("mod {name}"))
}

fn signature(function: &FunctionInfo) -> String {
    let params = function.params().iter().map(|param| {
        let passing = if param.passing() == Passing::Mut { "&mut " } else { "" };
        let optional = if param.has_default() { "?" } else { "" };
        format!("{}{optional}: {passing}{}", param.name(), param.type_name())
    });
    let params: Vec<_> =
        function.has_receiver().then(|| "self".into()).into_iter().chain(params).collect();
    let results = function.result_type_names().join(", ");
    let arrow = if results.is_empty() { "" } else { " -> " };
    let latent = if function.is_latent() { ", latent" } else { "" };
    format!("{}({}){arrow}{results}{latent}", function.name(), params.join(", "))
}

fn origin(layer: &Override) -> String {
    let owner = scope_name(layer.owner());
    match layer.kind() {
        LayerKind::Patch => format!("patch by {owner}, priority {}", layer.priority()),
        _ => format!("module of {owner}"),
    }
}
