//! Saving a game, and loading it into a new world.

mod boxed;
mod callbacks;
mod content;
mod exact;
mod files;
mod games;
mod members;
mod mods;
mod objects;
mod suspension;
mod values;
mod versions;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{ClassOf, LoadReport, Loss, MemorySource, Sandbox, Save};

#[derive(Class, Default)]
struct Unit {
    #[property]
    health: i32,
    #[property(readonly)]
    name: String,
    #[property]
    target: Option<Handle<Unit>>,
    #[property]
    pos: Point,
    #[property]
    route: Vec<Point>,
    #[property]
    stock: HashMap<String, i32>,
    #[property]
    mood: Mood,
    #[property]
    summons: ClassOf<Unit>,
    #[property]
    on_hit: Event<(i32,)>,
    #[property]
    pitch: Delegate<(i32,), i32>,
    #[property(transient)]
    sprite: i32,
    #[save]
    ledger: BTreeMap<u64, f32>,
    cache: i32,
}

#[functions]
impl Unit {
    #[overridable]
    fn trail(&self) -> String {
        "Unit".into()
    }

    #[overridable]
    fn hurt(mut this: This<Self>, amount: i32) -> Result<()> {
        this.health -= amount;
        this.on_hit.clone().broadcast(this.world(), (amount,))
    }
}

#[derive(Class, Default)]
struct Orc {
    #[base]
    unit: Unit,
    #[property]
    rage: i32,
}

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Loot {
    #[property]
    weight: i32,
}

#[derive(Class, Default)]
#[class(transient)]
struct Spark;

#[derive(Clone, Copy, Debug, Default, PartialEq, Reflect)]
struct Point {
    x: f64,
    y: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Reflect)]
enum Mood {
    #[default]
    Calm,
    Angry {
        at: Option<Handle<Unit>>,
        level: u8,
    },
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register::<Orc>().unwrap().register::<Loot>().unwrap().register::<Spark>().unwrap();
    registry
}

type Step = Rc<dyn Fn(&mut World, &Scripts) -> Result<()>>;

/// What a host does for a new game and for a loaded one alike. The global `S` is a module's `State`.
#[derive(Clone)]
struct Setup {
    files: MemorySource,
    folder: Rc<tempfile::TempDir>,
    steps: Vec<Step>,
    mods: Vec<&'static str>,
    suspend_after: Option<u32>,
}

impl Setup {
    fn new(modules: &[(&str, &str)]) -> Self {
        let files = MemorySource::new().with("state.lua", "return Class()");
        let folder = Rc::new(tempfile::tempdir().unwrap());
        let setup =
            Self { files, folder, steps: Vec::new(), mods: Vec::new(), suspend_after: None };
        modules.iter().for_each(|(name, text)| setup.write(name, text));
        setup
    }

    fn write(&self, module: &str, text: &str) {
        self.files.set(format!("{module}.lua"), text);
    }

    fn then<R>(mut self, step: impl Fn(&mut World, &Scripts) -> Result<R> + 'static) -> Self {
        self.steps.push(Rc::new(move |world, scripts| step(world, scripts).map(drop)));
        self
    }

    /// Writes a mod. `keys` go in its manifest.
    fn write_mod(&self, name: &str, version: &str, keys: &str, modules: &[(&str, &str)]) {
        let folder = self.folder.path().join(name);
        fs::create_dir_all(&folder).unwrap();
        let manifest = format!(r#"{{ "name": "{name}", "version": "{version}", {keys} }}"#);
        fs::write(folder.join("mod.json"), manifest).unwrap();
        for (module, text) in modules {
            fs::write(folder.join(format!("{module}.lua")), text).unwrap();
        }
    }

    fn with_mods(&self, mods: &[&'static str]) -> Self {
        Self { mods: mods.to_vec(), ..self.clone() }
    }

    fn ready(&self, mut world: World) -> Result<Game> {
        let printed = Rc::new(RefCell::new(Vec::new()));
        let sink = printed.clone();
        let mut builder = Scripts::builder().source(self.files.clone());
        if let Some(failures) = self.suspend_after {
            builder = builder.suspend_after(failures);
        }
        let builder = builder.deterministic().sandbox(Sandbox::new().seed(7));
        let builder = builder.print(move |line| sink.borrow_mut().push(line.text().to_owned()));
        let scripts = builder.attach(&mut world)?;
        let dawn: Event = Event::new();
        scripts.set_global(&mut world, "on_dawn", dawn)?;
        scripts.exec(&mut world, "S = require('state').State")?;
        self.steps.iter().try_for_each(|step| step(&mut world, &scripts))?;
        for name in &self.mods {
            scripts.load_mod(&mut world, self.folder.path().join(name))?;
        }
        Ok(Game { world, scripts, setup: self.clone(), printed })
    }

    fn start(&self) -> Game {
        self.ready(World::new(registry())).unwrap()
    }

    fn try_load(&self, save: &Save) -> Result<(Game, LoadReport)> {
        let mut game = self.ready(save.world(registry()))?;
        let report = game.scripts.load(&mut game.world, save)?;
        Ok((game, report))
    }

    /// Loads a save by way of its bytes, and gives the lines of the report.
    #[track_caller]
    fn load(&self, save: &Save) -> (Game, Vec<String>) {
        let (game, report) = self.try_load(&reread(save)).unwrap();
        (game, report.to_string().lines().map(String::from).collect())
    }
}

struct Game {
    world: World,
    scripts: Scripts,
    setup: Setup,
    printed: Rc<RefCell<Vec<String>>>,
}

impl Game {
    #[track_caller]
    fn exec(&mut self, text: &str) {
        self.scripts.exec(&mut self.world, text).unwrap();
    }

    #[track_caller]
    fn eval<R: Reflect>(&mut self, text: &str) -> R {
        self.scripts.eval(&mut self.world, text).unwrap()
    }

    #[track_caller]
    fn tick(&mut self, seconds: f64) {
        self.scripts.tick(&mut self.world, Duration::from_secs_f64(seconds)).unwrap();
    }

    /// The lines printed since the last call.
    fn printed(&self) -> Vec<String> {
        self.printed.take()
    }

    fn hash(&self) -> u64 {
        self.scripts.state_hash(&self.world).unwrap()
    }

    fn lossy_save(&mut self) -> Save {
        self.scripts.save(&mut self.world).unwrap()
    }

    #[track_caller]
    fn save(&mut self) -> Save {
        let save = self.lossy_save();
        assert_eq!(losses(save.losses()), NOTHING);
        save
    }

    /// The same game after a save and a load, neither of which may lose or change anything.
    #[track_caller]
    fn reopen(&mut self) -> Self {
        let save = self.save();
        let (mut game, report) = self.setup.load(&save);
        assert_eq!(report, NOTHING);
        assert_eq!(save.diff(&game.save()), NOTHING);
        assert_eq!(game.hash(), self.hash());
        game
    }
}

const NOTHING: [&str; 0] = [];

fn reread(save: &Save) -> Save {
    Save::from_bytes(&save.to_bytes().unwrap()).unwrap()
}

fn losses(losses: &[Loss]) -> Vec<String> {
    losses.iter().map(Loss::to_string).collect()
}

/// A module whose `Class{…}` has these options, and whose members begin on line 2.
fn declaring(options: &str, members: &str) -> String {
    format!("local M = Class{{ {options} }}\n{members}\nreturn M")
}

/// A command that runs the test with this name in `save` in another process.
fn in_another_process(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("save::{test}"), "--exact", "--nocapture"]);
    command
}
