use std::fs;
use std::path::Path;

use super::is_linear;
use crate::heap::turnover_of;
use crate::host::{Actor, Host, module, warnings};

/// A mod whose module has an override and the helper `roll`. `uses` goes in its manifest.
fn write(directory: &Path, name: &str, uses: &str) {
    let folder = directory.join(name);
    let members = format!(
        "function M:roll() end
        function M:trail() return '{name} ' .. M.Super.trail(self) end"
    );
    let manifest = format!(r#"{{ "name": "{name}", "version": "1.0.0", {uses} }}"#);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("mod.json"), manifest).unwrap();
    fs::write(folder.join("own.lua"), module(&members)).unwrap();
}

const PATCH: &str = r#""patches": { "Actor": "own" }"#;

fn mods(count: usize, uses: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    (0..count).for_each(|number| write(directory.path(), &format!("m{number:03}"), uses));
    directory
}

fn load(host: &mut Host, directory: &Path) {
    host.scripts.load_mods(&mut host.world, directory).unwrap().into_result().unwrap();
}

#[test]
fn loading_mods_is_linear() {
    is_linear(15, |count| {
        let (directory, mut host) = (mods(count, r#""main": "own""#), Host::new(&[]));
        turnover_of(|| load(&mut host, directory.path()))
    });
}

#[test]
fn one_more_mod_below_many_on_its_class_moves_them_all_at_once() {
    is_linear(20, |count| {
        let (directory, mut host) = (mods(count, PATCH), Host::new(&[]));
        let actor = host.spawn::<Actor>("actor");
        load(&mut host, directory.path());
        let before = host.trail(actor);
        write(directory.path(), "a", PATCH);
        let folder = directory.path().join("a");
        let cost = turnover_of(|| drop(host.scripts.load_mod(&mut host.world, folder).unwrap()));
        assert_eq!(host.trail(actor), before.replace("Actor", "a Actor"));
        cost
    });
}

#[test]
fn unloading_one_of_many_mods_with_one_helper_does_not_compare_all_pairs() {
    is_linear(20, |count| {
        let uses = format!(r#"{PATCH}, "after": ["base"]"#);
        let (directory, mut host) = (mods(count, &uses), Host::new(&[]));
        write(directory.path(), "base", PATCH);
        let warned = warnings(|| load(&mut host, directory.path()));
        assert_eq!(warned.len(), 3 * count - 6);
        turnover_of(|| drop(host.scripts.unload_mod(&mut host.world, "m001").unwrap()))
    });
}

#[cfg(feature = "cli")]
mod check {
    use overlua::cli::Cli;
    use overlua::prelude::*;

    use super::*;

    /// Checks the scripts in `root`, and reports only on its empty folder `none`.
    fn check(root: &Path, mods: &Path) -> usize {
        let mut registry = Registry::new();
        registry.register::<Actor>().unwrap();
        let cli = Cli::new(registry, Scripts::builder().root(root)).mods(mods);
        let none = root.join("none");
        fs::create_dir(&none).unwrap();
        let arguments = ["game".as_ref(), "check".as_ref(), none.as_os_str()];
        turnover_of(|| assert_eq!(cli.run_with(arguments), std::process::ExitCode::SUCCESS))
    }

    #[test]
    fn checking_mods_with_one_helper_is_linear() {
        is_linear(40, |count| {
            check(tempfile::tempdir().unwrap().path(), mods(count, PATCH).path())
        });
    }

    #[test]
    fn checking_a_long_file_is_linear() {
        is_linear(100, |count| {
            let pair = |n| {
                format!(
                    "M.up{n} = function(self) return M.Super.armor(self) end
                    function plain{n}() return {n} end
                    M.plain{n} = plain{n}\n"
                )
            };
            let root = tempfile::tempdir().unwrap();
            let text = module(&String::from_iter((0..count).map(pair)));
            fs::write(root.path().join("long.lua"), text).unwrap();
            check(root.path(), mods(0, "").path())
        });
    }
}
