//! Each Lua allocation of an operation fails in turn.

use std::cell::Cell;
use std::ffi::c_void;
use std::time::Duration;

use overlua::mlua::{Lua, ffi};
use overlua::prelude::*;

use super::zoo::{self, Point, Zoo, ZooFunctions};
use crate::host::{Actor, Host};

/// Stands in front of a Lua state's allocator, and refuses a run of its requests for more memory.
struct Miser {
    lua: Lua,
    allocator: ffi::lua_Alloc,
    data: *mut c_void,
    requests: Cell<u64>,
    refused: std::ops::Range<u64>,
}

unsafe extern "C" fn allocate(
    miser: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: the data is the `Miser` that installed this function, which restores the old one.
    let miser = unsafe { &*miser.cast::<Miser>() };
    if new > if block.is_null() { 0 } else { old } {
        let request = miser.requests.replace(miser.requests.get() + 1);
        if miser.refused.contains(&request) {
            return std::ptr::null_mut();
        }
    }
    // SAFETY: the request goes on as it came.
    unsafe { (miser.allocator)(miser.data, block, old, new) }
}

impl Miser {
    /// Runs `body`, and says whether a request was refused.
    fn during<R>(lua: &Lua, refused: std::ops::Range<u64>, body: impl FnOnce() -> R) -> (R, bool) {
        // Only with a limit does `mlua` expect that an allocation can fail.
        lua.set_memory_limit(1 << 40).unwrap();
        let mut data = std::ptr::null_mut();
        // SAFETY: the state is open.
        let allocator = unsafe { ffi::lua_getallocf(lua.state(), &mut data) };
        let miser = Miser { lua: lua.clone(), allocator, data, requests: Cell::new(0), refused };
        // SAFETY: `miser` stays where it is until its drop puts the old allocator back.
        unsafe { ffi::lua_setallocf(lua.state(), allocate, (&raw const miser).cast_mut().cast()) };
        (body(), miser.requests.get() > miser.refused.start)
    }
}

impl Drop for Miser {
    fn drop(&mut self) {
        // SAFETY: this is the allocator that the state had.
        unsafe { ffi::lua_setallocf(self.lua.state(), self.allocator, self.data) };
    }
}

fn module(parent: &str, word: &str) -> String {
    format!(
        "local M = Class({parent})
         M.word = '{word}'
         function M:Initialize(args)
           self.{word}_log, M.Data(self).args = {{}}, args
           self.on_hit:Add(self, M.hear)
           Timer.Start{{ duration = 1, callback = M.hear, owner = self }}
         end
         function M:hear(_, text) self.heard = {{ text }} end
         function M:trail() return M.word .. ' ' .. self.Super.trail(self) end
         function M:carry(name, to) to.y = self.pos.y return M.Super.carry(self, name .. '!', to) end
         return M"
    )
}

/// What a failed operation must leave as it was.
fn observe(host: &mut Host, object: Handle<Zoo>) -> (usize, String, usize, Vec<overlua::Override>) {
    let listeners = host.world.get(object).unwrap().on_hit.listener_count();
    (
        host.world.object_count(),
        host.trail(object),
        listeners,
        host.world.overrides_on(object).unwrap(),
    )
}

fn set_up() -> (Host, Handle<Zoo>) {
    let texts = [module("", "old"), module("", "low"), module("'low'", "top")];
    let mut host =
        Host::with(zoo::register, &[("old", &texts[0]), ("low", &texts[1]), ("top", &texts[2])]);
    host.bind::<Zoo>("old");
    let object = host.spawn::<Zoo>("object");
    host.write("old", &module("", "new"));
    (host, object)
}

fn fail_each_allocation(operation: impl Fn(&mut Host, Handle<Zoo>) -> Result<()>) {
    let (mut clean, object) = set_up();
    let before = observe(&mut clean, object);
    operation(&mut clean, object).unwrap();
    let after = observe(&mut clean, object);
    let (mut failures, stride) = (0, (1000 / super::rounds(1000)).max(1) as usize);
    // Lua asks again after an emergency collection, so one failure takes two refusals.
    for length in [2, u64::MAX / 2] {
        for first in (0..).step_by(stride) {
            let (mut host, object) = set_up();
            let lua = host.scripts.lua().clone();
            let (outcome, refused) =
                Miser::during(&lua, first..first + length, || operation(&mut host, object));
            if let Err(error) = outcome {
                failures += 1;
                assert!(error.message().contains("not enough memory"), "request {first}: {error}");
                assert_eq!(observe(&mut host, object), before, "request {first}: {error}");
                operation(&mut host, object).unwrap();
            }
            assert_eq!(observe(&mut host, object), after, "request {first}");
            host.world
                .objects::<Actor>()
                .into_iter()
                .for_each(|object| host.world.destroy(object).unwrap());
            host.scripts.tick(&mut host.world, Duration::from_secs(2)).unwrap();
            if !refused {
                break;
            }
        }
    }
    assert!(failures > 0, "the operation allocates nothing");
    println!("{failures} failed allocations");
}

#[test]
fn a_spawn_from_rust_leaves_nothing_behind() {
    fail_each_allocation(|host, _| {
        host.world.spawn_with(Zoo::default(), Spawn::new().module("top").arg("n", "text")).map(drop)
    });
}

#[test]
fn a_spawn_from_lua_leaves_nothing_behind() {
    let text = "Spawn(Native.Zoo, { module = 'top', args = {}, properties = { numbers = { 1 } }, tag = 'new' })";
    fail_each_allocation(|host, _| host.scripts.exec(&mut host.world, text));
}

#[test]
fn a_bind_leaves_nothing_half_installed() {
    fail_each_allocation(|host, object| {
        host.scripts.bind_object(&mut host.world, object, "top").map(drop)
    });
    fail_each_allocation(|host, _| host.scripts.patch::<Zoo>(&mut host.world, "top").map(drop));
}

#[test]
fn a_call_fails_cleanly() {
    fail_each_allocation(|host, object| {
        host.world.get_mut(object)?.carry("a name", &mut Point::default()).map(drop)
    });
}

#[test]
fn a_broadcast_fails_cleanly() {
    fail_each_allocation(|host, object| host.world.get_mut(object)?.ring());
}

#[test]
fn a_reload_leaves_the_old_version() {
    fail_each_allocation(|host, _| host.scripts.reload(&mut host.world, "old"));
}

#[test]
fn the_old_version_is_whole_even_if_its_table_has_shrunk_and_cannot_grow() {
    let members =
        "for i = 1, 100 do M['n' .. i] = i end function M:trail() return M.n100 .. '' end";
    let mut host = Host::new(&[("m", &crate::host::module(members))]);
    host.bind::<Actor>("m");
    let (actor, lua) = (host.spawn::<Actor>("actor"), host.scripts.lua().clone());
    let starve = lua.create_function(|lua, ()| lua.set_memory_limit(1)).unwrap();
    lua.globals().set("starve", starve).unwrap();
    let churn = "for i = 1, 500 do M[i + 0.5] = i M[i + 0.5] = nil end starve() M.big = {}";
    crate::host::says(host.reload("m", &crate::host::module(churn)), &["not enough memory"]);
    lua.set_memory_limit(0).unwrap();
    assert_eq!(host.trail(actor), "100");
    host.exec("assert(actor.n1 == 1 and rawget(require('m'), 'n50') == 50 and actor.big == nil)");
}
