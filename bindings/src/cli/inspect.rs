//! `inspect`: a class's members, and the layers on its functions.

use std::io::Write;

use overlua_override::{LayerKind, Override, WorldOverrides};
use overlua_reflect::{FunctionInfo, Passing, World};

use super::Failure;

pub(super) fn write(world: &World, name: &str, out: &mut dyn Write) -> Result<(), Failure> {
    let class = world.registry().class(name)?;
    let lineage = std::iter::successors(Some(class), |class| class.base());
    writeln!(out, "{}", lineage.map(|class| class.name()).collect::<Vec<_>>().join(" < "))?;
    class.interfaces().try_for_each(|own| writeln!(out, "  implements {}", own.name()))?;
    class.doc().lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    let from =
        |owner: &str| if owner == name { String::new() } else { format!("  (from {owner})") };

    if class.properties().len() > 0 {
        writeln!(out, "\nproperties")?;
    }
    for property in class.properties() {
        let (name, owner) = (property.name(), from(property.declared_by()));
        let readonly = if property.is_readonly() { ", readonly" } else { "" };
        writeln!(out, "  {name}: {}{readonly}{owner}", property.type_name())?;
    }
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
    Ok(())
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
    let owner = layer.owner().map_or("the host".into(), |name| format!("mod {name}"));
    match layer.kind() {
        LayerKind::Patch => format!("patch by {owner}, priority {}", layer.priority()),
        _ => format!("module of {owner}"),
    }
}
