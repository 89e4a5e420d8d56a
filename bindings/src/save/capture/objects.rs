//! The part of a save that every world has: its objects, with their Rust values.

use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use overlua_reflect::__private::{
    Data, DeclaredProperty, ErrorExt, Object, WorldInternals, WorldSaving,
};
use overlua_reflect::{ClassInfo, Handle, Lifetime, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::save::format::{Document, Host, Item, Name, Start, renumber, word};
use crate::save::{Loss, Runtime, Save, invalid, names};

/// How a load finds an event again.
enum EventHolder {
    /// A saved member of an object, by its name.
    Object(Handle, Name),
    Global(String),
    /// Only transient objects or properties have it.
    LeftOut,
}

/// Where the parts of an object's record have begun.
pub(super) struct Record {
    whole: Start,
    properties: Start,
    declared: Start,
}

/// A document that is being written.
pub(super) struct Writer<'a> {
    pub(super) world: &'a World,
    pub(super) document: Document,
    /// The values that are [`Item::Lost`], whose paths are not known yet.
    lost: Vec<Loss>,
    /// The losses that are no values.
    pub(super) losses: Vec<Loss>,
    /// Whether the Rust value that is being written has had a `Some` that loads as `None`.
    pub(super) has_some_nil: bool,
    left_out: FxHashSet<u64>,
    dead: FxHashMap<u64, Item>,
    /// By the address of its channel, where each event is, and its shared value once it has one.
    events: FxHashMap<usize, (EventHolder, Option<Item>)>,
    /// By registry index, the name of each class and then those of its saved members.
    class_names: Vec<Option<Rc<[Name]>>>,
    /// By the index of a Rust class and the address of a declaration.
    declared_names: FxHashMap<(usize, usize), Name>,
}

/// The address of an event's or a delegate's channel.
pub(super) fn event_address(data: Data<'_>) -> Option<usize> {
    let Data::Foreign(remote) = data else { return None };
    remote.source.identity(remote.index)
}

impl<'a> Writer<'a> {
    pub(super) fn new(world: &'a World, runtime: Option<Runtime<'_>>) -> Result<Self> {
        if world.reserved_limit().is_some() {
            return Err(invalid("this world is from `Save::world`, and has not been loaded yet"));
        }
        let mut writer = Self {
            world,
            document: Document::new(),
            lost: Vec::new(),
            losses: Vec::new(),
            has_some_nil: false,
            left_out: names::left_out(world, runtime),
            dead: FxHashMap::default(),
            declared_names: FxHashMap::default(),
            events: FxHashMap::default(),
            class_names: vec![None; world.registry().classes().len()],
        };
        for (name, channel) in runtime.iter().flat_map(|it| it.events.global_events()) {
            writer.note_event(Some(Rc::as_ptr(&channel).addr()), EventHolder::Global(name));
        }
        writer.find_events()?;
        Ok(writer)
    }

    fn find_events(&mut self) -> Result<()> {
        let world = self.world;
        let events_of = |class: &ClassInfo| {
            let saved = class.saved().iter().enumerate();
            let saved = saved.filter(|(_, member)| member.value_type().has_listeners());
            let transient = class.properties().enumerate();
            let transient =
                transient.filter(|(_, it)| it.is_transient() && it.value_type().has_listeners());
            (Vec::from_iter(saved.map(|(at, _)| at)), Vec::from_iter(transient.map(|(at, _)| at)))
        };
        let by_class: Vec<_> = world.registry().classes().map(events_of).collect();
        if world.default_values_made() == 0
            && by_class.iter().all(|(saved, transient)| saved.is_empty() && transient.is_empty())
        {
            return Ok(());
        }
        for object in world.live_objects() {
            let handle = object.handle(world.id());
            let (saved, transient) = &by_class[object.class().index()];
            for &index in saved {
                let holder = match self.is_left_out(handle) {
                    true => EventHolder::LeftOut,
                    false => EventHolder::Object(handle, self.names_of(object)[index + 1]),
                };
                self.note_event(event_address(world.saved_value(handle, index)?.as_data()), holder);
            }
            for &index in transient {
                let event = event_address(world.property(handle, index)?.as_data());
                self.note_event(event, EventHolder::LeftOut);
            }
            for value in world.declared_values(handle).iter().filter(|it| it.property().is_event) {
                let holder = match self.is_left_out(handle) || value.property().is_transient {
                    true => EventHolder::LeftOut,
                    false => EventHolder::Object(
                        handle,
                        self.declared_name(object.class(), value.property()),
                    ),
                };
                self.note_event(event_address(value.value().as_data()), holder);
            }
        }
        Ok(())
    }

    /// The first holder that a load makes again counts.
    fn note_event(&mut self, address: Option<usize>, holder: EventHolder) {
        match address.map(|address| self.events.entry(address)) {
            Some(Entry::Vacant(entry)) => _ = entry.insert((holder, None)),
            Some(Entry::Occupied(mut entry)) if matches!(entry.get().0, EventHolder::LeftOut) => {
                entry.get_mut().0 = holder;
            }
            _ => {}
        }
    }

    /// A reference to the event with this address: nil for one that is left out on request, and
    /// `None` for one that no load could find.
    pub(super) fn event(&mut self, address: usize) -> Option<Item> {
        let (holder, item) = self.events.get_mut(&address)?;
        let document = &mut self.document;
        let write = || {
            let start = document.begin_kind(word::EVENT);
            match holder {
                EventHolder::Object(object, name) => {
                    document.field(word::OBJECT, Item::Object(object.id()));
                    document.field(word::PROPERTY, Item::Text(*name));
                }
                EventHolder::Global(name) => document.text_field(word::GLOBAL, &**name),
                EventHolder::LeftOut => {
                    document.abandon(start);
                    return Item::Nil;
                }
            }
            document.end_shared(start)
        };
        Some(*item.get_or_insert_with(write))
    }

    #[inline]
    pub(super) fn is_left_out(&self, object: Handle) -> bool {
        !self.left_out.is_empty() && self.left_out.contains(&object.id())
    }

    /// A reference to an object. One that is left out counts as dead.
    #[inline]
    pub(super) fn object(&mut self, object: Handle) -> Result<Item> {
        if self.world.is_alive(object) && !self.is_left_out(object) {
            return Ok(Item::Object(object.id()));
        }
        let class = self.world.class_of(object)?.name();
        let document = &mut self.document;
        Ok(*self.dead.entry(object.id()).or_insert_with(|| {
            let class = document.text(class);
            document.dead_object(object.id(), class)
        }))
    }

    /// Stands for a value that cannot be saved. The loss gets its path from where that is put.
    pub(super) fn lose(&mut self, loss: Loss) -> Item {
        self.lost.push(loss);
        Item::Lost(self.lost.len() as u32 - 1)
    }

    /// Like [`lose`](Self::lose), for a value that is `what` and has no file.
    pub(super) fn lose_as(&mut self, what: &str) -> Item {
        self.lose(Loss::new("", format!("is {what}, which cannot be saved")))
    }

    fn names_of(&mut self, object: &Object) -> Rc<[Name]> {
        let class = object.class();
        let names = [class.name()].into_iter().chain(class.saved().iter().map(|it| it.name()));
        let intern = || names.map(|name| self.document.name(name)).collect();
        self.class_names[class.index()].get_or_insert_with(intern).clone()
    }

    pub(super) fn declared_name(
        &mut self,
        class: &ClassInfo,
        property: &Rc<DeclaredProperty>,
    ) -> Name {
        let intern = || self.document.name(names::declared_key(class, property));
        let key = (class.index(), Rc::as_ptr(property).addr());
        *self.declared_names.entry(key).or_insert_with(intern)
    }

    pub(super) fn begin_root(&mut self) -> Start {
        let root = self.document.begin();
        self.document.field(word::LAST_ID, Item::Int(self.world.last_id().cast_signed()));
        self.document.field(word::SURVIVORS, Item::count(self.world.survivors()));
        root
    }

    /// Writes an object's id, and begins its record and its properties, unless it is left out.
    pub(super) fn begin_object(&mut self, object: &Object) -> Result<Option<Record>> {
        let world = self.world;
        let handle = object.handle(world.id());
        if self.is_left_out(handle) {
            return Ok(None);
        }
        let refuse = |reason: &str| {
            invalid(format!("{} could not be loaded again, as {reason}", world.label(handle)))
        };
        if !object.class().can_be_built() {
            return Err(refuse(
                "its class has no `Default`; add one, or mark the class or the spawn `transient`",
            ));
        }
        // A `Boxed` is built from its value, so that cannot be lost.
        let needs_values = !object.class().has_default();
        let lacks_value = || refuse("its value cannot be saved; mark the spawn `transient`");
        if object.is_dying() {
            return Err(invalid(format!(
                "cannot save while {} is being destroyed",
                world.label(handle)
            )));
        }
        let names = self.names_of(object);
        self.document.push(Item::Int(object.id().cast_signed()));
        let record = self.document.begin();
        self.document.field(word::CLASS, Item::Text(names[0]));
        if object.lifetime() != Lifetime::Owned {
            self.document.text_field(word::LIFETIME, object.lifetime().as_str());
        }
        self.document.text_field(word::TAG, world.tag(handle));
        let children = self.objects(world.children(handle)?);
        self.document.field(word::CHILDREN, children);
        let path = |name: &str| format!("objects[{}].properties.{name}", object.id());
        let start = self.document.begin();
        for (index, (member, name)) in object.class().saved().iter().zip(&names[1..]).enumerate() {
            let value = world.saved_value(handle, index)?;
            let event = member.value_type().has_listeners().then(|| event_address(value.as_data()));
            let value = match event.flatten() {
                Some(_) if needs_values => return Err(lacks_value()),
                Some(address) => match self.events.get(&address) {
                    Some((EventHolder::Object(first, held), _))
                        if (*first, held) == (handle, name) =>
                    {
                        continue;
                    }
                    _ => self.event(address).unwrap_or(Item::Nil),
                },
                None => self.rust_value(value, || path(member.name())).map_err(|error| {
                    error.within(format_args!("{}.{}", world.label(handle), member.name()))
                })?,
            };
            if needs_values && matches!(value, Item::Lost(_)) {
                return Err(lacks_value());
            }
            self.document.push(Item::Text(*name));
            self.document.push(value);
        }
        let declared = self.document.begin();
        for value in world.declared_values(handle) {
            let property = value.property();
            if !property.is_event && !property.is_transient {
                let item =
                    self.rust_value(value.value(), || path(&property.name)).map_err(|error| {
                        error.within(format_args!("{}.{}", world.label(handle), property.name))
                    })?;
                let name = self.declared_name(object.class(), property);
                self.document.push(Item::Text(name));
                self.document.push(item);
            }
        }
        Ok(Some(Record { whole: record, properties: start, declared }))
    }

    pub(super) fn end_properties(&mut self, record: &Record) {
        // The order in which scripts have declared them is no part of the state.
        self.document.sort(record.declared);
        let properties = self.document.end_some(record.properties, Document::end_map);
        self.document.field(word::PROPERTIES, properties);
    }

    pub(super) fn end_object(&mut self, record: Record) {
        let record = self.document.end_map(record.whole);
        self.document.push(record);
    }

    /// A list of those among live objects that are saved, or nil for none.
    fn objects(&mut self, objects: Vec<Handle>) -> Item {
        let start = self.document.begin();
        for object in objects {
            if !self.is_left_out(object) {
                self.document.push(Item::Object(object.id()));
            }
        }
        self.document.end_some(start, Document::end_list)
    }

    pub(super) fn end_objects(&mut self, start: Start) {
        let objects = self.document.end_plain_map(start);
        self.document.field(word::OBJECTS, objects);
        let queued = self.objects(self.world.queued());
        self.document.field(word::QUEUED, queued);
    }

    pub(super) fn finish(mut self, root: Start) -> Save {
        let catalog = self.world.catalog();
        let start = self.document.begin();
        for class in catalog.script_classes() {
            let name = self.document.name(catalog.name(class));
            self.document.text_field(name, catalog.native(class).name());
        }
        let classes = self.document.end_some(start, Document::end_sorted);
        self.document.field(word::SCRIPT_CLASSES, classes);
        self.document.root = self.document.end_map(root);
        let found = renumber(&mut self.document, !self.lost.is_empty());
        let values = found.into_iter().map(|found| {
            let loss = Loss { path: found.path, ..self.lost[found.loss as usize].clone() };
            match found.module {
                Some(module) if loss.scope.is_none() => loss.within(&module),
                _ => loss,
            }
        });
        let losses = values.chain(self.losses).collect();
        Save { document: Arc::new(self.document), host: Host::new(), losses }
    }
}
