//! The host's calls for each frame.

use std::time::Duration;

use overlua_reflect::__private::{ErrorCollector, WorldInternals};
use overlua_reflect::{Result, World};

use super::Scripts;

impl Scripts {
    /// Ends a frame that took `dt`. It polls the latent calls that were woken, runs the timers
    /// and tasks that are due, then [flushes](World::flush), and [collects](World::collect) if
    /// the managed objects have grown.
    ///
    /// Timers and tasks run in the order in which they fall due, and among equals in the order in
    /// which they were started. A wait that begins in a tick lasts at least until the next one.
    ///
    /// ```
    /// use std::time::Duration;
    /// use overlua::prelude::*;
    ///
    /// let mut world = World::new(Registry::new());
    /// let scripts = Scripts::builder().attach(&mut world)?;
    /// scripts.exec(&mut world, "Task.Start(nil, function() Task.Wait(2) woken = true end)")?;
    /// scripts.tick(&mut world, Duration::from_secs(2))?;
    /// assert!(scripts.get_global::<bool>(&world, "woken")?);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    ///
    /// # Errors
    /// A script, a layer or a tick is running, and nothing is done. Or scripts fail: the tick is
    /// then complete, and [`Error::failures`](crate::Error::failures) lists every failure.
    pub fn tick(&self, world: &mut World, dt: Duration) -> Result<()> {
        let vm = self.vm();
        let time = &self.parts.time;
        let tick = time.begin_tick(world)?;
        let mut out = ErrorCollector::default();
        #[cfg(feature = "debug")]
        if let Some(debugger) = { self.parts.debugger.borrow().clone() } {
            out.attempt(|| debugger.tick(world));
        }
        #[cfg(feature = "watch")]
        out.attempt(|| self.parts.watch.apply_saved(world));
        time.advance(world, dt, &mut out);
        out.attempt(|| vm.check(world).and_then(|()| world.flush()));
        out.attempt(|| vm.check(world).and_then(|()| world.collect_if_due().map(drop)));
        out.attempt(|| self.parts.mods.review_memory(world));
        time.close_ended_tasks(world, &mut out);
        drop(tick);
        out.finish()
    }

    /// Sets how fast the `"game"` clock runs, from the next tick on. It starts at 1, and 0 stops it.
    ///
    /// # Errors
    /// The scale is negative, infinite or NaN.
    pub fn set_time_scale(&self, scale: f64) -> Result<()> {
        self.parts.time.set_scale(scale)
    }

    /// How fast the `"game"` clock runs.
    pub fn time_scale(&self) -> f64 {
        self.parts.time.scale()
    }

    /// Watches the folders of the roots and of the mods. Each [`tick`](Self::tick) then reloads
    /// the modules whose files have been saved, as one batch, and reports a failure once.
    ///
    /// It needs the `watch` feature. Calling it again does nothing.
    #[cfg(feature = "watch")]
    pub fn watch(&self) -> Result<()> {
        self.parts.watch.start()
    }

    /// The modules that [`watch`](Self::watch) has reloaded since the last call.
    #[cfg(feature = "watch")]
    pub fn take_reloaded(&self) -> Vec<String> {
        self.parts.watch.take_reloaded()
    }
}
