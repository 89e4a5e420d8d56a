//! Making views again.

use std::rc::Rc;

use overlua_reflect::__private::{Convert, MAX_NESTING, Parts, WorldInternals};
use overlua_reflect::{Reflect, Result};

use super::values::Restorer;
use crate::convert::{Key, Node, Place, is_viewed};
use crate::save::format::{Item, word};
use crate::save::{Loss, names};

impl Restorer<'_, '_> {
    /// Pushes a view. One whose place is gone is out of date, as if Rust had moved its value.
    pub(super) fn push_view(&mut self, index: u32, record: Item) -> Result<()> {
        let node = match self.document.kind(record) {
            Some(word::COPY) => self.copy(record)?,
            Some(word::PART) => self.part(record)?,
            _ if self.document.get(record, word::OBJECT).is_nil() => None,
            _ => self.property(record)?,
        };
        // The property may be one that an absent mod brings back.
        if node.is_none() && self.is_of_absent_mod(record) {
            self.values.placeholders.push(index);
        }
        self.stack
            .converter()
            .views()
            .push_node(self.stack, node.unwrap_or_else(|| Node::lost(self.world)))
    }

    /// Whether a view or an event is of a property that an absent mod has declared.
    pub(super) fn is_of_absent_mod(&self, record: Item) -> bool {
        let document = self.document;
        let whole = |part: &Item| match document.get(*part, word::OF) {
            Item::Shared(index) => Some(document.shared(index)),
            _ => None,
        };
        let wholes = std::iter::successors(Some(record), whole).take(MAX_NESTING + 2);
        let mut owners = wholes
            .filter_map(|it| names::mod_of(document.as_str(document.get(it, word::PROPERTY))?));
        owners.any(|owner| self.modules.is_absent(owner))
    }

    fn property(&mut self, record: Item) -> Result<Option<Rc<Node>>> {
        let world = self.world;
        let stack = self.stack;
        let name = self.document.str_at(record, word::PROPERTY)?;
        let object =
            self.objects.resolver(world).object(self.document.get(record, word::OBJECT))?;
        let Some(object) = object else { return Ok(None) };
        let class = world.class_of(object)?;
        let renamed = || class.properties().position(|property| property.aliases().contains(&name));
        let declared = || Some(names::declared_named(world, object, name)?.index());
        let Some(index) =
            class.properties().position(|it| it.name() == name).or_else(renamed).or_else(declared)
        else {
            return Ok(None);
        };
        if !world.is_alive(object) {
            return Ok(Some(Node::new(world, Place::Property(object, index), false)));
        }
        let Some(value) = world.property(object, index).ok().filter(|value| is_viewed(*value))
        else {
            return Ok(None);
        };
        let views = stack.converter().views();
        let _mark = stack.mark();
        views.push_property(stack, world, (object, index), value)?;
        Ok(views.node_at(stack, stack.top()))
    }

    fn copy(&mut self, record: Item) -> Result<Option<Rc<Node>>> {
        let document = self.document;
        let world = self.world;
        let name = document.str_at(record, word::TYPE)?;
        let types =
            self.values.copy_types.get_or_insert_with(|| names::copy_types(world.registry()));
        let convert = |convert: Convert| {
            self.objects
                .resolver(world)
                .convert(document.get(record, word::VALUE), &*convert)
                .ok()?
        };
        let Some(value) =
            types.get(name).cloned().and_then(convert).filter(|value| is_viewed(&**value))
        else {
            self.objects.note(Loss::new(
                name,
                "is gone or has changed, so a script's copies of it are out of date",
            ));
            return Ok(None);
        };
        Ok(Some(Node::new(
            world,
            Place::Owned(value),
            document.get(record, word::READONLY).is_set(),
        )))
    }

    fn part(&mut self, record: Item) -> Result<Option<Rc<Node>>> {
        let world = self.world;
        let stack = self.stack;
        let _mark = stack.mark();
        self.push(self.document.get(record, word::OF))?;
        let Some(whole) = stack.converter().views().node_at(stack, stack.top()) else {
            return Ok(None);
        };
        let Ok(parts) = Node::parts(&whole, world) else { return Ok(None) };
        let resolver = self.objects.resolver(world);
        let item = self.document.get(record, word::KEY);
        let key = match (parts, item) {
            (Parts::Record(fields), _) => {
                let outline = fields.outline();
                outline
                    .find(resolver.value(item, &mut 0)?.data())
                    .map(|index| Key::Field(index, outline))
            }
            (Parts::List(_), Item::Int(position @ 1..)) => {
                usize::try_from(position - 1).ok().map(Key::Item)
            }
            (Parts::Map(map), _) => resolver
                .convert(item, &*map.key_converter())
                .ok()
                .flatten()
                .map(|key| Key::Entry(key.into())),
            _ => None,
        };
        let key = key.filter(|key| key.find(parts).is_some_and(is_viewed));
        key.map(|key| whole.child(key, world)).transpose()
    }
}
