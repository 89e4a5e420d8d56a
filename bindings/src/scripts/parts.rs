//! Putting the parts behind one [`Scripts`](super::Scripts) together, and closing them.

use std::rc::Rc;

use mlua::Lua;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::ScriptsBuilder;
use crate::binding::Binder;
use crate::convert::Converter;
use crate::events::Events;
use crate::exports::Exported;
use crate::globals::Globals;
use crate::loader::{self, Loader};
use crate::mods::Mods;
use crate::sandbox::{Determinism, Environments, Standard, guard_libraries};
use crate::scope::{Scope, Scopes, Timing};
use crate::time::Time;
use crate::views::Views;
use crate::vm::{OrError, Part, Vm};

/// The state of each folder, for one world. None of it holds the Lua state, which has it as app data.
pub(super) struct Parts {
    pub(super) binder: Rc<Binder>,
    pub(super) loader: Rc<Loader>,
    pub(super) events: Rc<Events>,
    pub(super) time: Rc<Time>,
    pub(super) mods: Rc<Mods>,
    views: Rc<Views>,
    /// What the loaded save has had of mods that are absent.
    #[cfg(feature = "save")]
    pub(super) kept: std::cell::RefCell<Option<Rc<crate::save::Kept>>>,
    /// The converter holds it only weakly.
    _exported: Rc<Exported>,
    #[cfg(feature = "debug")]
    pub(super) debugger: std::cell::RefCell<Option<Rc<crate::debug::Debugger>>>,
    #[cfg(feature = "watch")]
    pub(super) watch: crate::watch::Watch,
}

impl Parts {
    /// Makes the parts that C functions point at. No global changes yet.
    pub(super) fn start(lua: &Lua, world: &World, builder: &ScriptsBuilder) -> Result<Rc<Binder>> {
        let is_confined = builder.sandbox.confines_host();
        let globals = if is_confined { lua.create_table().or_error()? } else { lua.globals() };
        let host = Scope::new(None, builder.roots.clone(), globals, Vec::new());
        Vm::start(lua, world, |vm| {
            let scopes = Scopes::new(vm, host, Timing::new(builder.profile_mods));
            Binder::new(Converter::new(scopes, world.registry()))
        })
    }

    /// Makes the other parts, which define everything that scripts find in their globals.
    pub(super) fn install(binder: &Rc<Binder>, builder: &ScriptsBuilder) -> Result<Rc<Self>> {
        let vm = binder.vm();
        let converter = binder.converter();
        let globals = &vm.lua().globals();
        if let Some(handler) = builder.error_handler.clone() {
            binder.scopes().blame().set_handler(handler);
        }
        binder.install_guards()?;
        let determinism = builder.is_deterministic.then(|| {
            binder.scopes().make_deterministic();
            Determinism::begin(vm, globals)
        });
        let determinism = determinism.transpose()?;
        guard_libraries(vm, globals, builder.sink.clone(), None)?;
        vm.hook().track_coroutines(vm, globals)?;
        binder.install()?;
        let call_number = determinism.as_ref().map(Determinism::call_number).transpose()?;
        let views = Views::install(converter, globals, call_number)?;
        let events = Events::install(converter)?;
        let exported = Exported::install(converter)?;
        let time = Time::install(binder, globals)?;
        let loader = Loader::new(binder);
        Globals::new(binder.clone(), loader.clone(), views.clone(), exported.clone())
            .install(globals)?;
        Standard::add_share(loader.library());
        if let Some(determinism) = determinism {
            determinism.finish(converter, &time, &builder.sandbox)?;
        }
        let standard = Standard::install(converter, globals)?;
        let environments = Environments::new(
            binder,
            &loader,
            standard,
            builder.sandbox.clone(),
            builder.sink.clone(),
        );
        let host = binder.scopes().host();
        if builder.sandbox.confines_host() {
            binder.scopes().admit(host);
            environments.init_globals(host)?;
        }
        loader::define_globals(&loader, host)?;
        let parts = Rc::new(Self {
            mods: Mods::install(binder, &loader, environments, builder.suspend_after),
            #[cfg(feature = "watch")]
            watch: crate::watch::Watch::new(binder, &loader),
            #[cfg(feature = "debug")]
            debugger: None.into(),
            binder: binder.clone(),
            loader,
            events,
            time,
            views,
            #[cfg(feature = "save")]
            kept: Default::default(),
            _exported: exported,
        });
        let busy = |_| Error::new(ErrorKind::Invalid, "this Lua state's app data is borrowed");
        vm.lua().try_set_app_data(parts.clone()).map_err(busy)?;
        Ok(parts)
    }

    /// The parts of the latest world that has used a Lua state.
    pub(super) fn of(lua: &Lua) -> Option<Rc<Self>> {
        lua.app_data_ref::<Rc<Self>>().map(|parts| parts.clone())
    }

    /// Lets go of the world and of everything that was kept for it. No script runs.
    pub(super) fn close(&self) {
        #[cfg(feature = "debug")]
        self.debugger.take().inspect(|debugger| debugger.close());
        self.binder.close();
        self.time.clear();
        self.events.clear();
        self.views.clear();
        self.loader.clear();
        self.mods.clear();
        #[cfg(feature = "save")]
        self.kept.take();
        #[cfg(feature = "watch")]
        self.watch.stop();
    }
}
