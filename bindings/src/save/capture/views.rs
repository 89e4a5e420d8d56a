//! Views as items: by the property that they show, or with the value that they own.

use std::rc::Rc;

use overlua_reflect::__private::{
    Data, ErrorExt, Parts, Reader, Reflected, WorldInternals, position,
};
use overlua_reflect::Result;

use super::Capture;
use crate::convert::{Key, Node, ViewOrigin, give_list_methods, push_plain};
use crate::save::format::{Item, word};
use crate::save::names;

impl Capture<'_> {
    pub(super) fn view(&mut self, node: &Rc<Node>) -> Result<Item> {
        let address = Rc::as_ptr(node).addr();
        if let Some(known) = self.values.views.get(&address) {
            return Ok(*known);
        }
        let item = self.new_view(node)?;
        self.values.views.insert(address, item);
        Ok(item)
    }

    fn new_view(&mut self, node: &Rc<Node>) -> Result<Item> {
        let world = self.world;
        let (kind, fields) = match node.origin(world) {
            _ if node.owner(world).is_some_and(|owner| self.writer.is_left_out(owner)) => {
                (word::VIEW, Vec::new())
            }
            ViewOrigin::Lost => (word::VIEW, Vec::new()),
            ViewOrigin::Copy(value) => return self.copy(value, node.is_readonly()),
            ViewOrigin::Property(object, property) => {
                let declared =
                    world.declared_values(object).iter().find(|it| it.index() == property);
                let class = world.class_of(object)?;
                let name = match world.rust_property(object, property) {
                    Some(of_rust) => Some(self.document().name(of_rust.name())),
                    // A dead object has no declared properties.
                    None => declared.map(|it| self.writer.declared_name(class, it.property())),
                };
                match name {
                    Some(name) => (
                        word::VIEW,
                        vec![
                            (word::OBJECT, self.writer.object(object)?),
                            (word::PROPERTY, Item::Text(name)),
                        ],
                    ),
                    None => (word::VIEW, Vec::new()),
                }
            }
            ViewOrigin::Part(parent, key) => {
                let whole = self.view(parent)?;
                let key = match &key {
                    Key::Field(index, outline) => self.writer.plain_value(outline.key(*index)),
                    Key::Item(index) => self.writer.plain_value(position(*index)),
                    Key::Entry(key) => self.writer.plain_value(key.as_data()),
                };
                let key = key.map_err(|error| error.within("a view's key"))?;
                let document = &self.writer.document;
                let is_view = matches!(whole, Item::Shared(at) if document.kind(document.shared(at)).is_some());
                if !is_view || matches!(key, Item::Lost(_)) {
                    return self.copy(node.get(world)?, node.is_readonly());
                }
                (word::PART, vec![(word::OF, whole), (word::KEY, key)])
            }
        };
        let document = self.document();
        let start = document.begin_kind(kind);
        fields.into_iter().for_each(|(key, value)| document.field(key, value));
        Ok(document.end_shared(start))
    }

    /// A copy whose type a load could not make is saved as plain tables.
    fn copy(&mut self, value: &dyn Reflected, is_readonly: bool) -> Result<Item> {
        let world = self.world;
        let type_name = names::type_name(&value.reflected_type());
        let subject =
            |error: overlua_reflect::Error| error.within(format_args!("a script's {type_name}"));
        let types =
            self.values.copy_types.get_or_insert_with(|| names::copy_types(world.registry()));
        if !types.contains_key(&type_name) {
            let stack = self.stack;
            let _mark = stack.mark();
            push_plain(stack, Data::Rust(value), &Reader::unmetered(world)).map_err(subject)?;
            if let Parts::List(_) = value.as_parts() {
                give_list_methods(stack)?;
            }
            return self.value(stack.top());
        }
        let item =
            self.writer.rust_value(value, || format!("a script's {type_name}")).map_err(subject)?;
        if let Item::Lost(_) = item {
            return Ok(item);
        }
        let document = self.document();
        let start = document.begin_kind(word::COPY);
        document.text_field(word::TYPE, &*type_name);
        document.field(word::VALUE, item);
        document.field(word::READONLY, Item::flag(is_readonly));
        Ok(document.end_shared(start))
    }
}
