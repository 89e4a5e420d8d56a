//! Writing timers and listeners, and noting the tasks that a save goes without.

use std::rc::Rc;

use mlua::Value;
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use super::Capture;
use crate::save::format::{Document, Item, word};
use crate::save::{Loss, names};
use crate::scope::{Origin, Subscription};
use crate::time::TimerState;
use crate::vm::{Anchor, Part};

/// The name of the file that has started each subscription, and its place there, by its id.
type Places = FxHashMap<u64, (Item, usize)>;

/// Where a loss says that a subscription was.
fn path(subscription: &Subscription, list: &str) -> String {
    subscription.owner().map_or(list.into(), |owner| format!("objects[{}].{list}", owner.id()))
}

impl Capture<'_> {
    /// Gives each timer its index, since any value may refer to one. It counts as ended for now.
    pub(super) fn reserve_timers(&mut self) -> Vec<(Rc<Subscription>, TimerState)> {
        let timers = self.runtime.time.timer_states();
        let document = &mut self.writer.document;
        let start = document.begin_kind(word::TIMER);
        let ended = document.end_map(start);
        self.values.timers =
            timers.iter().map(|(it, _)| (it.id(), document.share(ended))).collect();
        timers
    }

    pub(super) fn write_subscriptions(
        &mut self,
        timers: Vec<(Rc<Subscription>, TimerState)>,
    ) -> Result<()> {
        let mut places = Places::default();
        for module in &self.modules {
            let name = self.module_names[&module.id()];
            let file = self.runtime.loader.files().of(module);
            places.extend(
                file.iter()
                    .flat_map(|it| it.started.iter().zip(0..))
                    .map(|(id, at)| (*id, (name, at))),
            );
        }
        self.write_timers(timers, &places)?;
        // A script's own event is saved only if some value holds it.
        self.write_pending()?;
        self.write_listeners(&places)?;
        for (task, line) in self.runtime.time.running_tasks() {
            if !self.is_left_out(&task) {
                let module = self.modules.iter().find(|module| Some(module.id()) == task.script());
                let file = module.map(|module| module.script().path().to_owned());
                let loss =
                    Loss::new(path(&task, "tasks"), "has a running task, which cannot be saved");
                self.lose_subscription(&task, Loss { file, line, ..loss });
            }
        }
        Ok(())
    }

    fn is_left_out(&self, subscription: &Subscription) -> bool {
        subscription.owner().is_some_and(|owner| self.writer.is_left_out(owner))
    }

    fn lose_subscription(&mut self, subscription: &Subscription, loss: Loss) {
        let scope = subscription.author_mod().map(|name| name.to_string());
        self.writer.losses.push(Loss { scope, ..loss });
    }

    /// Like [`lose_subscription`](Self::lose_subscription), at the place of its function.
    fn lose_callback(
        &mut self,
        subscription: &Subscription,
        list: &str,
        reason: &str,
    ) -> Result<()> {
        let function = self.fetch(subscription.callback().as_deref())?;
        let info = function.as_function().map(|function| function.info());
        let info = info.filter(|info| info.source.as_ref().is_some_and(|it| !it.starts_with("=[")));
        let line = info.as_ref().and_then(|info| info.line_defined);
        let file =
            info.and_then(|info| info.source).map(|it| it.trim_start_matches(['@', '=']).into());
        self.lose_subscription(
            subscription,
            Loss { file, line, ..Loss::new(path(subscription, list), reason) },
        );
        Ok(())
    }

    fn fetch(&self, anchor: Option<&Anchor>) -> Result<Value> {
        anchor.map_or(Ok(Value::Nil), |anchor| self.runtime.binder.vm().fetch(anchor))
    }

    fn anchored(&mut self, anchor: Option<&Anchor>) -> Result<Item> {
        let Some(anchor) = anchor else { return Ok(Item::Nil) };
        let stack = self.stack;
        let _mark = stack.mark();
        stack.push_anchor(anchor)?;
        self.value(stack.top())
    }

    fn write_timers(
        &mut self,
        timers: Vec<(Rc<Subscription>, TimerState)>,
        places: &Places,
    ) -> Result<()> {
        let list = self.document().begin();
        for (timer, state) in timers {
            let start = self.document().begin_kind(word::TIMER);
            if self.is_left_out(&timer) || !self.write_callback(&timer, "timers", places)? {
                self.document().abandon(start);
                continue;
            }
            let data = self.anchored(timer.data().as_deref())?;
            let index = self.values.timers[&timer.id()];
            let document = self.document();
            document.field(word::DATA, data);
            let iterations = (state.iterations < u64::MAX)
                .then_some((word::ITERATIONS, state.iterations.into()));
            let numbers =
                [(word::PERIOD, state.period as i128), (word::REMAINING, state.remaining)];
            for (key, value) in
                numbers.into_iter().chain([(word::RUNS, state.runs.into())]).chain(iterations)
            {
                let value = document.integer(value);
                document.field(key, value);
            }
            document.field(word::REAL, Item::flag(state.is_real));
            document.field(word::PAUSED, Item::flag(state.is_paused));
            let record = document.end_map(start);
            document.set_shared(index, record);
            document.push(Item::Shared(index));
        }
        self.add_kept_subscriptions(word::TIMERS, list)?;
        let timers = self.document().end_some(list, Document::end_list);
        self.document().field(word::TIMERS, timers);
        Ok(())
    }

    fn write_listeners(&mut self, places: &Places) -> Result<()> {
        let list = self.document().begin();
        let owned = self.runtime.binder.converter().events().owned_by_channel();
        for (listener, takes_owner) in self.runtime.events.script_listeners() {
            let event = listener.event().and_then(|address| match owned.get(&address) {
                Some(value) => self.owned_event(*value),
                None => self.writer.event(address),
            });
            if self.is_left_out(&listener) || event == Some(Item::Nil) {
                continue;
            }
            let Some(event) = event else {
                if !places.contains_key(&listener.id()) {
                    let reason = "has a listener that cannot be saved, as nothing that is saved has its event";
                    self.lose_callback(&listener, "listeners", reason)?;
                }
                continue;
            };
            let start = self.document().begin();
            self.document().field(word::EVENT, event);
            if !self.write_callback(&listener, "listeners", places)? {
                self.document().abandon(start);
                continue;
            }
            self.document().field(word::NO_OWNER, Item::flag(!takes_owner));
            let record = self.document().end_map(start);
            self.document().push(record);
        }
        self.add_kept_subscriptions(word::LISTENERS, list)?;
        let listeners = self.document().end_some(list, Document::end_list);
        self.document().field(word::LISTENERS, listeners);
        Ok(())
    }

    /// Adds how a load gets the function of a subscription. Returns false, with a loss, if none can.
    fn write_callback(
        &mut self,
        subscription: &Subscription,
        list: &str,
        places: &Places,
    ) -> Result<bool> {
        if let Some(owner) = subscription.owner() {
            self.document().field(word::OWNER, Item::Object(owner.id()));
        }
        if let Some(&(file, place)) = places.get(&subscription.id()) {
            self.document().field(word::FILE, file);
            self.document().field(word::PLACE, Item::count(place));
            return Ok(true);
        }
        if let Some(method) = subscription.method() {
            self.document().text_field(word::METHOD, &*method.names[0]);
            self.document().field(word::REFLECTED, Item::flag(method.is_reflected));
            for (key, module) in [(word::LAYER, method.layer), (word::ADDER, method.adder)] {
                let name = module.and_then(|id| self.module_names.get(&id)).copied();
                self.document().field(key, name.unwrap_or(Item::Nil));
            }
        } else {
            let function = self.anchored(subscription.callback().as_deref())?;
            if !matches!(function, Item::Shared(_)) {
                let reason =
                    "has one that cannot be saved, as its function is no member of a module";
                return self.lose_callback(subscription, list, reason).map(|()| false);
            }
            self.document().field(word::FUNCTION, function);
        }
        let maker = subscription.maker();
        if let Origin::File(id) = subscription.origin()
            && let Some(&file) = self.module_names.get(&id)
        {
            self.document().field(word::HOOK, file);
        }
        // What a mod's hook has had another scope start ends with that mod too.
        if let Origin::Hook(id, object) = subscription.origin()
            && let Some(&module) = self.module_names.get(&id)
            && let Some(owner) = self.writer.document.as_str(module).and_then(names::mod_of)
            && maker.as_ref().and_then(|it| it.name()).is_none_or(|name| **name != *owner)
        {
            let object = self.writer.object(object)?;
            self.document().field(word::HOOK, module);
            self.document().field(word::OBJECT, object);
        }
        self.document()
            .text_field(word::BY, maker.as_ref().and_then(|it| it.name()).map(|name| &**name));
        Ok(true)
    }
}
