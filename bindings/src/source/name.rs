//! Module names and the paths they stand for.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

/// With `.lua` added, any part of such a name still fits a file system's 255 bytes.
const MAX_NAME_LENGTH: usize = 250;

/// Refuses a name that could leave a root, or that would be a second name for some file.
pub(crate) fn check_module_name(name: &str) -> Result<()> {
    let Some(fault) = fault_in(name) else { return Ok(()) };
    let shown: String = name.chars().take(MAX_NAME_LENGTH).collect();
    Err(Error::new(ErrorKind::Invalid, format!("{shown:?} is not a module name: {fault}")))
}

/// A name as `require` and `Class` take it, where a slash stands for a dot.
pub(crate) fn dotted(name: &str) -> String {
    name.replace('/', ".")
}

fn fault_in(name: &str) -> Option<String> {
    Some(if name.is_empty() {
        "it is empty".into()
    } else if name.len() > MAX_NAME_LENGTH {
        format!("it is longer than {MAX_NAME_LENGTH} bytes")
    } else if name.contains(['/', '\\']) {
        "it is a path; the module in `a/b.lua` is named `a.b`".into()
    } else if let Some(bad) = name.chars().find(|&c| c == ':' || c.is_control()) {
        format!("it contains {bad:?}")
    } else if name.split('.').any(str::is_empty) {
        "a dot must stand between two parts".into()
    } else if name.split('.').any(|part| part.trim() != part) {
        // Windows drops a trailing space from a folder's name.
        "a part starts or ends with a space".into()
    } else {
        return None;
    })
}

/// The paths at which a valid module name is looked for, in order.
pub(super) fn paths_of(module: &str) -> [String; 2] {
    let stem = module.replace('.', "/");
    [format!("{stem}.lua"), format!("{stem}/init.lua")]
}

/// The module that a `/`-separated path below a root holds, if any name leads to it.
pub(crate) fn module_name_of(relative_path: &str) -> Option<String> {
    let stem = relative_path.strip_suffix(".lua")?;
    let stem = stem.strip_suffix("/init").unwrap_or(stem);
    let name = stem.replace('/', ".");
    (!stem.contains('.') && fault_in(&name).is_none()).then_some(name)
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_may_use_any_script_and_spaces() {
        for name in ["a", "actors.goblin", "敌人.哥布林", "my mod.café-2", "init"] {
            check_module_name(name).unwrap();
        }
    }

    #[test]
    fn paths_and_malformed_names_are_refused() {
        let long = "a".repeat(MAX_NAME_LENGTH + 1);
        let names = ["", ".", "..", "a..b", ".a", "a.", "../a", "/a", "a\\b", "C:a", "a\0", "a .b"];
        for name in names.into_iter().chain([long.as_str()]) {
            assert_eq!(check_module_name(name).unwrap_err().kind(), ErrorKind::Invalid, "{name}");
        }
    }

    #[test]
    fn a_path_names_its_module() {
        assert_eq!(module_name_of("a/b.lua").unwrap(), "a.b");
        assert_eq!(module_name_of("a/b/init.lua").unwrap(), "a.b");
        assert_eq!(module_name_of("init.lua").unwrap(), "init");
        for path in ["a.txt", "a.b.lua", "v1.2/a.lua", ".lua", "/a.lua", "../a.lua", ".#a.lua"] {
            assert_eq!(module_name_of(path), None, "{path}");
        }
    }

    proptest! {
        #[test]
        fn an_accepted_name_stays_below_the_root(name in r"[abé./\\: \x00]{0,6}") {
            if check_module_name(&name).is_ok() {
                for path in paths_of(&name) {
                    let plain = |step| matches!(step, Component::Normal(_));
                    prop_assert!(Path::new(&path).components().all(plain));
                    prop_assert_eq!(module_name_of(&path), Some(name.clone()));
                }
            }
        }
    }
}
