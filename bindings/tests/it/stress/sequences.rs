//! Random sequences of changes, also from inside overrides and hooks, against the model.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;
use overlua::MemorySource;
use overlua::prelude::*;

use super::model::{self, CLASSES, MODULES, Model, Module, On, Place};
use crate::host::{Actor, ActorFunctions, Host};

const STEPS: usize = 60;

struct Run {
    rng: RefCell<Rng>,
    model: RefCell<Model>,
    files: MemorySource,
    objects: RefCell<Vec<Handle<Actor>>>,
    /// Beside the model's layers. A module bound at spawn has none.
    layers: RefCell<Vec<Option<Layer>>>,
    /// The pairs of an object's id and a module that are between their two hooks.
    entered: RefCell<BTreeSet<(u64, usize)>>,
    /// The module whose next `trail` makes a change before it calls `Super`.
    armed: Cell<Option<usize>>,
    /// How many more changes `Deinitialize` hooks may make in this step.
    crowd: Cell<usize>,
}

#[derive(Class)]
struct Driver;

#[functions]
impl Driver {
    #[function]
    fn hook(world: &mut World, object: Handle, module: usize, enters: bool) -> Result<()> {
        let run = world.resource::<Rc<Run>>()?.clone();
        let pair = (object.id(), module);
        let mut entered = run.entered.borrow_mut();
        assert!(
            if enters { entered.insert(pair) } else { entered.remove(&pair) },
            "a hook ran twice"
        );
        drop(entered);
        while !enters && run.crowd.get() > 0 && run.pick(3) > 0 {
            run.crowd.set(run.crowd.get() - 1);
            // A spawn, a bind, a patch, or a restore or suspension.
            run.make_change(world, run.pick(10), true);
        }
        Ok(())
    }

    #[function]
    fn visit(world: &mut World, module: usize) -> Result<()> {
        let run = world.resource::<Rc<Run>>()?.clone();
        if run.armed.get() == Some(module) {
            run.armed.set(None);
            run.change(world, true);
        }
        Ok(())
    }
}

impl Run {
    fn pick(&self, count: usize) -> usize {
        self.rng.borrow_mut().usize(..count)
    }

    /// Writes a new version of a module. Within a call its parent stays.
    fn rewrite(&self, module: usize, in_call: bool) {
        let mut model = self.model.borrow_mut();
        let old = model.modules[module];
        let parent = if in_call {
            old.parent
        } else {
            Some(self.pick(2 * module + 1)).filter(|p| *p < module)
        };
        model.modules[module] =
            Module { parent, defines_trail: self.pick(4) > 0, version: old.version + 1 };
        let parent = parent.map(|parent| format!("'m{parent}'")).unwrap_or_default();
        let (word, owner) = (model.word(module), ["M", "self"][self.pick(2)]);
        let name = if model.modules[module].defines_trail { "trail" } else { "unused" };
        let text = format!(
            "local M = Class({parent})
             function M:Initialize() Native.Driver.hook(self, {module}, true) end
             function M:Deinitialize() Native.Driver.hook(self, {module}, false) end
             function M:{name}() Native.Driver.visit({module}) return '{word}' .. {owner}.Super.trail(self) end
             return M"
        );
        self.files.set(format!("m{module}.lua"), text);
    }

    fn live_object(&self) -> Option<usize> {
        let model = self.model.borrow();
        let live: Vec<usize> =
            (0..model.objects.len()).filter(|index| model.objects[*index].is_some()).collect();
        (!live.is_empty()).then(|| live[self.pick(live.len())])
    }

    fn change(&self, world: &mut World, in_call: bool) {
        self.make_change(world, self.pick(12), in_call);
    }

    fn make_change(&self, world: &mut World, kind: usize, in_call: bool) {
        let (scripts, module) = (Scripts::of(world).unwrap(), self.pick(MODULES));
        let name = format!("m{module}");
        match (kind, self.live_object()) {
            (0 | 1, _) | (_, None) => self.spawn(world, Some(module).filter(|_| self.pick(2) == 0)),
            (2..=6, Some(object)) => {
                let on = [On::Class(self.pick(3)), On::Object(object)][self.pick(2)];
                let priority = [None, Some(0), Some(0), Some(1), Some(-1)][self.pick(5)];
                let handle = self.objects.borrow()[object];
                let patch = Patch::module(&name).priority(priority.unwrap_or(0));
                let layer = match (on, priority) {
                    (On::Class(class), None) => scripts.bind_class(world, CLASSES[class], &name),
                    (On::Class(class), Some(_)) => {
                        scripts.patch_class(world, CLASSES[class], patch)
                    }
                    (On::Object(_), None) => scripts.bind_object(world, handle, &name),
                    (On::Object(_), Some(_)) => scripts.patch_object(world, handle, patch),
                };
                assert_eq!(
                    layer.is_err(),
                    priority.is_some() && self.model.borrow().has_patch(on, module)
                );
                if let Ok(layer) = layer {
                    self.model.borrow_mut().add(on, module, priority);
                    self.layers.borrow_mut().push(Some(layer));
                }
            }
            (7..=9, _) => self.touch_layer(world),
            (10, _) => {
                self.rewrite(module, in_call);
                scripts.reload(world, &name).unwrap();
            }
            (_, Some(object)) if self.pick(3) > 0 => {
                let handle = self.objects.borrow()[object];
                world.destroy(handle).unwrap();
                self.model.borrow_mut().destroy(object);
            }
            _ => assert_eq!(world.collect().is_err(), in_call),
        }
    }

    fn spawn(&self, world: &mut World, module: Option<usize>) {
        let class = self.pick(3);
        let options =
            module.map_or_else(Spawn::new, |module| Spawn::new().module(format!("m{module}")));
        let object = world.spawn_by_name(CLASSES[class], options).unwrap();
        self.objects.borrow_mut().push(world.downcast(object).unwrap());
        let mut model = self.model.borrow_mut();
        model.objects.push(Some(class));
        if let Some(module) = module {
            let on = On::Object(model.objects.len() - 1);
            model.add(on, module, None);
            self.layers.borrow_mut().push(None);
        }
    }

    fn touch_layer(&self, world: &mut World) {
        let count = self.layers.borrow().len();
        let index = count.saturating_sub(1 + self.pick(8));
        let Some(Some(layer)) = self.layers.borrow().get(index).cloned() else { return };
        let expected = self.model.borrow().layers[index];
        assert_eq!(layer.is_installed(world), expected.installed);
        if self.pick(2) == 0 {
            layer.restore(world).unwrap();
            // That also takes off the same layer, if a hook has put it back meanwhile.
            let is_same = |other: &&mut model::Layer| {
                (other.on, other.module, other.priority.is_some())
                    == (expected.on, expected.module, expected.priority.is_some())
            };
            let mut model = self.model.borrow_mut();
            let same = model.layers.iter_mut().filter(|_| expected.installed).filter(is_same);
            return same.for_each(|other| other.installed = false);
        }
        let suspended = self.pick(2) == 0;
        let outcome = if suspended { layer.suspend(world) } else { layer.resume(world) };
        let expected = &mut self.model.borrow_mut().layers[index];
        assert_eq!(outcome.is_ok(), expected.installed);
        expected.suspended = suspended;
    }

    /// Calls `trail`, and has one of its layers make a change on the way down.
    fn change_within_a_call(&self, host: &mut Host, object: usize) {
        let model = self.model.borrow();
        let mut running = model.stack(object, false);
        running.retain(|(_, module)| model.modules[*module].defines_trail);
        running.truncate(1 + self.pick(3));
        let Some(&(old_place, module)) = running.last() else { return };
        let start: String = running.iter().map(|(_, module)| model.word(*module)).collect();
        drop(model);
        self.armed.set(Some(module));
        let handle = self.objects.borrow()[object];
        let trail = host.world.get_mut(handle).unwrap().trail();
        let model = self.model.borrow();
        if model.objects[object].is_none() {
            return assert_eq!(trail.unwrap_err().kind(), ErrorKind::Disposed);
        }
        let now = model.stack(object, false).into_iter().find(|(_, other)| *other == module);
        let place: Place =
            now.map_or((old_place.0, old_place.1, old_place.2, Reverse(usize::MAX)), |now| now.0);
        assert_eq!(trail.unwrap(), start + &model.trail(object, Some(place)));
    }

    fn compare(&self, host: &mut Host) {
        let mut expected = BTreeSet::new();
        for (object, handle) in self.objects.borrow().iter().enumerate() {
            let model = self.model.borrow();
            assert_eq!(host.world.is_alive(*handle), model.objects[object].is_some());
            expected
                .extend(model.stack(object, true).iter().map(|(_, module)| (handle.id(), *module)));
            if model.objects[object].is_some() && self.pick(3) == 0 {
                assert_eq!(host.trail(*handle), model.trail(object, None));
            }
        }
        assert_eq!(*self.entered.borrow(), expected);
    }
}

/// `crowd` is how many changes the hooks of leaving layers may make in each step.
fn play(seed: u64, crowd: usize) {
    let mut host = Host::with(|registry| registry.register::<Driver>().map(drop), &[]);
    let run = Rc::new(Run {
        rng: RefCell::new(Rng::with_seed(seed)),
        model: RefCell::default(),
        files: host.files.clone(),
        objects: RefCell::default(),
        layers: RefCell::default(),
        entered: RefCell::default(),
        armed: Cell::new(None),
        crowd: Cell::new(0),
    });
    (0..MODULES).for_each(|module| run.rewrite(module, false));
    host.world.insert_resource(run.clone());
    for _ in 0..STEPS {
        run.crowd.set(crowd);
        match run.live_object().filter(|_| crowd == 0 && run.pick(3) == 0) {
            Some(object) => run.change_within_a_call(&mut host, object),
            None => run.change(&mut host.world, false),
        }
        run.compare(&mut host);
    }
}

#[test]
fn random_changes_give_the_order_and_the_hooks_of_the_model() {
    for seed in 0..super::rounds(60) {
        assert!(std::panic::catch_unwind(|| play(seed, 0)).is_ok(), "seed {seed}");
    }
}

#[test]
fn so_do_changes_that_hooks_make_while_a_layer_is_leaving() {
    // In these a hook changes layers during a reload, or spawns an object and puts a layer back.
    const RARE: [u64; 6] = [88, 191, 265, 283, 287, 583];
    for seed in (0..super::rounds(30)).chain(RARE) {
        assert!(std::panic::catch_unwind(|| play(seed, 4)).is_ok(), "seed {seed}");
    }
}
