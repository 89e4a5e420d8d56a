//! Giving objects the saved values of their properties: Rust's, and those that scripts declare.

use std::rc::Rc;

use overlua_reflect::__private::{Data, ErrorExt, WorldInternals, WorldSaving};
use overlua_reflect::{ClassInfo, Error, Handle, Result, World};

use super::objects::{Objects, Saved};
use super::rust_values::{scalar, store_plain};
use crate::save::format::{Item, Map, Name, word};
use crate::save::kept::KeptProperty;
use crate::save::layout::Layout;
use crate::save::{Loss, names};

impl Objects<'_> {
    /// The objects have their layers. A value that only an absent mod has a place for is set aside.
    pub(super) fn set_properties(
        &mut self,
        world: &mut World,
        is_absent: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let document = self.document;
        let registry = world.registry().clone();
        let mut members = Map::<(usize, Name), Option<usize>>::default();
        // By the index of a layout, an absent mod that it names.
        let mut awaited = Map::<u32, Option<Rc<str>>>::default();
        for position in 0..self.saved.len() {
            let Saved { handle, record, .. } = self.saved[position];
            let class = registry.class_at(world.class_of(handle)?.index());
            for &[key, value] in document.map(document.get(record, word::PROPERTIES)) {
                let Item::Text(key) = key else { return Err(document.bad_field(word::PROPERTIES)) };
                let name = || String::from_utf8_lossy(document.bytes(key));
                let member = members.entry((class.index(), key));
                if let Some(member) = *member.or_insert_with(|| names::member_named(class, &name()))
                {
                    self.set_member(world, handle, class, member, value)?;
                    continue;
                }
                let name = name();
                if self.set_declared(world, handle, &name, value) {
                    continue;
                }
                let mod_name = match (names::mod_of(&name), document.get(record, word::LAYERS)) {
                    (Some(owner), _) if is_absent(owner) => Some(owner.into()),
                    // Another scope may have declared it on a class or a layer of an absent mod.
                    (_, layers @ Item::Shared(index)) => {
                        let find = || {
                            Layout::read(document, layers)
                                .ok()?
                                .mods()
                                .find(|it| is_absent(it))
                                .map(Rc::from)
                        };
                        awaited.entry(index).or_insert_with(find).clone()
                    }
                    _ => None,
                };
                match mod_name {
                    Some(mod_name) => {
                        let kept = self.kept_properties.entry(handle.id()).or_default();
                        kept.push(KeptProperty { mod_name, key, value });
                    }
                    None => self.note(about(class.name(), &name, "is gone, or is no longer saved")),
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn set_member(
        &mut self,
        world: &mut World,
        object: Handle,
        class: &ClassInfo,
        member: usize,
        value: Item,
    ) -> Result<()> {
        if store_plain(self.document, world.saved_value_mut(object, member)?, value) {
            return Ok(());
        }
        let info = &class.saved()[member];
        let subject = |error: Error| {
            error.within(format_args!("the saved {}.{}", world.label(object), info.name()))
        };
        match self.resolver(world).convert(value, &info.converter()).map_err(subject)? {
            Some(mut new) => world.saved_value_mut(object, member)?.exchange(&mut *new),
            None => {
                self.note(about(class.name(), info.name(), "was a clone of an event that is gone"))
            }
        }
        Ok(())
    }

    /// Returns false if the object has no such property. As in a reload, one whose value no longer
    /// converts takes its default.
    fn set_declared(&mut self, world: &mut World, object: Handle, name: &str, value: Item) -> bool {
        let found = names::declared_named(world, object, name);
        let Some(found) = found.filter(|it| !it.property().is_transient && !it.property().is_event)
        else {
            return false;
        };
        let index = found.index();
        let property = found.property().clone();
        if scalar(value).is_some_and(|data: Data<'_>| world.set_scalar(object, index, data)) {
            return true;
        }
        match self.resolver(world).convert(value, &*property.convert) {
            Ok(Some(new)) => world.set_declared(object, index, new),
            _ => {
                let class =
                    world.catalog().of(object).map_or("", |class| world.catalog().name(class));
                let reason = format!(
                    "had a value that is no `{}`, and takes its default",
                    property.type_name
                );
                self.note(about(class, name, &reason));
            }
        }
        true
    }
}

/// A loss of one property, on all objects of a class.
fn about(class: &str, property: &str, reason: &str) -> Loss {
    let bare = property.split_once(':').map_or(property, |(_, bare)| bare);
    Loss::new(format!("{class}.{bare}"), reason).within(property)
}
