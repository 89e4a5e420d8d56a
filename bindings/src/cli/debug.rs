//! `--debug`, and `vscode`, which writes what VS Code needs to attach.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::{Failure, files};
use crate::DebugOptions;

/// Other users can read a command line, so the token comes from this variable.
const TOKEN_VARIABLE: &str = "OVERLUA_DEBUG_TOKEN";

pub(super) fn options(port: u16, waits: bool) -> Result<DebugOptions, Failure> {
    let mut options = DebugOptions::new(port).wait(waits);
    options.announce = Some(|port, waits| {
        let state = if waits { "is waiting for a client" } else { "is listening" };
        _ = writeln!(std::io::stderr(), "the debugger {state} on 127.0.0.1:{port}");
    });
    match std::env::var(TOKEN_VARIABLE) {
        Ok(token) => Ok(options.token(token)),
        Err(std::env::VarError::NotPresent) => Ok(options),
        Err(error) => Err(format!("{TOKEN_VARIABLE}: {error}").into()),
    }
}

/// VS Code allows breakpoints in a language, and a type of launch, only if an extension declares
/// them. With `debugServer` it connects to a port, so that extension needs no code.
pub(super) fn write_vscode(folder: &Path, port: u16, out: &mut dyn Write) -> Result<(), Failure> {
    let configuration = json!({
        "name": "Attach to the game",
        "type": "overlua",
        "request": "attach",
        "debugServer": port,
        "token": format!("${{env:{TOKEN_VARIABLE}}}"),
    });
    let token = json!({ "type": "string", "description": "The token, if the game asks for one" });
    let extension = json!({
        "name": "overlua-debug",
        "displayName": "Overlua debugger",
        "description": "Attaches to a game that serves the Debug Adapter Protocol with Overlua",
        "publisher": "overlua",
        "version": env!("CARGO_PKG_VERSION"),
        "engines": { "vscode": "^1.74.0" },
        "categories": ["Debuggers"],
        "contributes": {
            "breakpoints": [{ "language": "lua" }],
            "debuggers": [{
                "type": "overlua",
                "label": "Overlua",
                "languages": ["lua"],
                "configurationAttributes": { "attach": { "properties": { "token": token } } },
            }],
        },
    });
    let path = folder.join(".vscode/extensions/overlua-debug/package.json");
    let is_new = files::create(&path, &format!("{extension:#}\n"))?;
    writeln!(out, "{} {}", if is_new { "wrote" } else { "kept" }, files::shown(&path))?;

    let path = folder.join(".vscode/launch.json");
    let launch = json!({ "version": "0.2.0", "configurations": [configuration] });
    if files::create(&path, &format!("{launch:#}\n"))? {
        writeln!(out, "wrote {}", files::shown(&path))?;
    } else {
        writeln!(
            out,
            "kept {}; its `configurations` need:\n{configuration:#}",
            files::shown(&path)
        )?;
    }
    Ok(writeln!(
        out,
        "In VS Code, install `Overlua debugger` from the workspace's recommended extensions."
    )?)
}
