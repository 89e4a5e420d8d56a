//! Script functions that wait to be called: listeners, timers and tasks. They all end alike.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use mlua::Function;
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};

use super::{Anchor, Runtime};
use crate::modules::Scope;

/// What was running when a subscription was made, so that its failure can take it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    #[default]
    Other,
    /// The file of the module with this id.
    File(u64),
    /// The `Initialize` of the module with this id, on an object.
    Initialize(u64, Handle),
}

type OnEnd = Box<dyn FnOnce(&Runtime, Anchor)>;

/// One waiting function. It ends with its owner, when the module that it is written in leaves
/// that owner or is unloaded, and when what made it fails.
pub(crate) struct Subscription {
    /// From [`Runtime::next_number`].
    pub(crate) id: u64,
    pub(crate) owner: Option<Handle>,
    /// The id of the module that the function is written in.
    pub(crate) module: Option<u64>,
    pub(crate) origin: Origin,
    /// The scope of the code that made it.
    pub(crate) maker: Weak<Scope>,
    /// The function, or a task's coroutine, or `None` once it has ended.
    pub(crate) callback: RefCell<Option<Anchor>>,
    /// For a listener, its event as `Tracer::event` names it. Its function keeps no object alive
    /// unless that event is reached too.
    pub(crate) event: Cell<Option<usize>>,
    on_end: Cell<Option<OnEnd>>,
}

impl Subscription {
    pub(crate) fn is_live(&self) -> bool {
        self.callback.borrow().is_some()
    }

    /// Visits everything that is anchored for it. A collection takes any other anchor for a root.
    pub(crate) fn each_anchor(&self, visit: impl FnMut(&Anchor)) {
        self.callback.borrow().iter().for_each(visit);
    }

    /// Sets what takes it out of its event or queue. That must not run a script.
    pub(crate) fn on_end(&self, action: impl FnOnce(&Runtime) + 'static) {
        self.on_end_with_callback(|runtime, _| action(runtime));
    }

    /// Like [`on_end`](Self::on_end), and hands over what `callback` held.
    pub(crate) fn on_end_with_callback(&self, action: impl FnOnce(&Runtime, Anchor) + 'static) {
        self.on_end.set(Some(Box::new(action)));
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    live: RefCell<BTreeMap<u64, Rc<Subscription>>>,
    /// Pairs of an owner's id and a subscription's.
    owned: RefCell<BTreeSet<(u64, u64)>>,
    origin: Cell<Origin>,
}

struct Within<'a>(&'a Cell<Origin>, Origin);

impl Drop for Within<'_> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

impl Subscriptions {
    /// Gives `origin` to the subscriptions that `body` makes.
    pub(crate) fn within<R>(&self, origin: Origin, body: impl FnOnce() -> R) -> R {
        let _outer = Within(&self.origin, self.origin.replace(origin));
        body()
    }

    /// The live ones whose id is at least `first`, oldest first.
    pub(crate) fn since(&self, first: u64) -> Vec<Rc<Subscription>> {
        self.live.borrow().range(first..).map(|(_, found)| found.clone()).collect()
    }

    /// The live ones of an owner, oldest first.
    pub(crate) fn of_owner(&self, owner: Handle) -> Vec<Rc<Subscription>> {
        let (live, owned) = (self.live.borrow(), self.owned.borrow());
        let ids = owned.range((owner.id(), 0)..=(owner.id(), u64::MAX));
        ids.filter_map(|(_, id)| live.get(id).cloned()).collect()
    }
}

impl Runtime {
    /// Records a waiting function. The owner must be alive.
    pub(crate) fn subscribe(
        &self,
        world: &World,
        owner: Option<Handle>,
        function: &Function,
    ) -> Result<Rc<Subscription>> {
        owner.map(|owner| world.object(owner)).transpose()?;
        let module =
            function.info().source.and_then(|chunk| self.modules.by_chunk(chunk.as_bytes()));
        let maker = self.calling_scope();
        maker.check_loaded()?;
        let subscription = Rc::new(Subscription {
            id: self.next_number(),
            owner,
            module: module.map(|module| module.id),
            origin: self.subscriptions.origin.get(),
            maker: Rc::downgrade(&maker),
            callback: RefCell::new(Some(self.anchor(function)?)),
            event: Cell::new(None),
            on_end: Cell::new(None),
        });
        self.subscriptions.owned.borrow_mut().extend(owner.map(|o| (o.id(), subscription.id)));
        self.subscriptions.live.borrow_mut().insert(subscription.id, subscription.clone());
        Ok(subscription)
    }

    /// Ends a subscription, unless it has ended.
    pub(crate) fn end_subscription(&self, subscription: &Subscription) {
        let _removed = self.subscriptions.live.borrow_mut().remove(&subscription.id);
        if let Some(owner) = subscription.owner {
            self.subscriptions.owned.borrow_mut().remove(&(owner.id(), subscription.id));
        }
        if let (Some(callback), Some(action)) =
            (subscription.callback.take(), subscription.on_end.take())
        {
            action(self, callback);
        }
    }

    pub(crate) fn end_subscriptions(&self, wanted: impl Fn(&Subscription) -> bool) {
        self.end_subscriptions_since(0, wanted);
    }

    pub(crate) fn end_subscriptions_since(
        &self,
        first: u64,
        wanted: impl Fn(&Subscription) -> bool,
    ) {
        for found in self.subscriptions.since(first).iter().filter(|found| wanted(found)) {
            self.end_subscription(found);
        }
    }

    pub(crate) fn end_subscriptions_of(
        &self,
        owner: Handle,
        wanted: impl Fn(&Subscription) -> bool,
    ) {
        if self.subscriptions.owned.borrow().is_empty() {
            return;
        }
        for found in self.subscriptions.of_owner(owner).iter().filter(|found| wanted(found)) {
            self.end_subscription(found);
        }
    }
}
