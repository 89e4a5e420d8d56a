//! Where the layers of mods lie.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use overlua_override::__private::{Attachment, Layers, SourceId, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Error, World};
use rustc_hash::FxHashMap;

use super::Mod;
use super::order::plan;
use crate::binding::Module;
use crate::scope::name_mod;

/// A module as it is attached.
#[derive(Clone)]
pub(super) struct Placement {
    pub(super) target: Target,
    pub(super) attachment: Attachment,
    pub(super) module: Rc<Module>,
}

impl Placement {
    /// Whether this is the module of a script's class, as the layer of that class.
    pub(super) fn is_class(&self) -> bool {
        self.attachment.kind == LayerKind::ClassModule
            && self.module.declaration().is_some_and(|it| it.name.is_some())
    }

    /// Whether this is one of the patches in a mod's manifest.
    pub(super) fn is_patch_of(&self, mod_: &Mod) -> bool {
        let is_it = |(class, module): &(usize, Rc<Module>)| {
            self.target == Target::Class(*class) && Rc::ptr_eq(module, &self.module)
        };
        self.attachment.kind == LayerKind::Patch && mod_.patches.borrow().iter().any(is_it)
    }

    /// Changes the attachment in place, if it is still there. No hook runs.
    pub(super) fn adjust(&self, world: &mut World, change: impl FnOnce(&mut Attachment)) {
        let source = SourceId::of(&*self.module);
        Layers::of(world).adjust(world, self.target, self.attachment.kind, source, change);
    }
}

/// The modules on classes, and with `objects` those on objects too.
pub(super) fn placements(world: &mut World, objects: bool) -> Vec<Placement> {
    let all = Layers::of(world).all_attachments(world, objects).into_iter();
    all.filter_map(|(target, attachment)| {
        Some(Placement { target, module: Module::of(&attachment.source)?, attachment })
    })
    .collect()
}

/// The manifest's patches, and whatever has one of the mod's modules in it.
pub(super) fn placements_of(world: &mut World, mod_: &Mod) -> Vec<Placement> {
    let mut all = placements(world, true);
    all.retain(|p| p.is_patch_of(mod_) || p.module.lineage().any(|module| mod_.owns(&module)));
    all
}

/// Takes a mod's layers off, with their hooks. Returns those that no hook took off first.
pub(super) fn take_layers(
    world: &mut World,
    mod_: &Mod,
    failures: &mut Vec<Error>,
) -> Vec<Placement> {
    let mut taken = Vec::new();
    // A `Deinitialize` cannot add layers of the mod's from here on, so one pass is enough.
    mod_.scope.set_leaving(true);
    let mut placements = placements_of(world, mod_);
    // A layer may use the properties of the classes below it until it has left.
    placements.sort_by_cached_key(|placed| match placed.target {
        Target::Class(class) if world.catalog().is_scripts(class) => {
            (0, Reverse(world.catalog().depth(class)), placed.is_class())
        }
        Target::Object(_) if !mod_.classes.borrow().is_empty() => (-1, Reverse(0), false),
        _ => (1, Reverse(0), false),
    });
    for placement in placements {
        let Placement { target, attachment, module } = &placement;
        let (layers, source) = (Layers::of(world), SourceId::of(&**module));
        let present = layers.attachments(world, *target).unwrap_or_default();
        if present.iter().any(|other| other.is(attachment.kind, source)) {
            let outcome = layers.detach(world, *target, attachment.kind, source);
            failures.extend(outcome.err().map(|error| name_mod(error, mod_.name())));
            taken.push(placement);
        }
    }
    loop {
        let Some(layer) = mod_.scope.pop_borrowed_layer() else { break taken };
        failures.extend(layer.restore(world).err());
    }
}

/// Puts the mods, and their patches, in the order that their manifests ask for. The patches
/// trade places only with each other. Returns whether any has moved.
pub(super) fn restack(world: &mut World, mods: &mut [Rc<Mod>]) -> bool {
    let ranking = plan(&Vec::from_iter(mods.iter().map(|mod_| &mod_.manifest)), &[]).ranking;
    let ranks: FxHashMap<&str, usize> = ranking.iter().map(String::as_str).zip(0..).collect();
    mods.sort_by_cached_key(|mod_| ranks.get(mod_.name()).copied());
    let layers = Layers::of(world);
    let mut placed = FxHashMap::default();
    for (target, attachment) in layers.all_attachments(world, false) {
        if let (Target::Class(class), LayerKind::Patch) = (target, attachment.kind) {
            placed.insert((class, SourceId::of(&*attachment.source)), attachment.sequence);
        }
    }
    let mut patches = Vec::new();
    let mut sequences = Vec::new();
    let mut priority = i32::MIN;
    for mod_ in &*mods {
        // A mod that must follow one of a higher priority has to lie above it too.
        priority = priority.max(mod_.manifest.priority);
        for (class, module) in mod_.patches.borrow().iter() {
            let patch = (*class, SourceId::of(&**module));
            if let Some(sequence) = placed.remove(&patch) {
                patches.push((patch, priority));
                sequences.push(sequence);
            }
        }
    }
    sequences.sort_unstable();
    let mut by_class = BTreeMap::<usize, FxHashMap<_, _>>::new();
    for (((class, source), priority), sequence) in patches.into_iter().zip(sequences) {
        by_class.entry(class).or_default().insert(source, (priority, sequence));
    }
    let mut has_moved = false;
    for (class, ranks) in by_class {
        has_moved |= layers.reorder(world, class, |source| ranks.get(&source).copied());
    }
    has_moved
}
