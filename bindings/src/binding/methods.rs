//! Listeners and timers that are given a method of their owner.
//!
//! `self.f` is whichever function the topmost layer has just then, and layers come and go. So such
//! a subscription remembers the method's name, and follows its owner's layers by it.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, Table, Value};
use once_cell::unsync::OnceCell;
use overlua_override::__private::{Group, Layers, Target};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{ClassInfo, FunctionInfo, Handle, Result, World};
use rustc_hash::FxHashMap;

use super::handler::place_of;
use super::{Binder, HOOKS, Module, leaves};
use crate::scope::{Callback, Method, MethodLookup, Origin, Subscription};
use crate::vm::{Anchor, OrError, Part, Vm};

type Names = Vec<Box<str>>;

#[derive(Default)]
pub(super) struct Methods {
    /// With weak keys. It has the name of each function that a module has had, and the [`code`] of
    /// each that the binder has made for a reflected method.
    versions: OnceCell<Anchor>,
    /// For each reflected method, by its [`code`], the function that calls its top layer.
    callers: RefCell<FxHashMap<u64, Anchor>>,
    /// The function that does nothing, for a subscription that is between two layers.
    idle: OnceCell<Anchor>,
}

/// One number for the class that declares a function and its index there. LuaJIT keeps it exactly.
fn code(function: &FunctionInfo) -> u64 {
    ((function.declaring_index() as u64) << 24) | function.index() as u64
}

/// The modules on an object, suspended or not, from the top down.
pub(super) fn modules_on(world: &World, object: Handle) -> Vec<Rc<Module>> {
    let Some(object) = world.find(object) else { return Vec::new() };
    Group::of(&object.table()).stack().attached().iter().filter_map(Module::of).collect()
}

fn overridable<'a>(class: &'a ClassInfo, name: &str) -> Option<&'a FunctionInfo> {
    class
        .find_function(name)
        .filter(|function| function.has_receiver() && function.is_overridable())
}

impl Methods {
    fn versions(&self, vm: &Vm) -> Result<Table> {
        vm.weak_table(&self.versions, "k")
    }

    /// Notes a function that stands for a reflected one.
    pub(super) fn note_reflected(&self, vm: &Vm, it: &Function, of: &FunctionInfo) -> Result<()> {
        if !of.has_receiver() {
            return Ok(());
        }
        self.versions(vm)?.raw_set(it, code(of)).or_error()
    }

    /// Notes what Lua calls for an override, unless that is the module's function itself.
    pub(super) fn note_wrapper(&self, vm: &Vm, it: &Function, of: &FunctionInfo) -> Result<()> {
        if self.versions(vm)?.raw_get::<Value>(it).or_error()?.is_nil() {
            self.note_reflected(vm, it, of)?;
        }
        Ok(())
    }

    /// Notes a member of a module.
    pub(super) fn note_member(&self, vm: &Vm, function: &Function, name: &str) -> Result<()> {
        let versions = self.versions(vm)?;
        if versions.raw_get::<Value>(function).or_error()?.is_nil() {
            versions.raw_set(function, name).or_error()?;
        }
        Ok(())
    }

    /// The function that calls a method as any caller does, with only the arguments that it takes.
    pub(super) fn caller(&self, vm: &Vm, method: &FunctionInfo) -> Result<Function> {
        if let Some(known) = self.callers.borrow().get(&code(method)) {
            return vm.fetch(known);
        }
        let params: String = (0..method.params().len()).map(|at| format!(", a{at}")).collect();
        let text = format!(
            "local name = ... return function(self{params}) return self[name](self{params}) end"
        );
        let caller: Function = vm.hook().unsampled(|| vm.run_own(&text, method.name()))?;
        self.callers.borrow_mut().insert(code(method), vm.anchor(&caller)?);
        Ok(caller)
    }
}

impl MethodLookup for Binder {
    fn callback(&self, world: &World, owner: Handle, function: Function) -> Result<Callback> {
        let version: Value = self.methods.versions(self.vm())?.raw_get(&function).or_error()?;
        if version.is_nil() {
            return Ok(Callback::plain(function));
        }
        let class = world.class_of(owner)?;
        let modules = modules_on(world, owner);
        let defining = |name: &str| -> Vec<u64> {
            modules.iter().filter(|m| m.has_function(name)).map(|module| module.id()).collect()
        };
        let (names, mut layer, reflected) = match self.method_by_code(class, &version) {
            Some(method) => {
                let may_be_override = !leaves::is_native(&function);
                let top = defining(method.name()).first().copied().filter(|_| may_be_override);
                (vec![method.name().into()], top, Some(method))
            }
            None => {
                let Some((names, layer)) = self.names_among(&modules, &function)? else {
                    return Ok(Callback::plain(function));
                };
                // With several names, there is no telling which one the script has used.
                let only = if let [name] = &names[..] { overridable(class, name) } else { None };
                (names, Some(layer), only)
            }
        };
        let adder = self.adding_layer(&modules);
        let is_topmost = names.iter().any(|name| defining(name).first() == layer.as_ref());
        let function = match reflected {
            Some(method) => {
                // A layer's listener for its own override leaves with it, whatever lies above.
                if layer.is_some() && adder.is_some_and(|id| defining(method.name()).contains(&id))
                {
                    layer = adder;
                }
                self.methods.caller(self.vm(), method)?
            }
            None => function,
        };
        let method =
            Method { names: names.into(), is_reflected: reflected.is_some(), layer, adder };
        Ok(Callback { function, method: Some(method), is_topmost })
    }

    fn place(&self, world: &World, owner: Handle, name: &str) -> Option<String> {
        let module = modules_on(world, owner).into_iter().find(|m| m.has_function(name))?;
        Some(place_of(self, &module, name))
    }

    fn any_version(
        &self,
        world: &mut World,
        owner: Handle,
        function: Function,
    ) -> Result<Callback> {
        let callback = self.callback(world, owner, function)?;
        let version = self.methods.versions(self.vm())?.raw_get(&callback.function).or_error()?;
        let (None, Value::String(name)) = (&callback.method, version) else { return Ok(callback) };
        let script = self.scopes().scripts().of_function(&callback.function);
        // A module that has never been on the owner has only a namesake of its method.
        if let Some(module) = script.and_then(|script| self.callers.module(script.id())) {
            let target = Target::Object(owner);
            let table = Layers::table_of(world, target)?;
            if Layers::of(world).place_of(world, &table, target, &*module).is_err() {
                return Ok(callback);
            }
        }
        let names = Rc::from([name.to_string_lossy().into()]);
        let adder = self.adding_layer(&modules_on(world, owner));
        let method = Method { names, is_reflected: false, layer: None, adder };
        Ok(Callback { method: Some(method), ..callback })
    }
}

impl Binder {
    fn method_by_code<'a>(&self, class: &'a ClassInfo, code: &Value) -> Option<&'a FunctionInfo> {
        let code = code.as_u64()?;
        let declaring = self.registry().class_at((code >> 24) as usize);
        class.is_child_of(declaring).then(|| class.function_at((code & 0xFF_FFFF) as usize))
    }

    /// The names of a function in the lowest of `modules` that has it, and that module's id.
    pub(super) fn names_among(
        &self,
        modules: &[Rc<Module>],
        function: &Function,
    ) -> Result<Option<(Names, u64)>> {
        let stack = self.raw_stack();
        for module in modules.iter().rev() {
            let mut names = Vec::new();
            for (name, anchor) in module.functions.borrow().iter() {
                let _mark = stack.mark();
                stack.push_anchor(anchor)?;
                if stack.address(stack.top()) == function.to_pointer().addr()
                    && !HOOKS.contains(&name.as_str())
                {
                    names.push(name.as_str().into());
                }
            }
            if !names.is_empty() {
                return Ok(Some((names, module.id())));
            }
        }
        Ok(None)
    }

    /// The id of the one among `modules` that the running code belongs to.
    fn adding_layer(&self, modules: &[Rc<Module>]) -> Option<u64> {
        /// A helper may stand between a layer and its `Add`, but a distant caller has no part in it.
        const MOST_FRAMES: usize = 3;
        let among = |id: u64| modules.iter().any(|module| module.id() == id).then_some(id);
        let mut frames = 0;
        let calling = self.raw_stack().find_frame(|frame| {
            frames += 1;
            let layer = self.scopes().scripts().by_chunk(frame.chunk).and_then(|s| among(s.id()));
            (layer.is_some() || frames == MOST_FRAMES).then_some(layer)
        });
        match (calling.flatten(), self.scopes().subscriptions().current_origin()) {
            (None, Origin::Hook(id, _) | Origin::File(id)) => among(id),
            (layer, _) => layer,
        }
    }

    /// Ends the subscriptions of `object` that cannot outlast a module that is leaving it. Those
    /// that can get a lower layer's function, until [`settle`](Self::settle) knows what remains.
    pub(super) fn release_subscriptions(&self, world: &World, module: &Module, object: Handle) {
        let subscriptions = self.scopes().subscriptions();
        let id = module.id();
        subscriptions.end_owned(object, |waiting| {
            let Some(method) = waiting.method().filter(|method| method.layer == Some(id)) else {
                return waiting.script() == Some(id);
            };
            let is_dying = world.find(object).is_none_or(|object| object.is_dying());
            if is_dying || method.adder == Some(id) || waiting.origin() == Origin::File(id) {
                return true;
            }
            let modules = modules_on(world, object);
            let lower = modules.iter().position(|other| other.id() == id).map_or(0, |at| at + 1);
            let moved =
                self.rebind(waiting, &modules[lower..]).and_then(|is_bound| match is_bound {
                    true => Ok(()),
                    false => self.make_idle(waiting),
                });
            subscriptions.unsettle(waiting, id);
            moved.is_err()
        });
    }

    fn make_idle(&self, subscription: &Subscription) -> Result<()> {
        let vm = self.vm();
        let make = || vm.hook().unsampled(|| vm.run_own::<Function>("return function() end", ()));
        let idle = self.methods.idle.get_or_try_init(|| vm.anchor(make()?))?;
        subscription.move_to(self.scopes(), &vm.fetch(idle)?).map(drop)
    }

    /// Gives a subscription the topmost version of its method in `modules`. Returns false if it
    /// needs one, and there is none.
    fn rebind(&self, subscription: &Subscription, modules: &[Rc<Module>]) -> Result<bool> {
        let Some(method) = subscription.method() else { return Ok(false) };
        let found = modules.iter().find_map(|module| {
            Some((
                module.id(),
                method.names.iter().find_map(|name| module.anchored_function(name))?,
            ))
        });
        let layer = found.as_ref().map(|(layer, _)| *layer);
        if !method.is_reflected {
            let Some((_, anchor)) = found else { return Ok(false) };
            subscription.move_to(self.scopes(), &self.vm().fetch(&anchor)?)?;
        }
        subscription.set_method(Method { layer, ..method });
        Ok(true)
    }

    /// Gives a subscription what its owner has now under its method's name. Returns false if that is
    /// nothing, or if the layer that added it has gone.
    pub(crate) fn follow_owner(&self, world: &World, subscription: &Subscription) -> Result<bool> {
        let Some((owner, method)) = subscription.owner().zip(subscription.method()) else {
            return Ok(false);
        };
        let mut modules = modules_on(world, owner);
        if method.adder.is_some_and(|adder| !modules.iter().any(|module| module.id() == adder)) {
            return Ok(false);
        }
        // A suspended layer is the last resort, since the object does not show its members.
        let stack = Group::of(&world.object(owner)?.table()).stack();
        let active: Vec<_> = stack.active().iter().filter_map(|p| Module::of(&p.source)).collect();
        modules.sort_by_key(|module| !active.iter().any(|other| Rc::ptr_eq(other, module)));
        self.rebind(subscription, &modules)
    }

    /// Follows a change of layers, on one object or on any, for the subscriptions whose layer it has
    /// taken away.
    pub(super) fn settle(&self, world: &World, object: Option<Handle>) {
        let subscriptions = self.scopes().subscriptions();
        for (subscription, left) in subscriptions.take_unsettled(object) {
            let modules = subscription.owner().map(|owner| modules_on(world, owner));
            // A hook may change layers while the change that it runs for is still under way.
            if modules.iter().flatten().any(|module| module.id() == left) {
                subscriptions.unsettle(&subscription, left);
            } else if !self.follow_owner(world, &subscription).unwrap_or(false) {
                subscriptions.end(&subscription);
            }
        }
    }
}
