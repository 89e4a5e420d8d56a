//! Finding the mods, functions and lines that take the time.
#![forbid(unsafe_code)]

mod export;
mod recorder;
mod recording;
mod report;
mod ticker;

use std::fmt;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

pub use report::{Profile, ProfileRow};

use self::recorder::Recorder;
use self::ticker::Ticker;
use crate::Scripts;
use crate::vm::{HookListener, ListenerSlot, Observer};

/// Measures all scripts of one world, until it is dropped.
///
/// A thread of its own sets the pace of the samples. LuaJIT's compiler is off meanwhile.
///
/// ```
/// use overlua::{Profiler, prelude::*};
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().attach(&mut world)?;
/// let mut profiler = Profiler::start(&scripts)?;
/// scripts.exec(&mut world, "for i = 1, 1e6 do local _ = i % 7 end")?;
/// println!("{}", profiler.take());
/// # Ok::<(), overlua::Error>(())
/// ```
#[must_use = "a profiler stops when it is dropped"]
pub struct Profiler {
    scripts: Scripts,
    recorder: Rc<Recorder>,
    _ticker: Arc<Ticker>,
}

impl Profiler {
    /// Starts to measure time, which is cheap enough for a running game.
    ///
    /// # Errors
    /// These scripts have a profiler already, or no thread can be started.
    pub fn start(scripts: &Scripts) -> Result<Self> {
        Self::begin(scripts, false)
    }

    /// Like [`start`](Self::start), and also counts every call and every byte that Lua allocates.
    /// Scripts then run many times slower.
    pub fn start_detailed(scripts: &Scripts) -> Result<Self> {
        Self::begin(scripts, true)
    }

    fn begin(scripts: &Scripts, is_detailed: bool) -> Result<Self> {
        let vm = scripts.vm();
        if vm.probe().is_on() {
            let message = "these scripts have a profiler already; drop that one first";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let ticker = Ticker::shared().map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot start the profiler's thread: {error}"))
        })?;
        let recorder = Rc::new(Recorder::new(scripts.shared_binder(), is_detailed));
        let listener = Rc::downgrade(&recorder) as Weak<dyn HookListener>;
        let events = recorder.events();
        vm.probe().set_observer(Some(Rc::downgrade(&recorder) as Weak<dyn Observer>));
        let profiler = Self { scripts: scripts.clone(), recorder, _ticker: ticker };
        vm.hook().listen(vm, ListenerSlot::Profiler, listener, events)?;
        Ok(profiler)
    }

    /// What has run since the start, or since the last call. Call it after each frame to keep the
    /// slow ones.
    pub fn take(&mut self) -> Profile {
        let (mut recording, duration) = self.recorder.take();
        recording.name_members(self.scripts.loader());
        Profile::new(recording, duration, self.recorder.is_detailed)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let vm = self.scripts.vm();
        vm.probe().set_observer(None);
        // Without memory for this, each thread drops the hook at its next event.
        _ = vm.hook().stop_listening(vm, ListenerSlot::Profiler);
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}
