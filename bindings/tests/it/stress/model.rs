//! The order of layers, written as plainly as the guide states it.

use std::cmp::Reverse;

/// `Actor`, `Goblin` and `Knight`.
pub const CLASSES: [&str; 3] = ["Actor", "Goblin", "Knight"];
pub const MODULES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Class(usize),
    Object(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Module {
    /// A module with a lower number.
    pub parent: Option<usize>,
    pub defines_trail: bool,
    pub version: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub on: On,
    pub module: usize,
    /// `None` for a bound module.
    pub priority: Option<i32>,
    pub suspended: bool,
    pub installed: bool,
}

/// The greater lies above: tier, priority, time or class depth, and the step up the parents.
pub type Place = (u8, i32, usize, Reverse<usize>);

#[derive(Default)]
pub struct Model {
    pub modules: [Module; MODULES],
    /// In the order they were applied.
    pub layers: Vec<Layer>,
    /// The class of each object, while it is alive.
    pub objects: Vec<Option<usize>>,
}

impl Model {
    pub fn has_patch(&self, on: On, module: usize) -> bool {
        self.layers
            .iter()
            .any(|l| l.installed && l.on == on && l.module == module && l.priority.is_some())
    }

    pub fn add(&mut self, on: On, module: usize, priority: Option<i32>) {
        for replaced in
            self.layers.iter_mut().filter(|l| l.on == on && (l.priority, priority) == (None, None))
        {
            replaced.installed = false;
        }
        self.layers.push(Layer { on, module, priority, suspended: false, installed: true });
    }

    pub fn destroy(&mut self, object: usize) {
        self.objects[object] = None;
        self.layers
            .iter_mut()
            .filter(|layer| layer.on == On::Object(object))
            .for_each(|l| l.installed = false);
    }

    /// An object's modules from the top down, each at its lowest place.
    pub fn stack(&self, object: usize, suspended_too: bool) -> Vec<(Place, usize)> {
        let Some(class) = self.objects[object] else { return Vec::new() };
        let mut all = Vec::new();
        for (time, layer) in self.layers.iter().enumerate() {
            let applies = [On::Object(object), On::Class(class), On::Class(0)].contains(&layer.on);
            if !(applies && layer.installed && (suspended_too || !layer.suspended)) {
                continue;
            }
            let (tier, priority, order) = match (layer.priority, layer.on) {
                (Some(priority), _) => (2, priority, time),
                (None, On::Object(_)) => (1, 0, 0),
                (None, On::Class(class)) => (0, 0, class.min(1)),
            };
            let chain =
                std::iter::successors(Some(layer.module), |module| self.modules[*module].parent);
            all.extend(
                chain
                    .enumerate()
                    .map(|(step, module)| ((tier, priority, order, Reverse(step)), module)),
            );
        }
        all.sort();
        let is_lowest = |(index, (_, module)): &(usize, &(Place, usize))| {
            all[..*index].iter().all(|(_, m)| m != module)
        };
        all.iter().enumerate().filter(is_lowest).map(|(_, entry)| *entry).rev().collect()
    }

    /// What `trail` gives from just below `place`, or from the top.
    pub fn trail(&self, object: usize, below: Option<Place>) -> String {
        let stack = self.stack(object, false).into_iter();
        let lower = stack.filter(|(place, module)| {
            below.is_none_or(|b| *place < b) && self.modules[*module].defines_trail
        });
        let names: String = lower.map(|(_, module)| self.word(module)).collect();
        names + if self.objects[object] == Some(1) { "Goblin Actor" } else { "Actor" }
    }

    pub fn word(&self, module: usize) -> String {
        format!("m{module}v{} ", self.modules[module].version)
    }
}
