//! Writing which layers each object has.

use std::rc::Rc;

use overlua_override::__private::{Group, LayerSource, Layers, SourceId, chain};
use overlua_override::LayerKind;
use overlua_reflect::__private::{Object, Table, WorldInternals};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::kept::Keeper;
use super::objects::Writer;
use crate::binding::Module;
use crate::save::Loss;
use crate::save::format::{Item, word};
use crate::save::layout::{Layout, OwnLayer, class_patches};
use crate::scope::Scope;

/// The layers that mods have made of other scopes' modules on one object, each with its mod.
type Borrowed = Vec<(SourceId, Rc<str>)>;

/// What the objects with the same layers have in their records: a layout, and each layer that is lost.
type Written = Rc<(Item, Vec<Item>)>;

pub(super) struct Layouts {
    layers: Option<Rc<Layers>>,
    /// By the id of the object.
    borrowed: FxHashMap<u64, Borrowed>,
    /// By the address of a dispatch table, and the index of the layout that the object was loaded with.
    by_table: FxHashMap<(usize, Option<u32>, Borrowed), Written>,
    /// Two tables may differ only in the history of their layers, which must not show in a save.
    by_contents: FxHashMap<Layout, Item>,
}

impl Layouts {
    pub(super) fn new(world: &World, mods: impl IntoIterator<Item = Rc<Scope>>) -> Self {
        let mut borrowed = FxHashMap::<u64, Borrowed>::default();
        for scope in mods {
            for layer in scope.borrowed_layers() {
                if let Some(((object, source), name)) =
                    Layers::object_of(world, &layer).zip(scope.name())
                {
                    borrowed
                        .entry(object.id())
                        .or_default()
                        .push((SourceId::of(&*source), name.clone()));
                }
            }
        }
        let layers = world.hooks();
        Self { layers, borrowed, by_table: FxHashMap::default(), by_contents: FxHashMap::default() }
    }

    /// Adds to the record of an object. `earlier` is the record that it was loaded from.
    pub(super) fn write(
        &mut self,
        writer: &mut Writer<'_>,
        object: &Object,
        earlier: Option<(&Keeper<'_>, Item)>,
    ) -> Result<()> {
        let table = object.table();
        let earlier = earlier
            .map(|(keeper, record)| (keeper, keeper.kept.document.get(record, word::LAYERS)));
        let index = if let Some((_, Item::Shared(index))) = earlier { Some(index) } else { None };
        let borrowed = self.borrowed.remove(&object.id()).unwrap_or_default();
        let key = (Rc::as_ptr(&table).addr(), index, borrowed);
        let written = match self.by_table.get(&key) {
            Some(written) => written,
            None => {
                let (mut layout, lost) = self.describe(writer, &table, &key.2);
                if let Some((keeper, item)) = earlier {
                    let earlier = Layout::read(&keeper.kept.document, item)?;
                    layout.add_kept(
                        earlier,
                        |name| keeper.has_layer(name),
                        |name| keeper.has(name),
                    );
                }
                let item = self
                    .by_contents
                    .entry(layout)
                    .or_insert_with_key(|it| it.write(&mut writer.document));
                self.by_table.entry(key).or_insert(Rc::new((*item, lost)))
            }
        };
        writer.document.field(word::LAYERS, written.0);
        written.1.iter().for_each(|lost| writer.document.field(word::LAYERS, *lost));
        Ok(())
    }

    fn describe(
        &self,
        writer: &mut Writer<'_>,
        table: &Table,
        borrowed: &Borrowed,
    ) -> (Layout, Vec<Item>) {
        let mut layout = Layout::default();
        let mut lost = Vec::new();
        let catalog = writer.world.catalog();
        let classes = catalog.lineage(table.class_id()).filter(|class| catalog.is_scripts(*class));
        layout.classes = classes.map(|class| catalog.name(class).into()).collect();
        let Some((group, layers)) = Group::existing(table).zip(self.layers.as_ref()) else {
            return (layout, lost);
        };
        let patches = class_patches(writer.world, layers, table.class_id());
        for attachment in group.own() {
            let source = &attachment.source;
            if Module::of(source).is_none_or(|module| module.is_live_text()) {
                let reason = format!(
                    "has `{}`, which cannot be saved, as it is from no file",
                    source.name()
                );
                lost.push(writer.lose(Loss::new("", reason)));
                continue;
            }
            let is_patch = attachment.kind == LayerKind::Patch;
            let peers = patches.iter().filter(|it| is_patch && it.priority == attachment.priority);
            let below = peers.filter(|it| it.sequence <= attachment.sequence);
            let by = borrowed.iter().find(|(other, _)| *other == SourceId::of(&**source));
            layout.own.push(OwnLayer {
                module: source.name().into(),
                is_patch,
                priority: attachment.priority,
                // A suspension for failures ends with the process, so what follows from it does too.
                is_suspended: attachment.suspended
                    && !chain(source.clone()).any(|it| it.is_suspended()),
                above: below.map(|patch| patch.source.name().into()).collect(),
                by: by.map(|(_, name)| name.to_string()),
            });
        }
        let name = |source: &Rc<dyn LayerSource>| Some(Module::of(source)?.name().to_owned());
        layout.entered = group.stack().attached().iter().filter_map(name).collect();
        layout.excluded =
            group.excluded().iter().filter(|it| !it.is_suspended()).filter_map(name).collect();
        (layout, lost)
    }
}
