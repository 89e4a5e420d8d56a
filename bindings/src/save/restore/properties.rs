//! Giving objects the saved values of their properties: Rust's, and those that scripts declare.

use std::borrow::Cow;
use std::rc::Rc;

use overlua_reflect::__private::{Data, DeclaredProperty, ErrorExt, WorldInternals, WorldSaving};
use overlua_reflect::{ClassInfo, Error, Handle, Result, World};

use super::modules::Modules;
use super::objects::{Objects, Saved};
use super::rust_values::{scalar, store_plain};
use crate::save::format::{Item, Map, Name, word};
use crate::save::kept::KeptProperty;
use crate::save::layout::Layout;
use crate::save::{Loss, names};

/// Where a saved value goes: by its index among a class's saved members, or on an object.
enum Place {
    Member(usize),
    Declared(usize, Rc<DeclaredProperty>),
}

impl Objects<'_> {
    /// The objects have their layers. A value that only an absent mod has a place for is set aside.
    pub(super) fn set_properties(
        &mut self,
        world: &mut World,
        modules: Option<&Modules<'_>>,
    ) -> Result<()> {
        let document = self.document;
        let registry = world.registry().clone();
        // The index of a member, and whether the name is an alias of it.
        let mut members = Map::<(usize, Name), Option<(usize, bool)>>::default();
        // By the index of a layout, an absent mod or a waiting module that it names.
        let mut awaited = Map::<u32, Option<Rc<str>>>::default();
        let mut renamed = Vec::new();
        for position in 0..self.saved.len() {
            let Saved { handle, record, .. } = self.saved[position];
            let class = registry.class_at(world.class_of(handle)?.index());
            let properties = document.get(record, word::PROPERTIES);
            for &[key, value] in document.map(properties) {
                let Item::Text(key) = key else { return Err(document.bad_field(word::PROPERTIES)) };
                let name = || String::from_utf8_lossy(document.bytes(key));
                let find = || {
                    let member = names::member_named(class, &name())?;
                    Some((member, class.saved()[member].name() != name()))
                };
                match *members.entry((class.index(), key)).or_insert_with(find) {
                    Some((member, false)) => {
                        self.set_member(world, handle, class, member, value)?
                    }
                    Some((member, true)) => renamed.push((Place::Member(member), key, value)),
                    None => match saved_declaration(world, handle, &name()) {
                        Some((index, property))
                            if *property.name == *names::unqualified(&name()) =>
                        {
                            self.set_declared(world, handle, index, &property, value);
                        }
                        Some((index, property)) => {
                            renamed.push((Place::Declared(index, property), key, value));
                        }
                        None => match self.awaited_by(record, &name(), modules, &mut awaited) {
                            Some(awaited) => {
                                let kept = self.kept_properties.entry(handle.id()).or_default();
                                kept.push(KeptProperty { awaited, key, value });
                            }
                            None => {
                                let reason = "is gone, or is no longer saved";
                                self.note(about(class.name(), &name(), reason));
                            }
                        },
                    },
                }
            }
            // These come last. A save from before a renaming may have the new name for something else.
            if !renamed.is_empty() {
                self.set_renamed(world, handle, class, properties, renamed.drain(..))?;
            }
        }
        Ok(())
    }

    /// What a property that has no place on its object waits for, if anything.
    fn awaited_by(
        &self,
        object: Item,
        property: &str,
        modules: Option<&Modules<'_>>,
        by_layout: &mut Map<u32, Option<Rc<str>>>,
    ) -> Option<Rc<str>> {
        let modules = modules?;
        if let Some(owner) = names::mod_of(property).filter(|owner| modules.is_absent(owner)) {
            return Some(owner.into());
        }
        // Another scope may have declared it on a class or a layer of an absent mod.
        let layers @ Item::Shared(index) = self.document.get(object, word::LAYERS) else {
            return None;
        };
        let find = || {
            let layout = Layout::read(self.document, layers).ok()?;
            let of_module = layout.classes.iter().chain(&layout.entered);
            let of_module = of_module.filter_map(|name| modules.awaited_by(name));
            let adders = layout.own.iter().filter_map(|layer| layer.by.as_deref());
            of_module.chain(adders.filter(|name| modules.is_absent(name))).next().map(Rc::from)
        };
        by_layout.entry(index).or_insert_with(find).clone()
    }

    /// Sets the properties that the save has under an alias, and reports each value that this replaces.
    fn set_renamed(
        &mut self,
        world: &mut World,
        object: Handle,
        class: &ClassInfo,
        properties: Item,
        renamed: impl Iterator<Item = (Place, Name, Item)>,
    ) -> Result<()> {
        let document = self.document;
        let mut taken: foldhash::HashSet<Cow<'_, str>> =
            document.named(properties).map(|(name, _)| name.into()).collect();
        for (place, alias, value) in renamed {
            let name = match place {
                Place::Member(member) => {
                    self.set_member(world, object, class, member, value)?;
                    class.saved()[member].name().into()
                }
                Place::Declared(index, property) => {
                    self.set_declared(world, object, index, &property, value);
                    names::declared_key(class, &property).into()
                }
            };
            if let Some(name) = taken.replace(name) {
                let alias = String::from_utf8_lossy(document.bytes(alias));
                let reason = format!("is replaced by the saved `{alias}`, its alias");
                self.note(about(class.name(), &name, &reason));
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

    /// As in a reload, a property whose value no longer converts takes its default.
    fn set_declared(
        &mut self,
        world: &mut World,
        object: Handle,
        index: usize,
        property: &DeclaredProperty,
        value: Item,
    ) {
        if scalar(value).is_some_and(|data: Data<'_>| world.set_scalar(object, index, data)) {
            return;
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
                self.note(about(class, &property.qualify(&property.name), &reason));
            }
        }
    }
}

/// The declared property that takes a saved value with this name, after its index on the object.
fn saved_declaration(
    world: &World,
    object: Handle,
    name: &str,
) -> Option<(usize, Rc<DeclaredProperty>)> {
    let found = names::declared_named(world, object, name)?;
    let property = found.property();
    (!property.is_transient && !property.is_event).then(|| (found.index(), property.clone()))
}

/// A loss of one property, on all objects of a class.
fn about(class: &str, property: &str, reason: &str) -> Loss {
    let bare = names::unqualified(property);
    Loss::new(format!("{class}.{bare}"), reason).within(property)
}
