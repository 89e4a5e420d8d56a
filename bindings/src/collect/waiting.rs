//! The anchors that count only once something else has been reached.

use overlua_reflect::__private::{Marks, Object, Tracer, WorldInternals};
use overlua_reflect::{Handle, World};
use rustc_hash::FxHashMap;

use crate::binding::Binder;
use crate::vm::AnchorIndex;
use crate::vm::heap::Start;

const SUBSCRIPTION: &str = "a listener, timer or task";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Condition {
    Owner(Handle),
    Event(usize),
}

/// An object's value and private table wait for the object. A subscription waits for its owner,
/// and for its event if only unreached objects hold that.
pub(super) struct Waiting<'a> {
    binder: &'a Binder,
    world: &'a World,
    anchors: Vec<AnchorIndex>,
    /// Each waiting anchor of a subscription, and how many conditions it still waits for.
    subscriptions: Vec<(AnchorIndex, usize)>,
    /// Positions in `subscriptions`.
    conditions: FxHashMap<Condition, Vec<usize>>,
    has_events: bool,
    /// The anchors that count by now, and have yet to be walked.
    pub(super) released: Vec<Start>,
}

/// Calls a closure with the identity of each event, and the number of its clones.
struct Events<F>(F);

impl<F: FnMut(usize, usize)> Tracer for Events<F> {
    fn handle(&mut self, _: Handle) {}

    fn event(&mut self, identity: usize, clones: usize) {
        self.0(identity, clones);
    }
}

impl<'a> Waiting<'a> {
    pub(super) fn new(binder: &'a Binder, world: &'a World, marks: &mut Marks<'_>) -> Self {
        let mut this = Self {
            binder,
            world,
            anchors: Vec::new(),
            subscriptions: Vec::new(),
            conditions: FxHashMap::default(),
            has_events: false,
            released: Vec::new(),
        };
        let subscriptions = binder.scopes().subscriptions().since(0);
        let has_listeners = subscriptions.iter().any(|waiting| waiting.event().is_some());
        // For each event, how many of its clones are not in unreached objects.
        let mut elsewhere: FxHashMap<usize, usize> = FxHashMap::default();
        for object in marks.unreached() {
            this.anchors.extend(own_anchors(binder, world, object).map(|(anchor, _)| anchor));
            if has_listeners {
                let count = |event, clones| *elsewhere.entry(event).or_insert(clones) -= 1;
                world.trace(object.handle(world.id()), &mut Events(count));
            }
        }
        for subscription in subscriptions {
            let owner = subscription.owner().filter(|owner| marks.is_unreached(*owner));
            let event = subscription.event().filter(|event| elsewhere.get(event) == Some(&0));
            this.has_events |= event.is_some();
            let conditions = [owner.map(Condition::Owner), event.map(Condition::Event)];
            for anchor in [subscription.callback(), subscription.data()].into_iter().flatten() {
                this.wait(anchor.index(), conditions);
            }
        }
        this
    }

    fn wait(&mut self, anchor: AnchorIndex, conditions: [Option<Condition>; 2]) {
        self.anchors.push(anchor);
        for condition in conditions.into_iter().flatten() {
            self.conditions.entry(condition).or_default().push(self.subscriptions.len());
        }
        match conditions.iter().flatten().count() {
            0 => self.released.push((anchor, SUBSCRIPTION)),
            count => self.subscriptions.push((anchor, count)),
        }
    }

    /// Every anchor that the walk must not take as a root.
    pub(super) fn anchors(&self) -> &[AnchorIndex] {
        &self.anchors
    }

    /// Releases what waited for this object.
    pub(super) fn reach(&mut self, object: &Object) {
        let world = self.world;
        let handle = object.handle(world.id());
        self.released.extend(own_anchors(self.binder, world, object));
        self.meet(Condition::Owner(handle));
        if self.has_events {
            world.trace(handle, &mut Events(|event, _| self.meet(Condition::Event(event))));
        }
    }

    fn meet(&mut self, condition: Condition) {
        for position in self.conditions.remove(&condition).into_iter().flatten() {
            let (anchor, unmet) = &mut self.subscriptions[position];
            *unmet -= 1;
            if *unmet == 0 {
                self.released.push((*anchor, SUBSCRIPTION));
            }
        }
    }
}

/// The anchors of an object's value and of its private table, if it has those.
fn own_anchors(binder: &Binder, world: &World, object: &Object) -> impl Iterator<Item = Start> {
    let value = binder.converter().objects().anchor_index(object);
    let data = binder.private_data().index(object.handle(world.id()));
    value.map(|anchor| (anchor, "")).into_iter().chain(data.map(|anchor| (anchor, "M.Data")))
}
