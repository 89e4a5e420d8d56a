//! Script classes, their patches and their objects, written as plainly as the guide states them.

use std::collections::BTreeMap;

use overlua::Value;

/// The units below this number are classes, and the others patches.
pub const CLASSES: usize = 5;
pub const UNITS: usize = 9;

/// What a unit extends or patches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    Actor,
    Goblin,
    Class(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Integer,
    Number,
    Boolean,
}

impl Type {
    /// The value as one of this type, if it converts.
    pub fn convert(self, value: &Value) -> Option<Value> {
        match (self, value) {
            (Self::Integer, Value::Float(x)) if x.fract() == 0.0 => Some(Value::Int(*x as i128)),
            (Self::Number, Value::Int(n)) => Some(Value::Float(*n as f64)),
            (Self::Integer, Value::Int(_))
            | (Self::Number, Value::Float(_))
            | (Self::Boolean, Value::Bool(_)) => Some(value.clone()),
            _ => None,
        }
    }
}

/// One version of a class or a patch. It has a word in the trail and a step in the default health.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    pub base: Base,
    pub version: i32,
    /// The type of its one property, if this version has that.
    pub property: Option<Type>,
}

impl Unit {
    pub fn first_value(&self, of: Type) -> Value {
        of.convert(&Value::Int(self.version.into())).unwrap_or(Value::Bool(false))
    }
}

#[derive(Debug)]
pub struct Object {
    pub class: Base,
    pub health: i32,
    /// By the unit that declares each.
    pub values: BTreeMap<usize, Value>,
}

#[derive(Default)]
pub struct Model {
    pub units: [Option<Unit>; UNITS],
    /// By their ids.
    pub objects: BTreeMap<u64, Object>,
}

impl Model {
    /// A class and its bases, from `Actor` on.
    pub fn lineage(&self, class: Base) -> Vec<Base> {
        let mut lineage = Vec::from_iter(std::iter::successors(Some(class), |class| match class {
            Base::Actor => None,
            Base::Goblin => Some(Base::Actor),
            Base::Class(unit) => Some(self.units[*unit].unwrap().base),
        }));
        lineage.reverse();
        lineage
    }

    fn module_of(class: Base) -> Option<usize> {
        if let Base::Class(unit) = class { Some(unit) } else { None }
    }

    /// A patch's priority is its number.
    fn patches_on(&self, classes: &[Base]) -> Vec<usize> {
        let applies = |unit: &usize| self.units[*unit].is_some_and(|it| classes.contains(&it.base));
        (CLASSES..UNITS).filter(applies).collect()
    }

    /// The layers of a class's objects, from the lowest up.
    pub fn layers(&self, class: Base) -> Vec<usize> {
        let lineage = self.lineage(class);
        lineage
            .iter()
            .copied()
            .filter_map(Self::module_of)
            .chain(self.patches_on(&lineage))
            .collect()
    }

    pub fn trail(&self, class: Base) -> String {
        let word = |unit: &usize| format!("u{unit}v{} ", self.units[*unit].unwrap().version);
        let words: String = self.layers(class).iter().rev().map(word).collect();
        words + if class == Base::Actor { "Actor" } else { "Goblin Actor" }
    }

    pub fn default_health(&self, class: Base) -> i32 {
        let units = |class| Self::module_of(class).into_iter().chain(self.patches_on(&[class]));
        let step = |health, unit: usize| (health * 7 + self.units[unit].unwrap().version) % 1000;
        self.lineage(class).into_iter().flat_map(units).fold(0, step)
    }

    /// Takes a unit away, with all that extend it or patch it.
    pub fn unload(&mut self, unit: usize) {
        let Some(gone) = self.units[unit].take() else { return };
        for other in 0..UNITS {
            if self.units[other].is_some_and(|it| it.base == Base::Class(unit)) {
                self.unload(other);
            }
        }
        let objects = self.objects.values_mut().filter(|it| it.class == Base::Class(unit));
        objects.for_each(|object| object.class = gone.base);
    }

    /// Gives each object the properties of its layers. A value stays if it converts.
    pub fn settle(&mut self) {
        for id in Vec::from_iter(self.objects.keys().copied()) {
            let object = &self.objects[&id];
            let values = self.layers(object.class).into_iter().filter_map(|index| {
                let unit = self.units[index]?;
                let kept = object.values.get(&index).and_then(|old| unit.property?.convert(old));
                Some((index, kept.unwrap_or(unit.first_value(unit.property?))))
            });
            let values = values.collect();
            self.objects.get_mut(&id).unwrap().values = values;
        }
    }
}
