//! Random loads, reloads and unloads of script classes and their patches, against the model.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use overlua::prelude::*;
use overlua::{MemorySource, ModSet, Value};

use super::class_model::{Base, CLASSES, Model, Object, Type, UNITS, Unit};
use crate::host::{Actor, Host, says};

const STEPS: usize = 70;

/// Text for the options or the members of a file, and what its error says.
type Fault = (&'static str, &'static str, &'static str);

const SOUND: Fault = ("", "", "");
const FAULTS: [Fault; 5] = [
    ("properties = { odd = 'Nothing' },", "", "no type `Nothing`"),
    ("properties = { health = 'integer' },", "", "is named like"),
    ("defaults = { helth = 1 },", "", "no such property"),
    ("defaults = { health = function() error('unlucky') end },", "", "unlucky"),
    ("", "error('late')", "late"),
];

struct Run {
    rng: Rng,
    host: Host,
    model: Model,
    /// Whether each unit is a mod, or else a module of the host's.
    has_mods: bool,
    mods: [MemorySource; UNITS],
    patches: BTreeMap<usize, Layer>,
    /// The units that have ever been loaded.
    have_run: BTreeSet<usize>,
    objects: BTreeMap<u64, Handle<Actor>>,
    /// The pairs of an object's id and a unit that are between their two hooks.
    entered: BTreeSet<(u64, usize)>,
    versions: i32,
}

impl Run {
    fn name(&self, class: Base) -> String {
        match class {
            Base::Class(unit) if self.has_mods => format!("u{unit}:C{unit}"),
            Base::Class(unit) => format!("C{unit}"),
            native => format!("{native:?}"),
        }
    }

    /// The loaded classes with numbers below `end`, after Rust's.
    fn classes(&self, end: usize) -> Vec<Base> {
        let loaded = (0..end.min(CLASSES)).filter(|unit| self.model.units[*unit].is_some());
        [Base::Actor, Base::Goblin].into_iter().chain(loaded.map(Base::Class)).collect()
    }

    fn write(&self, index: usize, unit: Unit, (options, members, _): Fault) {
        let (base, version) = (self.name(unit.base), unit.version);
        let class = format!("name = 'C{index}', extends = '{base}',");
        let class = if index < CLASSES { &class } else { "" };
        let property = unit.property.map(|of| {
            let default = if of == Type::Boolean { "nil".into() } else { version.to_string() };
            format!(
                "p{index} = {{ type = '{}', default = {default} }}",
                format!("{of:?}").to_lowercase()
            )
        });
        let text = format!(
            "local M = Class{{ {class} properties = {{ {} }},
               defaults = {{ health = function(h) return (h * 7 + {version}) % 1000 end }}, {options} }}
             function M:Initialize() print('enters', self:GetId(), {index}) end
             function M:Deinitialize() print('leaves', self:GetId(), {index}) end
             function M:trail() return 'u{index}v{version} ' .. M.Super.trail(self) end
             {members}
             return M",
            property.unwrap_or_default(),
        );
        let depends = base.split_once(':').map(|(owner, _)| format!(r#""{owner}": "*""#));
        let role = match index < CLASSES {
            true => format!(r#""classes": ["u{index}"]"#),
            false => format!(r#""patches": {{ "{base}": "u{index}" }}, "priority": {index}"#),
        };
        let manifest = format!(
            r#"{{ "name": "u{index}", "version": "1.0.0", "depends": {{ {} }}, {role} }}"#,
            depends.unwrap_or_default()
        );
        self.mods[index].set("mod.json", manifest);
        self.mods[index].set(format!("u{index}.lua"), &*text);
        self.host.write(&format!("u{index}"), &text);
    }

    fn load_or_reload(&mut self, index: usize, unit: Unit) -> Result<()> {
        let (name, base) = (format!("u{index}"), self.name(unit.base));
        let Host { world, scripts, .. } = &mut self.host;
        // A module of the host's stays loaded when it is no longer a class or a patch.
        if !self.has_mods && self.model.units[index].is_none() && self.have_run.contains(&index) {
            scripts.reload(world, &name)?;
        }
        match (self.model.units[index].is_some(), self.has_mods) {
            (true, true) => scripts.reload_mod(world, &name).map(drop),
            (true, false) => scripts.reload(world, &name),
            (false, true) => {
                let mut set = ModSet::new();
                set.add_source(&name, self.mods[index].clone())?;
                scripts.load_mod_set(world, &set)?.into_result().map(drop)
            }
            (false, false) if index < CLASSES => scripts.load_class(world, &name).map(drop),
            (false, false) => {
                let patch = Patch::module(&name).priority(index as i32);
                scripts
                    .patch_class(world, &base, patch)
                    .map(|layer| _ = self.patches.insert(index, layer))
            }
        }
    }

    /// Loads a new version of a unit, which may be faulty and must then change nothing.
    fn renew(&mut self, index: usize) {
        let old = self.model.units[index];
        // Every class rests on `Goblin`, as a reload cannot change the Rust class.
        let mut bases = self.classes(index).split_off(usize::from(index < CLASSES));
        // Only a manifest can move a patch.
        bases.retain(|base| {
            self.has_mods || index < CLASSES || old.is_none_or(|it| it.base == *base)
        });
        let types = [None, Some(Type::Integer), Some(Type::Number), Some(Type::Boolean)];
        self.versions += 1;
        let base = self.rng.choice(bases).unwrap();
        let unit = Unit { base, version: self.versions, property: self.rng.choice(types).unwrap() };
        if self.rng.usize(..4) > 0 {
            self.write(index, unit, SOUND);
            self.load_or_reload(index, unit).unwrap();
            self.model.units[index] = Some(unit);
            self.have_run.insert(index);
            return;
        }
        let fault = self.rng.choice(FAULTS).unwrap();
        self.write(index, unit, fault);
        says(self.load_or_reload(index, unit), &[fault.2, &format!("u{index}.lua:")]);
        old.into_iter().for_each(|old| self.write(index, old, SOUND));
    }

    fn unload(&mut self, index: usize) {
        let Host { world, scripts, .. } = &mut self.host;
        match self.model.units[index] {
            None => return,
            Some(_) if self.has_mods => {
                _ = scripts.unload_mod(world, &format!("u{index}")).unwrap()
            }
            Some(_) if index < CLASSES => {
                scripts.unload_class(world, &format!("C{index}")).unwrap()
            }
            Some(_) => self.patches[&index].restore(world).unwrap(),
        }
        self.model.unload(index);
    }

    fn spawn(&mut self) {
        let class = self.rng.choice(self.classes(CLASSES)).unwrap();
        let name = self.name(class);
        let object = self.host.world.spawn_by_name(&name, Spawn::new()).unwrap();
        self.objects.insert(object.id(), self.host.world.downcast(object).unwrap());
        let health = self.model.default_health(class);
        self.model.objects.insert(object.id(), Object { class, health, values: BTreeMap::new() });
    }

    /// Tries one value on each property of an object.
    fn assign(&mut self, id: u64) {
        let values = [Value::Int(-3), Value::Float(0.5), Value::Float(8.0), Value::Bool(true)];
        for (unit, stored) in &mut self.model.objects.get_mut(&id).unwrap().values {
            let value = self.rng.choice(&values).unwrap();
            let expected = self.model.units[*unit].unwrap().property.unwrap().convert(value);
            let outcome =
                self.host.world.set_property(self.objects[&id], &format!("p{unit}"), value.clone());
            assert_eq!(outcome.is_ok(), expected.is_some());
            expected.into_iter().for_each(|expected| *stored = expected);
        }
    }

    fn change(&mut self) {
        let unit = self.rng.usize(..UNITS);
        match (self.rng.usize(..12), self.rng.choice(self.objects.keys().copied())) {
            (0..=5, _) => self.renew(unit),
            (6, _) => self.unload(unit),
            (7, Some(id)) if self.objects.len() > 4 => {
                self.host.world.destroy(self.objects.remove(&id).unwrap()).unwrap();
                self.model.objects.remove(&id);
            }
            (8 | 9, Some(id)) => self.assign(id),
            _ => self.spawn(),
        }
        self.model.settle();
    }

    fn compare(&mut self) {
        for line in self.host.printed() {
            let words = Vec::from_iter(line.split_whitespace().rev());
            let pair = (words[1].parse().unwrap(), words[0].parse().unwrap());
            let is_new = words[2] == "enters";
            assert!(
                if is_new { self.entered.insert(pair) } else { self.entered.remove(&pair) },
                "{line}"
            );
        }
        let mut entered = BTreeSet::new();
        for (id, object) in &self.model.objects {
            let handle = self.objects[id];
            entered.extend(self.model.layers(object.class).into_iter().map(|unit| (*id, unit)));
            assert_eq!(self.host.trail(handle), self.model.trail(object.class));
            let Host { world, scripts, .. } = &self.host;
            assert_eq!(scripts.class_of(world, handle).unwrap().name(), self.name(object.class));
            assert_eq!(world.get(handle).unwrap().health, object.health);
            let value = |unit| Some((unit, world.get_property(handle, &format!("p{unit}")).ok()?));
            assert_eq!(BTreeMap::from_iter((0..UNITS).filter_map(value)), object.values);
            // Lua has other ways to a property, which must agree. A script field would hide one.
            let unit = self.rng.usize(..UNITS);
            let seen: Value = self.host.eval(&format!("return trailed.p{unit}"));
            let expected = object.values.get(&unit).cloned().unwrap_or_default();
            // LuaJIT has no integer subtype.
            let plain = |value: Value| Type::Number.convert(&value).unwrap_or(value);
            assert_eq!(plain(seen), plain(expected));
        }
        assert_eq!(self.entered, entered);
        let listed = self.host.scripts.classes(&self.host.world, "Goblin").unwrap();
        let listed =
            listed.iter().map(|it| (it.name().to_owned(), it.default_value("health").cloned()));
        let expected = self.classes(CLASSES).into_iter().skip(1).map(|class| {
            (self.name(class), Some(Value::Int(self.model.default_health(class).into())))
        });
        assert_eq!(BTreeMap::from_iter(listed), BTreeMap::from_iter(expected));
    }
}

fn play(seed: u64, has_mods: bool) {
    let mut run = Run {
        rng: Rng::with_seed(seed),
        host: Host::new(&[]),
        model: Model::default(),
        has_mods,
        mods: Default::default(),
        patches: BTreeMap::new(),
        have_run: BTreeSet::new(),
        objects: BTreeMap::new(),
        entered: BTreeSet::new(),
        versions: 0,
    };
    for _ in 0..STEPS {
        run.change();
        run.compare();
    }
}

#[test]
fn the_hosts_classes_follow_the_model_through_reloads_and_unloads() {
    for seed in 0..super::rounds(10) {
        assert!(std::panic::catch_unwind(|| play(seed, false)).is_ok(), "seed {seed}");
    }
}

#[test]
fn so_do_those_of_mods() {
    for seed in 0..super::rounds(10) {
        assert!(std::panic::catch_unwind(|| play(seed, true)).is_ok(), "seed {seed}");
    }
}
