//! The commands for script authors.

use std::path::Path;
use std::process::ExitCode;

use overlua::Scripts;
use overlua::cli::Cli;

use crate::support::*;

const TYPED: &str = "local overlua = require('overlua')
---@class typed : Entity
local M = Class()
function M:update(dt)
  local transform = self.Transform
  if transform then transform.translation = transform.translation + Native.Vec3.X * dt end
  for other in overlua.Query(Native.Health) do print(other.Mood) end
  print(overlua.GetResources().Weather)
end
overlua.GetMessages().Hit:Add(nil, function(_, hit) print(hit.amount) end)
return M
";

/// `.ci/bevy` has the language server check the folder that this leaves.
#[test]
fn stubs_have_the_components_types_and_check_knows_the_systems() -> overlua::Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bevy-stubs");
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("typed.lua"), TYPED).unwrap();
    let mut app = game(&[]);
    app.add_systems(Update, (|| {}).overridable("starve"));
    let cli = Cli::new(app.script_registry()?, Scripts::builder().root(&folder));
    assert_eq!(cli.run_with(["game", "stubs", folder.to_str().unwrap()]), ExitCode::SUCCESS);
    let stubs = std::fs::read_to_string(folder.join("native.d.lua")).unwrap();
    for line in [
        "---@field Health Health|nil",
        "---@field hp integer",
        "---@field translation? Vec3",
        "---@field prey Entity",
    ] {
        assert!(stubs.lines().any(|other| other == line), "{line}");
    }

    for (function, code) in [("starve", ExitCode::SUCCESS), ("starv", ExitCode::FAILURE)] {
        let mods = tempfile::tempdir().unwrap();
        let manifest =
            r#"{ "name": "m", "version": "1.0.0", "patches": { "Systems": "systems" } }"#;
        std::fs::create_dir(mods.path().join("m")).unwrap();
        std::fs::write(mods.path().join("m/mod.json"), manifest).unwrap();
        let text = format!("local M = Class()\nfunction M.{function}() end\nreturn M");
        std::fs::write(mods.path().join("m/systems.lua"), text).unwrap();
        let cli = Cli::new(app.script_registry()?, Scripts::builder()).mods(mods.path());
        assert_eq!(cli.run_with(["game", "check"]), code, "{function}");
    }
    Ok(())
}
