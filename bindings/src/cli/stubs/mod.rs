//! `stubs`: definitions for the Lua Language Server.

mod annotation;
mod content;
mod native;

use std::fs;
use std::io::Write;
use std::path::Path;

pub(super) use annotation::{Side, annotations, is_name, parameter_names};
pub(super) use content::type_name;

use super::check::Reading;
use super::{Failure, Host, Schema, files};

/// The second line of a file that may be written again.
const MARK: &str = "-- Written by the `stubs` command, which replaces it.";

/// No module name leads to a file with a second dot, so these can lie among the scripts.
pub(super) fn write(host: &Host, folder: &Path, out: &mut dyn Write) -> Result<(), Failure> {
    let built_in = include_str!("overlua.d.lua").trim_start_matches("---@meta _\n");
    let schema = Schema::in_lua(&host.registry).0;
    let exported = host.registry.free_exports().functions.iter();
    let in_library: Vec<_> = exported.filter(|it| it.in_library).map(|it| it.info.name()).collect();
    let mut native = native::definitions(&schema) + &native::library(&schema, &in_library);
    match Reading::of(host) {
        Ok(reading) => native += &content::definitions(&reading.additions()),
        Err(error) => tracing::warn!("the stubs lack what scripts declare: {error}"),
    }
    // Behind a condition, so that the two files still run as one chunk when they are joined.
    let built_in = format!("{built_in}\nif ... then return overlua end\n");
    // `---@meta` gives the name by which `require` finds the file, and `_` is none.
    for (name, module, text) in
        [("overlua.d.lua", "overlua", built_in), ("native.d.lua", "_", native)]
    {
        let (path, text) = (folder.join(name), format!("---@meta {module}\n{MARK}\n{text}"));
        let shown = files::shown(&path);
        if !files::create(&path, &text)? {
            let old = crate::source::decode_text(&files::read(&path)?, &shown)?;
            if !old.is_empty() && old.lines().nth(1) != Some(MARK) {
                return Err(format!("{shown} was not written by `stubs`; move it away").into());
            }
            fs::write(&path, text).map_err(|error| format!("cannot write {shown}: {error}"))?;
        }
        writeln!(out, "wrote {shown}")?;
    }
    write_manifest_schema(folder, out)?;
    let path = folder.join(".luarc.json");
    let verb = if files::create(&path, &settings(host, folder)?)? { "wrote" } else { "kept" };
    Ok(writeln!(out, "{verb} {}", files::shown(&path))?)
}

fn write_manifest_schema(folder: &Path, out: &mut dyn Write) -> Result<(), Failure> {
    let text = include_str!("mod.schema.json");
    let path = folder.join("mod.schema.json");
    let shown = files::shown(&path);
    if !files::create(&path, text)? {
        let old = crate::source::decode_text(&files::read(&path)?, &shown)?;
        if !old.is_empty() && !old.contains(MARK.trim_start_matches("-- ")) {
            return Err(format!("{shown} was not written by `stubs`; move it away").into());
        }
        fs::write(&path, text).map_err(|error| format!("cannot write {shown}: {error}"))?;
    }
    Ok(writeln!(out, "described mod.json in {shown}")?)
}

/// Among the scripts, the settings name no path and can be shared. Anywhere else they name the
/// definitions' folder, so that a copy works in any workspace.
fn settings(host: &Host, folder: &Path) -> Result<String, Failure> {
    let folder = fs::canonicalize(folder)?;
    let mut roots =
        host.scripts.roots.iter().filter_map(|root| fs::canonicalize(root.folder()?).ok());
    let library = (!roots.any(|root| root.starts_with(&folder))).then(|| folder.to_string_lossy());
    let lua = mlua::Lua::new();
    let version: String = lua.globals().get("_VERSION")?;
    let settings = serde_json::json!({
        "runtime.version": if version == "Lua 5.1" { "LuaJIT" } else { &version },
        "runtime.path": ["?.lua", "?/init.lua"],
        "workspace.library": Vec::from_iter(library),
        "workspace.checkThirdParty": false,
    });
    Ok(serde_json::to_string_pretty(&settings)? + "\n")
}
