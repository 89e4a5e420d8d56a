//! The debugger together with zips, script classes, hotfixes, saves and reloads.

use overlua::Save;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

const FIX: &str = "local M = Class()
function M:armor() return M.Super.armor(self) * 10 end
return M";

fn pack(path: &std::path::Path, bonus: i32) {
    let ghoul = format!(
        "local M = Class{{ name = 'Ghoul', extends = Native.Unit, properties = {{ rot = 'integer' }} }}
function M:armor()
  local armor = M.Super.armor(self) + self.rot + {bonus}
  return armor
end
return M"
    );
    let manifest = r#"{ "name": "undead", "version": "1.0.0", "classes": ["ghoul"] }"#;
    let mut writer = ZipWriter::new(fs::File::create(path).unwrap());
    for (name, text) in [("undead/mod.json", manifest), ("undead/ghoul.lua", &ghoul)] {
        writer.start_file(name, SimpleFileOptions::default()).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap();
}

#[test]
fn a_zipped_class_under_a_hotfix_is_saved_reloaded_and_debugged() {
    let folder = tempfile::tempdir().unwrap();
    let zip = folder.path().join("undead.zip");
    pack(&zip, 0);
    let (started, port) = channel();
    let (attached, may_go_on) = channel();
    let game = thread::spawn(move || {
        let mut registry = Registry::new();
        registry.register::<Unit>().unwrap();
        let set_up = |world: &mut World| {
            let scripts = Scripts::builder().attach(world).unwrap();
            scripts.load_mod(world, &zip).unwrap();
            let fix = scripts.patch_class(world, "undead:Ghoul", Patch::source("fix", FIX));
            (scripts, fix.unwrap())
        };
        let mut world = World::new(registry.clone());
        let (scripts, _fix) = set_up(&mut world);
        let ghoul = world.spawn_by_name("undead:Ghoul", Spawn::new()).unwrap();
        world.set_property(ghoul, "rot", 2).unwrap();
        let before: i32 = world.call(ghoul, "armor", ()).unwrap();
        let bytes = scripts.save(&mut world).unwrap().to_bytes().unwrap();

        let save = Save::from_bytes(&bytes).unwrap();
        let mut world = save.world(registry);
        let (scripts, fix) = set_up(&mut world);
        assert!(scripts.load(&mut world, &save).unwrap().losses().is_empty());
        let ghoul = world.object_by_id(ghoul.id()).unwrap();
        let loaded: i32 = world.call(ghoul, "armor", ()).unwrap();

        started.send(scripts.debugger(0).unwrap()).unwrap();
        while may_go_on.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
            scripts.tick(&mut world, Duration::ZERO).unwrap();
        }
        pack(&zip, 4);
        scripts.reload_mod(&mut world, "undead").unwrap();
        let debugged: i32 = world.call(ghoul, "armor", ()).unwrap();
        scripts.stop_debugger();
        fix.restore(&mut world).unwrap();
        [before, loaded, debugged, world.call(ghoul, "armor", ()).unwrap()]
    });

    let mut client = Client::connect(port.recv().unwrap());
    client.attach(Json::Null);
    client.set_breakpoints(json!({ "name": "undead:ghoul.lua" }), json!([{ "line": 4 }]));
    attached.send(()).unwrap();
    assert_eq!(client.stopped("breakpoint"), "undead:ghoul.lua:4");
    assert_eq!(client.evaluate("armor").unwrap(), "7");
    client.evaluate("self.rot = 3").unwrap();
    client.resume();
    assert_eq!(game.join().unwrap(), [30, 30, 70, 8]);
}
