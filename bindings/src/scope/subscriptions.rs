//! Script functions that wait to be called: listeners, timers and tasks. They all end alike.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use mlua::Function;
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};

use super::answerer::Answerer;
use super::{Account, Callback, Detail, Holder, Holding, Method, MethodLookup, Scope, Scopes};
use crate::vm::{Anchor, Part, Restore};

/// What was running when a subscription was made, so that its failure can take it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    #[default]
    Other,
    /// The file of the script with this id.
    File(u64),
    /// The `Initialize` or `OnReload` of the script with this id, on an object.
    Hook(u64, Handle),
}

/// Picks subscriptions by what has started them. A number is a script's id.
#[derive(Clone, Copy)]
pub(crate) enum Started {
    /// By a script's file.
    ByFile(u64),
    /// By a script's file, or by anyone with one of its functions.
    WithScript(u64),
    /// By a script's hooks on any object.
    ByHooksOf(u64),
    /// By any script's hooks on an object.
    ByHooksOn(Handle),
    /// By one script's hooks on an object.
    ByHook(u64, Handle),
}

type OnEnd = Box<dyn FnOnce(Anchor)>;

/// One waiting function. It ends with its owner, when the module that it is written in leaves
/// that owner or is unloaded, and when what made it fails. A [`Method`] may outlast its module.
pub(crate) struct Subscription {
    id: u64,
    owner: Option<Handle>,
    script: Cell<Option<u64>>,
    method: RefCell<Option<Method>>,
    origin: Origin,
    /// The scope of the code that made it.
    maker: Weak<Scope>,
    answerer: RefCell<Answerer>,
    callback: RefCell<Option<Anchor>>,
    /// The `data` of a timer.
    data: RefCell<Option<Anchor>>,
    #[cfg(feature = "save")]
    is_mod_hook: Cell<bool>,
    event: Cell<Option<usize>>,
    on_end: Cell<Option<OnEnd>>,
    on_replace: OnceCell<Box<dyn Fn()>>,
}

impl Subscription {
    /// From `Vm::next_number`, so a later subscription has a greater one.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub(crate) fn owner(&self) -> Option<Handle> {
        self.owner
    }

    /// The id of the script that its function is written in.
    pub(crate) fn script(&self) -> Option<u64> {
        self.script.get()
    }

    pub(crate) fn set_script(&self, script: Option<u64>) {
        self.script.set(script);
    }

    /// The method of its owner that it has been given, if it has.
    pub(crate) fn method(&self) -> Option<Method> {
        self.method.borrow().clone()
    }

    pub(crate) fn set_method(&self, method: Method) {
        self.method.replace(Some(method));
    }

    /// Gives it another function, which may be written in another script. Returns the old callback,
    /// unless it has ended.
    pub(crate) fn move_to(&self, scopes: &Scopes, function: &Function) -> Result<Option<Anchor>> {
        let old = self.replace_callback(scopes.vm.anchor(function)?);
        let script = scopes.scripts.of_function(function);
        if let Some(maker) = self.maker.upgrade() {
            let before = || self.answerer.borrow().module.clone();
            let answerer = Answerer::new(scopes, &maker, script.as_ref(), before);
            self.answerer.replace(answerer);
        }
        self.script.set(script.map(|script| script.id()));
        Ok(old)
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    /// The account that its time and memory count for: that of the mod that its function is
    /// written in, or else its maker's.
    pub(crate) fn payer(&self) -> Option<Rc<Account>> {
        self.answerer.borrow().payer.clone()
    }

    /// Who answers for its function now. A reload or a change of layers may give it another.
    pub(crate) fn answerer(&self) -> Answerer {
        self.answerer.borrow().clone()
    }

    pub(crate) fn set_answerer(&self, answerer: Answerer) {
        self.answerer.replace(answerer);
    }

    /// The mod that its function's failures count against.
    pub(crate) fn author_mod(&self) -> Option<Rc<str>> {
        self.answerer.borrow().author().owner.map(Into::into)
    }

    #[inline]
    pub(crate) fn is_suspended(&self) -> bool {
        self.answerer.borrow().module.as_ref().is_some_and(|module| module.is_suspended())
    }

    pub(crate) fn is_made_by(&self, scope: &Scope) -> bool {
        std::ptr::eq(self.maker.as_ptr(), scope)
    }

    pub(crate) fn was(&self, started: Started) -> bool {
        match (started, self.origin) {
            (Started::ByFile(id), origin) => origin == Origin::File(id),
            (Started::WithScript(id), origin) => {
                origin == Origin::File(id) || self.script() == Some(id)
            }
            (Started::ByHooksOf(id), Origin::Hook(script, _)) => id == script,
            (Started::ByHooksOn(on), Origin::Hook(_, object)) => on == object,
            (Started::ByHook(id, on), origin) => origin == Origin::Hook(id, on),
            _ => false,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.callback.borrow().is_some()
    }

    /// The function, or a task's coroutine, or `None` once it has ended.
    #[inline]
    pub(crate) fn callback(&self) -> Option<Ref<'_, Anchor>> {
        Ref::filter_map(self.callback.borrow(), Option::as_ref).ok()
    }

    /// The value that its function gets besides, until it has ended.
    #[inline]
    pub(crate) fn data(&self) -> Option<Ref<'_, Anchor>> {
        Ref::filter_map(self.data.borrow(), Option::as_ref).ok()
    }

    pub(crate) fn set_data(&self, data: Option<Anchor>) {
        self.data.replace(data);
    }

    /// Gives it another callback and returns the old one, unless it has ended.
    pub(crate) fn replace_callback(&self, callback: Anchor) -> Option<Anchor> {
        let old = std::mem::replace(self.callback.borrow_mut().as_mut()?, callback);
        if let Some(action) = self.on_replace.get() {
            action();
        }
        Some(old)
    }

    /// Sets what runs each time that the callback has been replaced. That must not run a script.
    pub(crate) fn on_replace(&self, action: impl Fn() + 'static) {
        _ = self.on_replace.set(Box::new(action));
    }

    /// For a listener, its event as `Tracer::event` names it. Its function keeps no object alive
    /// unless that event is reached too.
    pub(crate) fn event(&self) -> Option<usize> {
        self.event.get()
    }

    pub(crate) fn set_event(&self, event: usize) {
        self.event.set(Some(event));
    }

    /// Sets what takes it out of its event or queue. That gets the callback, and must not run a
    /// script.
    pub(crate) fn on_end(&self, action: impl FnOnce(Anchor) + 'static) {
        self.on_end.set(Some(Box::new(action)));
    }
}

#[cfg(feature = "save")]
impl Subscription {
    /// Whether it was given to `Mod.OnStart` or one of its kin, and so is no part of a game's state.
    pub(crate) fn is_mod_hook(&self) -> bool {
        self.is_mod_hook.get()
    }

    pub(crate) fn mark_as_mod_hook(&self) {
        self.is_mod_hook.set(true);
    }

    /// The scope of the code that made it.
    pub(crate) fn maker(&self) -> Option<Rc<Scope>> {
        self.maker.upgrade()
    }
}

/// About how much of Rust's memory a subscription takes, with its listener, timer or task.
const SUBSCRIPTION_BYTES: usize = 512;

impl Holder for Subscription {
    fn size(&self, _: &World, _: Detail) -> Option<usize> {
        self.is_live().then_some(SUBSCRIPTION_BYTES)
    }
}

/// The live subscriptions of one world.
#[derive(Default)]
pub(crate) struct Subscriptions {
    live: RefCell<BTreeMap<u64, Rc<Subscription>>>,
    /// Pairs of an owner's id and a subscription's.
    owned: RefCell<BTreeSet<(u64, u64)>>,
    /// Those whose method's layer is leaving, by the same pairs, with the id of that layer.
    unsettled: RefCell<BTreeMap<(u64, u64), u64>>,
    origin: Cell<Origin>,
    methods: OnceCell<Weak<dyn MethodLookup>>,
}

impl Subscriptions {
    pub(crate) fn set_method_lookup(&self, methods: Weak<dyn MethodLookup>) {
        _ = self.methods.set(methods);
    }

    /// The look-up, and the owner that it is for, if that is alive.
    fn lookup(
        &self,
        world: &World,
        owner: Option<Handle>,
    ) -> Option<(Rc<dyn MethodLookup>, Handle)> {
        let owner = owner.filter(|owner| world.is_alive(*owner))?;
        Some((self.methods.get()?.upgrade()?, owner))
    }

    /// What a new listener or timer keeps for the function that it is given.
    pub(crate) fn callback(
        &self,
        world: &World,
        owner: Option<Handle>,
        function: Function,
    ) -> Result<Callback> {
        match self.lookup(world, owner) {
            Some((methods, owner)) => methods.callback(world, owner, function),
            None => Ok(Callback::plain(function)),
        }
    }

    /// Like [`callback`](Self::callback), and it knows versions that the owner no longer has.
    pub(crate) fn any_version(
        &self,
        world: &mut World,
        owner: Option<Handle>,
        function: Function,
    ) -> Result<Callback> {
        match self.lookup(world, owner) {
            Some((methods, owner)) => methods.any_version(world, owner, function),
            None => Ok(Callback::plain(function)),
        }
    }

    /// The file and line of the function that an owner has for a method now, if a script has it.
    pub(crate) fn method_place(
        &self,
        world: &World,
        owner: Option<Handle>,
        name: &str,
    ) -> Option<String> {
        let (methods, owner) = self.lookup(world, owner)?;
        methods.place(world, owner, name)
    }

    /// Like [`add`](Self::add), for a listener or a timer.
    pub(crate) fn add_callback(
        &self,
        scopes: &Scopes,
        world: &World,
        owner: Option<Handle>,
        callback: &Callback,
    ) -> Result<Rc<Subscription>> {
        let subscription = self.add(scopes, world, owner, &callback.function)?;
        if let Some(method) = &callback.method {
            // The function that calls the top layer stands for the adder's own override.
            if method.is_reflected && method.is_adders_own() {
                subscription.set_script(method.layer);
            }
            subscription.set_method(method.clone());
        }
        Ok(subscription)
    }

    /// Records a waiting function for the calling script. The owner must be alive.
    pub(crate) fn add(
        &self,
        scopes: &Scopes,
        world: &World,
        owner: Option<Handle>,
        function: &Function,
    ) -> Result<Rc<Subscription>> {
        owner.map(|owner| world.object(owner)).transpose()?;
        let maker = scopes.calling();
        maker.check_loaded()?;
        let keeper = scopes.accounts.native().payer();
        keeper.iter().try_for_each(|keeper| keeper.reserve(world, SUBSCRIPTION_BYTES))?;
        let script = scopes.scripts.of_function(function);
        let calling = || scopes.scripts.calling(scopes.vm.raw_stack());
        let answerer = Answerer::new(scopes, &maker, script.as_ref(), calling);
        let subscription = Rc::new(Subscription {
            id: scopes.vm.next_number(),
            owner,
            script: Cell::new(script.map(|script| script.id())),
            method: RefCell::new(None),
            answerer: RefCell::new(answerer),
            origin: self.origin.get(),
            maker: Rc::downgrade(&maker),
            callback: RefCell::new(Some(scopes.vm.anchor(function)?)),
            data: RefCell::new(None),
            #[cfg(feature = "save")]
            is_mod_hook: Cell::new(false),
            event: Cell::new(None),
            on_end: Cell::new(None),
            on_replace: OnceCell::new(),
        });
        self.owned.borrow_mut().extend(owner.map(|owner| (owner.id(), subscription.id)));
        self.live.borrow_mut().insert(subscription.id, subscription.clone());
        if let Some(keeper) = keeper {
            let holder = Rc::downgrade(&subscription) as Weak<dyn Holder>;
            keeper.enter(world, Holding::Other(holder), SUBSCRIPTION_BYTES);
        }
        Ok(subscription)
    }

    /// Gives `origin` to the subscriptions that `body` makes.
    #[inline]
    pub(crate) fn within<R>(&self, origin: Origin, body: impl FnOnce() -> R) -> R {
        let _outer = Restore::set(&self.origin, origin);
        body()
    }

    /// The origin that a subscription would get now.
    pub(crate) fn current_origin(&self) -> Origin {
        self.origin.get()
    }

    /// Notes that the layer of a subscription's method is leaving its owner.
    pub(crate) fn unsettle(&self, subscription: &Subscription, layer: u64) {
        if let Some(owner) = subscription.owner.filter(|_| subscription.is_live()) {
            self.unsettled.borrow_mut().insert((owner.id(), subscription.id), layer);
        }
    }

    /// Takes what [`unsettle`](Self::unsettle) has noted, for one owner or for all.
    pub(crate) fn take_unsettled(&self, owner: Option<Handle>) -> Vec<(Rc<Subscription>, u64)> {
        let (least, most) = owner.map_or((0, u64::MAX), |owner| (owner.id(), owner.id()));
        let live = self.live.borrow();
        let mut unsettled = self.unsettled.borrow_mut();
        let taken = unsettled.extract_if((least, 0)..=(most, u64::MAX), |_, _| true);
        taken.filter_map(|((_, id), layer)| Some((live.get(&id)?.clone(), layer))).collect()
    }

    /// Those whose id is at least `first`, oldest first.
    pub(crate) fn since(&self, first: u64) -> Vec<Rc<Subscription>> {
        self.live.borrow().range(first..).map(|(_, found)| found.clone()).collect()
    }

    /// Ends a subscription, unless it has ended.
    pub(crate) fn end(&self, subscription: &Subscription) {
        let _removed = self.live.borrow_mut().remove(&subscription.id);
        if let Some(owner) = subscription.owner {
            self.owned.borrow_mut().remove(&(owner.id(), subscription.id));
            self.unsettled.borrow_mut().remove(&(owner.id(), subscription.id));
        }
        let _data = subscription.data.take();
        if let Some(callback) = subscription.callback.take()
            && let Some(action) = subscription.on_end.take()
        {
            action(callback);
        }
    }

    pub(crate) fn end_all(&self, wanted: impl Fn(&Subscription) -> bool) {
        self.end_since(0, wanted);
    }

    pub(crate) fn end_since(&self, first: u64, wanted: impl Fn(&Subscription) -> bool) {
        self.since(first).iter().filter(|found| wanted(found)).for_each(|found| self.end(found));
    }

    #[inline]
    pub(crate) fn end_owned(&self, owner: Handle, wanted: impl Fn(&Subscription) -> bool) {
        if !self.owned.borrow().is_empty() {
            let owned = self.of_owner(owner);
            owned.iter().filter(|found| wanted(found)).for_each(|found| self.end(found));
        }
    }

    /// Those of an owner, oldest first.
    fn of_owner(&self, owner: Handle) -> Vec<Rc<Subscription>> {
        let live = self.live.borrow();
        let owned = self.owned.borrow();
        let ids = owned.range((owner.id(), 0)..=(owner.id(), u64::MAX));
        ids.filter_map(|(_, id)| live.get(id).cloned()).collect()
    }
}
