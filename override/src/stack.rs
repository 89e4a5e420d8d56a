//! The order of layers.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use overlua_reflect::__private::Handler;
use overlua_reflect::{ClassInfo, FunctionInfo};
use rustc_hash::FxHashMap;

use crate::source::{LayerSource, SourceId, chain};

/// How a layer came to apply. A greater kind lies above a lesser one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LayerKind {
    /// A module bound to a class.
    ClassModule,
    /// A module bound to one object.
    ObjectModule,
    /// A patch on a class or on one object.
    Patch,
}

/// A source as it is attached to one class or object.
#[derive(Clone)]
pub struct Attachment {
    /// The topmost of its sources.
    pub source: Rc<dyn LayerSource>,
    /// How it applies.
    pub kind: LayerKind,
    /// Among patches, the higher lies above.
    pub priority: i32,
    /// For a class patch, when it was applied. For an object patch, that of the last class patch
    /// of equal priority before it, so that objects patched at different times share a table.
    pub sequence: u64,
    /// It keeps its place but overrides nothing.
    pub suspended: bool,
}

/// Everything that tells two attachments apart.
pub(crate) type AttachmentKey = (SourceId, LayerKind, i32, u64, bool);

impl Attachment {
    /// An attachment that is not placed yet.
    pub fn new(source: Rc<dyn LayerSource>, kind: LayerKind, priority: i32) -> Self {
        let suspended = chain(source.clone()).any(|source| source.is_suspended());
        Self { source, kind, priority, sequence: 0, suspended }
    }

    pub(crate) fn key(&self) -> AttachmentKey {
        (SourceId::of(&*self.source), self.kind, self.priority, self.sequence, self.suspended)
    }

    /// Tells a patch that this attachment has begun or ended.
    #[inline]
    pub(crate) fn announce(&self, attached: bool) {
        if self.kind == LayerKind::Patch {
            self.source.on_patch(attached);
        }
    }

    /// Whether it is this source, attached in this way.
    pub fn is(&self, kind: LayerKind, source: SourceId) -> bool {
        self.kind == kind && SourceId::of(&*self.source) == source
    }

    /// `position` is its [`position`] on an object, and `None` on a class.
    pub(crate) fn place(&self, position: Option<usize>, link: usize) -> Place {
        let Self { kind, priority, sequence, .. } = *self;
        Place { kind, priority, sequence, position, link: Reverse(link) }
    }
}

/// How many patches come before an entry of a list.
pub(crate) fn position(list: &[Attachment], index: usize) -> usize {
    list[..index].iter().filter(|attachment| attachment.kind == LayerKind::Patch).count()
}

/// A height in a stack. The greater lies above.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub(crate) kind: LayerKind,
    pub(crate) priority: i32,
    sequence: u64,
    pub(crate) position: Option<usize>,
    /// How many parents down from the attached source.
    link: Reverse<usize>,
}

/// A source at its place.
#[derive(Clone)]
pub struct Placed {
    /// The source.
    pub source: Rc<dyn LayerSource>,
    /// Its height.
    pub place: Place,
    /// The attached source that brought it: itself, or one that it is a parent of.
    pub(crate) via: SourceId,
    /// The class that it is attached to, or `None` for an object.
    pub(crate) class: Option<usize>,
    /// Whether it is attached to the stack's own class, which functions without a receiver need.
    direct: bool,
}

/// One source's definition of one function.
#[derive(Clone)]
pub struct Link {
    /// Who defines it.
    pub placed: Placed,
    /// What runs.
    pub handler: Rc<dyn Handler>,
}

/// The layers of one table. Every list runs from the top down.
#[derive(Default)]
pub struct Stack {
    active: Vec<Placed>,
    attached: Vec<Rc<dyn LayerSource>>,
    /// By slot.
    links: Vec<Vec<Link>>,
}

/// An attachment, the class it is on, and its [`position`] in that class's or object's list.
pub(crate) type Applied = (Attachment, Option<usize>, usize);

/// Orders the sources of `applied`. A source that would appear twice keeps its lowest place,
/// and those in `excluded` are left out.
pub(crate) fn arrange(
    class: &ClassInfo,
    applied: &[Applied],
    excluded: &[Rc<dyn LayerSource>],
    suspended_too: bool,
) -> Vec<Placed> {
    let mut all = Vec::with_capacity(applied.len());
    for (attachment, on, index) in applied.iter().filter(|(a, ..)| suspended_too || !a.suspended) {
        all.extend(chain(attachment.source.clone()).enumerate().map(|(link, source)| Placed {
            source,
            place: attachment.place(on.is_none().then_some(*index), link),
            via: SourceId::of(&*attachment.source),
            class: *on,
            direct: *on == Some(class.index()),
        }));
    }
    all.retain(|placed| !excluded.iter().any(|source| Rc::ptr_eq(source, &placed.source)));
    all.sort_by_key(|placed| placed.place);
    let mut kept: Vec<Placed> = Vec::with_capacity(all.len());
    let mut indices =
        FxHashMap::<_, usize>::with_capacity_and_hasher(all.len(), Default::default());
    for placed in all {
        match indices.entry(SourceId::of(&*placed.source)) {
            Entry::Occupied(lower) => kept[*lower.get()].direct |= placed.direct,
            Entry::Vacant(entry) => {
                entry.insert(kept.len());
                kept.push(placed);
            }
        }
    }
    kept.reverse();
    kept
}

impl Stack {
    pub(crate) fn new(
        class: &ClassInfo,
        applied: &[Applied],
        excluded: &[Rc<dyn LayerSource>],
    ) -> Self {
        let active = arrange(class, applied, excluded, false);
        let links_of = |function: &FunctionInfo| -> Vec<Link> {
            let declares = function.declaring_index() == class.index();
            let applies = |placed: &&Placed| function.has_receiver() || declares && placed.direct;
            let link = |placed: &Placed| {
                Some(Link {
                    handler: placed.source.clone().handler(function)?,
                    placed: placed.clone(),
                })
            };
            active.iter().filter(applies).filter_map(link).collect()
        };
        let sources = |all: &[Placed]| all.iter().map(|placed| placed.source.clone()).collect();
        let attached = if applied.iter().any(|(attachment, ..)| attachment.suspended) {
            sources(&arrange(class, applied, excluded, true))
        } else {
            sources(&active)
        };
        let slots = (0..class.slot_count()).map(|slot| class.function_in_slot(slot));
        Self {
            links: slots.map(|function| function.map(links_of).unwrap_or_default()).collect(),
            attached,
            active,
        }
    }

    /// The sources in force.
    pub fn active(&self) -> &[Placed] {
        &self.active
    }

    /// The sources in force, and the suspended ones.
    pub fn attached(&self) -> &[Rc<dyn LayerSource>] {
        &self.attached
    }

    /// The definitions of the function in a slot.
    #[inline]
    pub fn links(&self, slot: usize) -> &[Link] {
        self.links.get(slot).map_or(&[], Vec::as_slice)
    }

    /// Where a source in force lies.
    pub fn place_of(&self, source: SourceId) -> Option<Place> {
        let placed = self.active.iter().find(|placed| SourceId::of(&*placed.source) == source)?;
        Some(placed.place)
    }

    /// The next definition below `place`. `None` means the native body.
    pub fn below(&self, slot: usize, place: Place) -> Option<&Link> {
        self.links(slot).iter().find(|link| link.placed.place < place)
    }
}
