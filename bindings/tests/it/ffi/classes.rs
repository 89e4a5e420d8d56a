//! Classes with every kind of member that the FFI serves, and with some that it must leave alone.

use overlua::mlua::Function;
use overlua::prelude::*;
use overlua::{Delegate, Event};

#[derive(Reflect, Clone, Copy, Default)]
pub struct Point {
    pub x: i32,
    pub y: f32,
    pub seen: bool,
}

#[derive(Reflect, Clone, Default)]
pub struct Frame {
    pub at: Point,
    pub spare: Option<Point>,
    pub label: String,
}

#[derive(Class, Default)]
pub struct Meter {
    #[property]
    pub tiny: i8,
    #[property]
    pub count: u32,
    #[property]
    pub whole: i32,
    #[property]
    pub wide: i64,
    #[property]
    pub size: usize,
    #[property]
    pub single: f32,
    #[property]
    pub double: f64,
    #[property]
    pub lit: bool,
    #[property(readonly)]
    pub serial: i32,
    #[property(notify)]
    pub level: i32,
    #[property]
    pub pos: Point,
    #[property]
    pub frame: Frame,
    #[property]
    pub goal: Option<Point>,
    #[property(readonly)]
    pub home: Point,
    #[property(notify)]
    pub aim: Point,
    #[property]
    pub label: String,
    #[property]
    pub rang: Event<(i32,)>,
    #[property]
    pub asked: Delegate<(i32,), i32>,
    pub callback: Option<Function>,
    pub loud: Loud,
}

/// A number whose `+=` runs Lua.
#[derive(Default)]
pub struct Loud(pub Option<Function>);

impl std::ops::AddAssign<i32> for Loud {
    fn add_assign(&mut self, amount: i32) {
        self.0.iter().for_each(|function| function.call(amount).unwrap());
    }
}

const MOST: i32 = 100;

#[functions]
impl Meter {
    #[getter]
    fn twice(&self) -> i64 {
        i64::from(self.whole) * 2
    }

    #[overridable]
    pub fn add(&mut self, amount: i32) -> i32 {
        self.whole = self.whole.wrapping_add(amount);
        self.whole
    }

    #[function]
    fn nudge(&mut self, #[default(1.0)] by: f32) {
        let next = self.pos.y + by;
        self.pos.y = next.abs().min(MOST as f32);
    }

    #[function]
    fn toggle(&mut self, on: bool) -> bool {
        self.lit = self.lit != on;
        self.lit
    }

    #[function]
    fn scale(&mut self, by: f64) -> f64 {
        self.count = self.count.wrapping_add(1);
        by * by / by
    }

    #[function]
    const fn widen(&mut self, by: i64) -> i64 {
        self.count = self.count.wrapping_add(1);
        by.wrapping_mul(4)
    }

    #[function]
    fn mix(&self, a: u8, b: bool, c: f32, d: i16) -> f64 {
        if b { a as f64 } else { c as f64 + d as f64 }
    }

    #[function]
    fn divide(&mut self, by: i32) -> i32 {
        self.count += 1;
        MOST / by
    }

    #[function]
    fn report(&mut self, amount: i32) {
        self.callback.iter().for_each(|function| function.call(amount).unwrap());
    }

    #[function]
    fn shout(&mut self, amount: i32) {
        self.loud += amount;
    }

    #[function]
    fn reset(&mut self) {
        self.goal = None;
        self.frame = Frame::default();
        self.wide = i64::MAX;
        (self.rang, self.asked) = Default::default();
    }
}

/// Its `add` is no leaf, though that of its base is.
#[derive(Class, Default)]
pub struct Gauge {
    #[base]
    pub meter: Meter,
}

#[functions]
impl Gauge {
    #[overrides(Meter)]
    fn add(&mut self, amount: i32) -> i32 {
        self.meter.report(amount);
        -amount
    }

    #[function]
    fn inherited(&self) -> i32 {
        self.whole
    }
}

/// Here `self.x` runs the host's code.
#[derive(Class, Default)]
pub struct Wrapper {
    inner: Point,
}

impl std::ops::Deref for Wrapper {
    type Target = Point;

    fn deref(&self) -> &Point {
        &self.inner
    }
}

#[functions]
impl Wrapper {
    #[function]
    fn through(&self) -> i32 {
        self.x
    }
}

#[derive(Class, Default)]
pub struct Outer {
    wrapper: Wrapper,
}

#[functions]
impl Outer {
    #[function]
    fn through(&self) -> i32 {
        self.wrapper.x
    }
}
