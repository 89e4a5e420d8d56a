//! Uses of the standard library that the sandbox withholds.

use std::collections::HashSet;

use super::finding::{Code, Finding};
use super::project::Project;

/// The cure for a global, or a function of a library, that confined code lacks.
fn cure(path: &str) -> Option<&'static str> {
    const NO_SYSTEM: &str = "a sandboxed script cannot reach the system";
    Some(match path.split_once('.').unwrap_or((path, "")) {
        ("dofile" | "loadfile", "") => "use `require`",
        ("loadstring" | "setfenv" | "getfenv", "") => "use `load`, which takes an environment",
        ("module", "") => "return a table from the file",
        ("warn", "") => "use `print`",
        ("io", "") => "use `print` for output, and `require` a Lua file for data",
        ("ffi" | "jit" | "newproxy", "") | ("package", "loadlib") => NO_SYSTEM,
        ("os", "" | "time" | "clock" | "date" | "difftime") => return None,
        ("os", _) => "`os` has only `time`, `clock`, `date` and `difftime`",
        ("debug", "" | "traceback" | "getinfo") => return None,
        ("debug", _) => "`debug` has only `traceback` and `getinfo`",
        ("string", "dump") => "only source text is loaded",
        _ => return None,
    })
}

pub(super) fn check(project: &Project) -> Vec<Finding> {
    let confined = || project.files.iter().filter(|file| project.is_confined(file.scope));
    // One file may supply the rest of its scope with a replacement.
    let defined: HashSet<(usize, &str)> = confined()
        .flat_map(|file| file.outline.survey.defined.iter().map(|name| (file.scope, &**name)))
        .collect();
    let mut findings = Vec::new();
    for file in confined() {
        // The first use of each name is enough to make the point.
        let mut reported = HashSet::new();
        for path in &file.outline.survey.reached {
            let Some(cure) = cure(&path.text) else { continue };
            let global = path.text.split('.').next().unwrap_or_default();
            let is_defined = |name| defined.contains(&(file.scope, name));
            if !is_defined(global) && !is_defined(&path.text) && reported.insert(&path.text) {
                let message = format!("`{}` is nil in the sandbox; {cure}", path.text);
                findings.push(file.finding(Code::SANDBOXED, &path.span, message));
            }
        }
    }
    findings
}
