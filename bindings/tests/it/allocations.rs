//! Crossings with scalar values allocate nothing, on Rust's heap or on Lua's.

use overlua::mlua::Function;
use overlua::prelude::*;

use crate::heap::allocations_of;
use crate::host::*;

#[derive(Class, Default)]
struct Gauge {
    #[property]
    level: i32,
    #[property]
    ratio: f32,
    #[property]
    ticks: u64,
    #[property]
    next: Option<Handle<Gauge>>,
}

#[functions]
impl Gauge {
    #[overridable]
    fn mix(
        &mut self,
        level: i32,
        ratio: f32,
        on: bool,
        other: Option<Handle<Gauge>>,
    ) -> (i32, f64) {
        (self.level, self.ratio, self.next) = (level, ratio, other);
        (level + i32::from(on), ratio.into())
    }

    #[overridable]
    fn bump(&self, count: &mut i32) {
        *count += 1;
    }

    #[overridable]
    fn scale(level: i32) -> i32 {
        level * 2
    }
}

fn layer(link: &str) -> String {
    format!(
        "local M = Class()
         function M:mix(...) return {link}.mix(self, ...) end
         function M:bump(count) return {link}.bump(self, count) end
         function M.scale(level) return M.Overridden.scale(level) end
         return M"
    )
}

/// Runs `check` with no layer, and again under each further one.
fn under_each_layer(check: impl Fn(&mut Host, Handle<Gauge>)) {
    let links = ["M.Overridden", "M.Super", "self.Super", "self.Overridden"];
    let mut host = Host::with(|registry| registry.register::<Gauge>().map(drop), &[]);
    // A JIT would allocate for its traces, and a collection would shrink the stacks.
    host.exec("if jit then jit.off() end collectgarbage('stop')");
    let gauge = host.spawn::<Gauge>("gauge");
    check(&mut host, gauge);
    for (index, link) in links.into_iter().enumerate() {
        host.write(&format!("layer{index}"), &layer(link));
        host.patch::<Gauge>(&format!("layer{index}"));
        check(&mut host, gauge);
    }
}

/// The first run fills caches and grows stacks.
#[track_caller]
fn allocates_nothing_when_warm(mut work: impl FnMut()) {
    work();
    assert_eq!(allocations_of(|| (0..100).for_each(|_| work())), 0);
}

#[test]
fn a_call_from_rust_allocates_nothing() {
    under_each_layer(|Host { world, .. }, gauge| {
        allocates_nothing_when_warm(|| {
            let (mut this, mut count) = (world.get_mut(gauge).unwrap(), 0);
            assert_eq!(this.mix(3, 0.5, true, Some(gauge)).unwrap(), (4, 0.5));
            assert_eq!(this.mix(3, 0.5, false, None).unwrap(), (3, 0.5));
            this.bump(&mut count).unwrap();
            assert_eq!(Gauge::scale(this.world(), count).unwrap(), 2);
        });
    });
}

#[test]
fn calls_and_property_accesses_from_lua_allocate_nothing() {
    let text = "
        assert(gauge:mix(3, 0.5, true, gauge) == 4 and gauge:mix(3.0, 1, false) == 3)
        assert(gauge:bump(1) == 2 and Native.Gauge.scale(4) == 8)
        gauge.level, gauge.ratio, gauge.ticks, gauge.next = 7, 0.25, 9, gauge
        assert(gauge.level == 7 and gauge.ratio == 0.25 and gauge.ticks == 9 and gauge.next == gauge)";
    under_each_layer(|Host { world, scripts, .. }, _| {
        let work: Function = scripts.lua().load(text).into_function().unwrap();
        allocates_nothing_when_warm(|| scripts.with_lua(world, |_| work.call::<()>(())).unwrap());
    });
}

#[test]
fn the_count_sees_both_heaps() {
    let Host { mut world, scripts, .. } = Host::new(&[]);
    let work: Function =
        scripts.lua().load("local t = { ('x'):rep(1e6) }").into_function().unwrap();
    assert!(allocations_of(|| scripts.with_lua(&mut world, |_| work.call::<()>(())).unwrap()) > 0);
    assert_eq!(allocations_of(|| drop(std::hint::black_box(Box::new(1)))), 1);
}
