//! The sandbox's settings.

use std::time::Duration;

/// Which scripts are confined, and their limits. By default mods are, and the host's are not.
///
/// ```
/// use overlua::Sandbox;
/// use overlua::prelude::*;
///
/// let sandbox = Sandbox::new().host_scripts(true).memory(64 << 20).instructions(100_000);
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().sandbox(sandbox).attach(&mut world)?;
///
/// let error = scripts.exec(&mut world, "while true do end").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Limit);
/// assert!(scripts.eval::<bool>(&mut world, "return io == nil")?);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sandbox {
    pub(super) mods: bool,
    host: bool,
    pub(super) instructions: u64,
    pub(super) time: Duration,
    pub(super) memory: usize,
    pub(super) native_memory: usize,
    pub(super) seed: u64,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            mods: true,
            host: false,
            instructions: 20_000_000,
            time: Duration::from_secs(10),
            memory: 256 << 20,
            native_memory: 512 << 20,
            seed: 0,
        }
    }
}

impl Sandbox {
    pub(crate) fn confines_host(&self) -> bool {
        self.host
    }

    pub(crate) fn confines_mods(&self) -> bool {
        self.mods
    }

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether mods are confined. A mod that is not can do all that the host's scripts can.
    pub fn mods(mut self, confined: bool) -> Self {
        self.mods = confined;
        self
    }

    /// Whether the host's own scripts are confined, as one more mod would be.
    pub fn host_scripts(mut self, confined: bool) -> Self {
        self.host = confined;
        self
    }

    /// How many Lua instructions a mod may use in one call from the host, to within about a
    /// thousand. The default is 20 million.
    pub fn instructions(mut self, count: u64) -> Self {
        self.instructions = count;
        self
    }

    /// How long a mod may run without a break, which catches loops over slow native functions.
    /// It is also what a mod's timers, tasks and hooks may take in all, in one tick, load, unload
    /// or reload. The default is ten seconds.
    pub fn time(mut self, limit: Duration) -> Self {
        self.time = limit;
        self
    }

    /// The size of Lua's heap, which all scripts share, at which the mod that holds the most of it
    /// is stopped or unloaded. At twice this size any script's allocation fails. The default is
    /// 256 MiB.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = bytes;
        self
    }

    /// About how much of Rust's memory each mod may keep: the objects that it has spawned, what it
    /// has stored in properties, its copies of Rust values, and its timers, tasks and listeners.
    /// What anyone has removed again does not count. The default is 512 MiB.
    pub fn native_memory(mut self, bytes: usize) -> Self {
        self.native_memory = bytes;
        self
    }

    /// Seeds `math.random`. Each mod has a generator of its own, from this seed and its name. In the
    /// [deterministic mode](crate::ScriptsBuilder::deterministic) the host's scripts have one too.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }
}
