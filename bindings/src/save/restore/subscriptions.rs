//! Setting the clocks, and starting timers and listeners again in their order.

use std::rc::Rc;

use mlua::{Function, Value};
use overlua_reflect::__private::Channel;
use overlua_reflect::{Handle, Result};

use super::modules::Found;
use super::rust_values::is_owned_event;
use super::values::Restorer;
use crate::binding::Module;
use crate::save::Loss;
use crate::save::format::{Item, Map, Name, damaged, word};
use crate::save::kept::KeptSubscription;
use crate::scope::{Callback, Origin, Scope, Subscription};
use crate::time::{Reading, TimerState};
use crate::vm::Part;

/// What the set-up has started.
struct Started {
    /// By the id of a module and a place, what its file has started again just as it had before.
    by_files: Map<(u64, usize), Rc<Subscription>>,
    /// The host's own, and the listeners that are new to a file, by the address of its function and of its event.
    others: Map<(usize, Option<usize>), Vec<Rc<Subscription>>>,
}

/// What a file has started, after its module and its place there.
type Placed<'a> = (&'a Rc<Module>, usize, Rc<Subscription>);

/// A listener or a timer that is about to start.
struct Start {
    scope: Rc<Scope>,
    origin: Origin,
    owner: Option<Handle>,
    callback: Callback,
}

impl<'a> Restorer<'a, '_> {
    pub(super) fn set_clocks(&mut self) -> Result<()> {
        let document = self.document;
        let clocks = document.get(document.root, word::CLOCKS);
        if clocks.is_nil() {
            return Ok(());
        }
        let reading = |key| -> Result<Reading> {
            let clock = document.get(clocks, key);
            Ok(Reading {
                now: document.number_at(clock, word::NOW)?,
                rounding: document.number_at(clock, word::ROUNDING)?,
            })
        };
        self.runtime.time.set_readings([reading(word::GAME)?, reading(word::REAL)?]);
        match document.get(clocks, word::SCALE) {
            Item::Float(scale) if self.runtime.time.set_scale(scale).is_ok() => Ok(()),
            _ => Err(document.bad_field(word::SCALE)),
        }
    }

    /// Gives the timers with their saved `data`, which may refer to any timer and so comes later.
    pub(super) fn start_subscriptions(&mut self) -> Result<Vec<(Rc<Subscription>, Item)>> {
        let document = self.document;
        let mut started = self.match_files()?;
        let mut timers = Vec::new();
        for (position, entry) in
            document.list(document.get(document.root, word::TIMERS)).iter().enumerate()
        {
            let (Item::Shared(index), Some(record)) =
                (*entry, document.shared_of_kind(*entry, word::TIMER))
            else {
                return Err(document.bad_field(word::TIMERS));
            };
            if self.values.timers.contains_key(&index)
                || self.values.waiting_timers.contains(&index)
            {
                return Err(damaged("it has one timer twice"));
            }
            if self.waits_for_mod(word::TIMERS, position, *entry, record) {
                self.values.waiting_timers.insert(index);
                continue;
            }
            let timer = self.start_timer(record, &mut started)?;
            self.values.timers.insert(index, timer.as_ref().map_or(0, |timer| timer.id()));
            timers.extend(timer.map(|timer| (timer, document.get(record, word::DATA))));
        }
        for (position, record) in
            document.list(document.get(document.root, word::LISTENERS)).iter().enumerate()
        {
            if !self.waits_for_mod(word::LISTENERS, position, *record, *record) {
                self.start_listener(*record, &mut started)?;
            }
        }
        Ok(timers)
    }

    pub(super) fn set_timer_data(&mut self, timers: Vec<(Rc<Subscription>, Item)>) -> Result<()> {
        for (timer, data) in timers {
            let data = Some(self.value(data)?).filter(|data| !data.is_nil());
            timer.set_data(data.map(|data| self.runtime.binder.vm().anchor(data)).transpose()?);
        }
        Ok(())
    }

    /// Ends what each file has started again, if that had ended in the saved game.
    fn match_files(&mut self) -> Result<Started> {
        let document = self.document;
        let subscriptions = self.runtime.binder.scopes().subscriptions();
        let mut unplaced: Map<u64, _> =
            subscriptions.since(0).into_iter().map(|it| (it.id(), it)).collect();
        let reordered = self.reordered_files(&unplaced);
        let mut by_files = Map::default();
        for [name, record] in document.map(document.get(document.root, word::MODULES)) {
            let Found::Loaded(module) = self.modules.find(*name) else { continue };
            let now = self
                .runtime
                .loader
                .files()
                .of(module)
                .map(|it| it.started.clone())
                .unwrap_or_default();
            let then = document.list(document.get(*record, word::RUNNING));
            let is_same = now.len() == then.len() && !reordered.contains(&module.id());
            if !is_same && !then.is_empty() {
                let reason =
                    "starts other listeners, timers or tasks than it did, so these begin afresh";
                self.objects.note(Loss::new(module.name(), reason).within(module.name()));
            }
            for (place, id) in now.iter().enumerate().filter(|_| is_same) {
                match unplaced.remove(id) {
                    Some(found) if then[place].is_set() => {
                        _ = by_files.insert((module.id(), place), found)
                    }
                    Some(found) => subscriptions.end(&found),
                    None => {}
                }
            }
        }
        // A saved timer may share its function with one that is new to a file, and not be that one.
        for module in self.runtime.loader.loaded_modules() {
            let file = self.runtime.loader.files().of(&module);
            for id in file.iter().flat_map(|it| &it.started) {
                if self.runtime.time.timer_state(*id).is_some() {
                    unplaced.remove(id);
                }
            }
        }
        let mut others = Map::<_, Vec<_>>::default();
        for other in unplaced.into_values().filter(|it| it.owner().is_none() && !it.is_mod_hook()) {
            if let Some(function) = self.function_of(&other)? {
                others
                    .entry((function.to_pointer().addr(), other.event()))
                    .or_default()
                    .push(other);
            }
        }
        others.values_mut().for_each(|same| same.sort_by_key(|it| std::cmp::Reverse(it.id())));
        Ok(Started { by_files, others })
    }

    /// The ids of the modules whose files now have another kind of thing at the place of a saved
    /// timer or listener.
    fn reordered_files(&self, running: &Map<u64, Rc<Subscription>>) -> foldhash::HashSet<u64> {
        let document = self.document;
        let list = |key| document.list(document.get(document.root, key)).iter().copied();
        let timers = list(word::TIMERS).filter_map(|it| document.shared_of_kind(it, word::TIMER));
        let listeners = list(word::LISTENERS).map(|record| (record, false));
        let reordered = |(record, was_timer)| {
            let Found::Loaded(module) = self.modules.find(document.get(record, word::FILE)) else {
                return None;
            };
            let place: usize = document.number_at(record, word::PLACE).ok()?;
            let now = running.get(self.runtime.loader.files().of(module)?.started.get(place)?)?;
            let is_alike = if was_timer {
                self.runtime.time.timer_state(now.id()).is_some()
            } else {
                now.event().is_some()
            };
            (!is_alike).then(|| module.id())
        };
        timers.map(|record| (record, true)).chain(listeners).filter_map(reordered).collect()
    }

    fn function_of(&self, subscription: &Subscription) -> Result<Option<Function>> {
        let value = subscription.callback().map(|it| self.runtime.binder.vm().fetch::<Value>(&it));
        Ok(value.transpose()?.and_then(|value| value.as_function().cloned()))
    }

    /// Keeps an entry unread, and returns true, if it needs a mod that is absent.
    fn waits_for_mod(&mut self, list: Name, position: usize, entry: Item, record: Item) -> bool {
        let document = self.document;
        let function = document.get(record, word::FUNCTION);
        let function = document
            .shared_of_kind(function, word::BOUND)
            .map_or(function, |it| document.get(it, word::FUNCTION));
        let member = document.shared_of_kind(function, word::MEMBER).unwrap_or(Item::Nil);
        let is_helper = !document.get(record, word::REFLECTED).is_set();
        let event = match document.get(record, word::EVENT) {
            Item::Shared(index) => document.shared(index),
            _ => Item::Nil,
        };
        let modules = [
            document.get(event, word::MODULE),
            document.get(event, word::PROPERTY),
            document.get(record, word::FILE),
            document.get(record, word::HOOK),
            document.get(member, word::MODULE),
        ];
        let absent = |name| {
            if let Found::Absent(owner) = self.modules.find(name) { Some(owner) } else { None }
        };
        let awaited_by_layer = |key| self.modules.awaited_by(document.str_at(record, key).ok()?);
        let maker =
            document.str_at(record, word::BY).ok().filter(|name| self.modules.is_absent(name));
        let layer = || {
            let owner = awaited_by_layer(word::LAYER).filter(|_| is_helper)?;
            matches!(self.method(record), Ok(None)).then_some(owner)
        };
        let Some(awaited) = maker
            .or(modules.into_iter().find_map(absent))
            .or(awaited_by_layer(word::ADDER))
            .or_else(layer)
        else {
            return false;
        };
        self.values.waiting.push(KeptSubscription {
            awaited: awaited.into(),
            list,
            position,
            entry,
        });
        self.values.unread.push(entry);
        true
    }

    /// What a file has started at the place that a record names, with its module and that place.
    fn started_by_file(&self, record: Item, started: &mut Started) -> Result<Option<Placed<'a>>> {
        let Found::Loaded(module) = self.modules.find(self.document.get(record, word::FILE)) else {
            return Ok(None);
        };
        let place = self.document.number_at(record, word::PLACE)?;
        Ok(started.by_files.remove(&(module.id(), place)).map(|found| (module, place, found)))
    }

    fn method(&self, record: Item) -> Result<Option<Callback>> {
        let document = self.document;
        let Some(owner) = self.objects.live(self.world, document.get(record, word::OWNER)) else {
            return Ok(None);
        };
        let modules = [word::LAYER, word::ADDER].map(|key| {
            match self.modules.find(document.get(record, key)) {
                Found::Loaded(module) => Some(module.id()),
                _ => None,
            }
        });
        let is_reflected = document.get(record, word::REFLECTED).is_set();
        self.runtime.binder.method_callback(
            self.world,
            owner,
            document.str_at(record, word::METHOD)?,
            is_reflected,
            modules,
        )
    }

    /// What a record starts, unless its owner or its function is gone.
    fn start(
        &mut self,
        record: Item,
        event: Option<&Rc<Channel>>,
        started: &mut Started,
    ) -> Result<Option<Start>> {
        let document = self.document;
        let owner = self.objects.live(self.world, document.get(record, word::OWNER));
        let scope = self.scope(document.str_at(record, word::BY).unwrap_or_default());
        let Some(scope) =
            scope.filter(|_| owner.is_some() || document.get(record, word::OWNER).is_nil())
        else {
            return Ok(None);
        };
        let callback = match document.str_at(record, word::METHOD) {
            Ok(name) => self.method(record)?.or_else(|| {
                let layer = document.str_at(record, word::LAYER).unwrap_or("an object");
                let loss =
                    Loss::new(format!("{layer}.{name}"), "is gone, with its listeners and timers");
                self.objects.note(loss.within(layer));
                None
            }),
            Err(_) => self
                .value(document.get(record, word::FUNCTION))?
                .as_function()
                .cloned()
                .map(Callback::plain),
        };
        let Some(callback) = callback else { return Ok(None) };
        // The host's set-up may have started it again, and the saved one takes its place.
        let key = (callback.function.to_pointer().addr(), event.map(|it| Rc::as_ptr(it).addr()));
        if let Some(twin) =
            started.others.get_mut(&key).filter(|_| owner.is_none()).and_then(Vec::pop)
        {
            self.runtime.binder.scopes().subscriptions().end(&twin);
        }
        let origin = match self.modules.find(document.get(record, word::HOOK)) {
            Found::Loaded(module) if document.get(record, word::OBJECT).is_nil() => {
                Some(Origin::File(module.id()))
            }
            Found::Loaded(module) => {
                let object =
                    self.objects.resolver(self.world).object(document.get(record, word::OBJECT))?;
                object.map(|object| Origin::Hook(module.id(), object))
            }
            _ => None,
        };
        Ok(Some(Start { scope, origin: origin.unwrap_or_default(), owner, callback }))
    }

    fn start_timer(
        &mut self,
        record: Item,
        started: &mut Started,
    ) -> Result<Option<Rc<Subscription>>> {
        let document = self.document;
        let time = self.runtime.time;
        let has_end = !document.get(record, word::ITERATIONS).is_nil();
        let mut state = TimerState {
            period: document.number_at(record, word::PERIOD)?,
            iterations: if has_end {
                document.number_at(record, word::ITERATIONS)?
            } else {
                u64::MAX
            },
            runs: document.number_at(record, word::RUNS)?,
            is_real: document.get(record, word::REAL).is_set(),
            remaining: document.number_at(record, word::REMAINING)?,
            is_paused: document.get(record, word::PAUSED).is_set(),
        };
        if !state.is_valid() {
            return Err(damaged("it has a timer that cannot be"));
        }
        let timer = if document.get(record, word::FILE).is_nil() {
            let Some(Start { scope, origin, owner, callback }) =
                self.start(record, None, started)?
            else {
                return Ok(None);
            };
            let scopes = self.runtime.binder.scopes();
            let add = || scopes.subscriptions().add_callback(scopes, self.world, owner, &callback);
            scopes.acting_as(&scope, || scopes.subscriptions().within(origin, add))?
        } else {
            let Some((_, _, timer)) = self.started_by_file(record, started)? else {
                return Ok(None);
            };
            let Some(new) = time.timer_state(timer.id()) else { return Ok(None) };
            // A later version of the file has the say on how its timer goes on.
            if new.period != state.period {
                state.remaining = state.remaining.min(new.period as i128);
            }
            let runs = state.runs.min(new.iterations - 1);
            state =
                TimerState { runs, remaining: state.remaining, is_paused: state.is_paused, ..new };
            timer
        };
        time.set_timer(timer.clone(), state);
        Ok(Some(timer))
    }

    /// The event of a listener, unless that is gone.
    fn channel(&mut self, item: Item) -> Result<Option<Rc<Channel>>> {
        let document = self.document;
        let event = document.shared_of_kind(item, word::EVENT);
        if let Some(event) = event.filter(|event| !is_owned_event(document, *event)) {
            let channel = self.objects.resolver(self.world).event(event)?;
            if channel.is_none() {
                self.note_missing_event(event);
            }
            return Ok(channel);
        }
        event
            .or(document.shared_of_kind(item, word::MEMBER))
            .ok_or_else(|| document.bad_field(word::EVENT))?;
        let value = self.value(item)?;
        let proxy = self.stack.converter().events().at(value.to_pointer().addr());
        if proxy.is_none() && !value.is_nil() {
            self.objects.note(Loss::new(
                "a module's member",
                "is no longer an event, so its listeners are gone",
            ));
        }
        Ok(proxy.and_then(|proxy| proxy.channel()))
    }

    fn start_listener(&mut self, record: Item, started: &mut Started) -> Result<()> {
        let document = self.document;
        let scopes = self.runtime.binder.scopes();
        let event = document.get(record, word::EVENT);
        let Some(channel) = self.channel(event)? else { return Ok(()) };
        let takes_owner = !document.get(record, word::NO_OWNER).is_set();
        if document.get(record, word::FILE).is_nil() {
            let Some(start) = self.start(record, Some(&channel), started)? else { return Ok(()) };
            return self.listen(&channel, &start, takes_owner).map(drop);
        }
        // A file's listener is added anew, to get its place among the others.
        let Some((module, place, old)) = self.started_by_file(record, started)? else {
            return Ok(());
        };
        let (Some(function), Some(scope)) = (self.function_of(&old)?, old.maker()) else {
            return Ok(());
        };
        // The load has made such an event anew, in place of the one that the file has put in its state.
        let is_new = document
            .shared_of_kind(event, word::EVENT)
            .is_some_and(|it| is_owned_event(document, it));
        if !is_new && old.event() != Some(Rc::as_ptr(&channel).addr()) {
            return Ok(());
        }
        let callback = Callback { function, method: old.method(), is_topmost: true };
        let start = Start { scope, origin: old.origin(), owner: old.owner(), callback };
        let id = self.listen(&channel, &start, takes_owner)?;
        scopes.subscriptions().end(&old);
        self.runtime.loader.files().replace_started(module, place, id);
        Ok(())
    }

    fn listen(&self, channel: &Rc<Channel>, start: &Start, takes_owner: bool) -> Result<u64> {
        let converter = self.runtime.binder.converter();
        let Start { scope, origin, owner, callback } = start;
        let add = || {
            self.runtime.events.add_listener(
                converter,
                self.world,
                channel,
                *owner,
                callback,
                takes_owner,
            )
        };
        converter
            .scopes()
            .acting_as(scope, || converter.scopes().subscriptions().within(*origin, add))
    }
}
