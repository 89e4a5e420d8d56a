//! `new`: a typed starter module.

use std::io::Write;

use overlua_reflect::__private::Type;
use overlua_reflect::{ClassInfo, ParamInfo};

use super::check::Reading;
use super::schema::Schema;
use super::schema::format::Function;
use super::stubs::{Side, annotations, parameter_names, type_name};
use super::{Failure, Host, files};
use crate::source;

pub(super) fn write(
    host: &Host,
    class: &str,
    module: &str,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let info = match host.registry.class(class) {
        Ok(info) => info,
        Err(error) => {
            let reading = Reading::of(host).map_err(|_| error)?;
            host.registry.class_at(reading.catalog().native(reading.catalog().find(class)?).index())
        }
    };
    source::check_module_name(module)?;
    if module.ends_with(".lua") {
        return Err(format!("`{module}` is a file's name; leave out the `.lua`").into());
    }
    let roots = &host.scripts.roots;
    // A new file must not hide one in a later root, either.
    match source::search(roots, module) {
        Err(error) if error.kind() == crate::ErrorKind::NotFound => {}
        _ => return Err(format!("the module `{module}` exists already").into()),
    }
    let folder = roots.iter().find_map(|root| root.folder());
    let folder = folder.ok_or("the program has no folder of scripts; name one with --scripts")?;
    let path = folder.join(module.replace('.', "/") + ".lua");
    if !files::create(&path, &text(&Schema::in_lua(&host.registry), info, class, module))? {
        return Err(format!("{} exists already", files::shown(&path)).into());
    }
    Ok(writeln!(out, "wrote {}", files::shown(&path))?)
}

/// A module that changes nothing yet: each override passes its call on. `target` is the name of
/// `info`, or of a script's class that extends it.
fn text(schema: &Schema, info: &ClassInfo, target: &str, module: &str) -> String {
    let (class, base) = (info.name(), type_name(target));
    // The name of a type is ASCII to the language server, and must not be the class's own.
    let name = module.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
    let is_free = name.starts_with(|c: char| c.is_ascii_lowercase()) && name.contains('.');
    let name = if is_free { name } else { format!("module.{name}") };
    let suffix =
        if schema.0.types.iter().any(|named| named.name == target) { ".Module" } else { "" };
    let mut text = format!(
        "-- Each function below passes its call on. Change those you need, and delete the rest.\n\n\
         ---@class {name} : {base}{suffix}\nlocal M = Class()\n"
    );
    if !info.is_group() {
        text += "\n---Runs when this module comes to an object.\n\
                 ---@param _args table The arguments of the spawn, or of `AddLayer`.\n\
                 function M:Initialize(_args) end\n";
    }
    let functions = schema.0.lineage(class).into_iter().rev().flat_map(|class| &class.functions);
    for function in
        functions.filter(|function| function.overridable && (function.receiver || info.is_group()))
    {
        let name = &function.name;
        let mut params = info.find_function(name).into_iter().flat_map(|native| native.params());
        text += &match params.find(|param| loses_nil(param)).map(ParamInfo::name) {
            Some(param) => {
                format!(
                    "\n-- `{name}` is left out: `Super` would turn a nil `{param}` into its default.\n"
                )
            }
            None => passing_on(function),
        };
    }
    text + "\nreturn M\n"
}

/// Whether Rust can give a `None` for it that Lua cannot pass on.
fn loses_nil(param: &ParamInfo) -> bool {
    param.has_default() && matches!(param.value_type(), Type::Option(_))
}

fn passing_on(function: &Function) -> String {
    let (name, params) = (&function.name, parameter_names(function));
    let receiver = function.receiver.then(|| "self".to_owned());
    let arguments = receiver.into_iter().chain(params.clone()).collect::<Vec<_>>().join(", ");
    let joint = if function.receiver { ':' } else { '.' };
    let keyword = if function.results.is_empty() { "" } else { "return " };
    let (head, member) = match super::stubs::is_name(name) {
        true => (format!("function M{joint}{name}({})", params.join(", ")), format!(".{name}")),
        false => (format!("M[{name:?}] = function({arguments})"), format!("[{name:?}]")),
    };
    let annotations = annotations(function, Side::Callee);
    format!("\n{annotations}{head}\n  {keyword}M.Super{member}({arguments})\nend\n")
}
