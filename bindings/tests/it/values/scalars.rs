//! Numbers, strings and nil on every way across.

use overlua::prelude::*;

use crate::host::{Host, module, says};

#[derive(Class, Default)]
struct Meter {
    #[property]
    count: u32,
    #[property]
    wide: u64,
    #[property]
    text: String,
    #[property]
    on_count: Event<(u32,)>,
}

#[functions]
impl Meter {
    #[overridable]
    fn add(&self, count: u32) -> u32 {
        count
    }

    #[overridable]
    fn widen(&self, wide: u64) -> u64 {
        wide
    }

    #[function]
    fn most(&self) -> u64 {
        u64::MAX
    }

    #[overridable]
    fn say(&self, text: &str) -> String {
        text.into()
    }

    #[overridable]
    fn find(&self) -> Option<i32> {
        None
    }
}

fn metered(members: &str) -> (Host, Handle<Meter>) {
    let mut host = Host::with(|r| r.register::<Meter>().map(drop), &[("m", &module(members))]);
    host.bind::<Meter>("m");
    let meter = host.spawn::<Meter>("meter");
    (host, meter)
}

#[test]
fn each_integer_type_takes_its_whole_range_and_nothing_beyond() {
    fn check<T: Reflect + Into<i64> + std::fmt::Debug>(host: &mut Host, least: T, most: T) {
        let (least, most) = (least.into(), most.into());
        for suffix in ["", ".0"] {
            for (number, fits) in
                [(least - 1, false), (least, true), (most, true), (most + 1, false)]
            {
                let read =
                    host.scripts.eval::<T>(&mut host.world, &format!("return {number}{suffix}"));
                assert_eq!(read.ok().map(Into::into), fits.then_some(number));
            }
        }
    }
    let host = &mut Host::new(&[]);
    check(host, i8::MIN, i8::MAX);
    check(host, u8::MIN, u8::MAX);
    check(host, i16::MIN, i16::MAX);
    check(host, u16::MIN, u16::MAX);
    check(host, i32::MIN, i32::MAX);
    check(host, u32::MIN, u32::MAX);
    says(host.scripts.eval::<i64>(&mut host.world, "return 2^63"), &["must be an i64"]);
    says(host.scripts.eval::<usize>(&mut host.world, "return -1"), &["must be a usize"]);
}

#[test]
fn what_is_no_integer_is_refused_as_a_property_an_argument_a_result_and_in_a_broadcast() {
    let (mut host, meter) = metered("function M:add() return wrong end");
    host.exec("meter.count = 7");
    for wrong in ["-1", "2^32", "12.3", "0/0", "math.huge", "'12'", "true", "nil", "{}", "meter"] {
        host.exec(&format!("wrong = {wrong}"));
        for error in [
            host.fails("meter.count = wrong", &["Meter.count must be a u32"]),
            host.fails("require('m').Overridden.add(meter, wrong)", &["Meter.add", "(count)"]),
            host.fails("meter.on_count:Broadcast(wrong)", &["argument 1 must be a u32"]),
            says(host.world.get_mut(meter).unwrap().add(1), &["Meter.add in `m`", "a u32"]),
        ] {
            assert_eq!(error.kind(), ErrorKind::Conversion, "{wrong}");
        }
    }
    assert_eq!(host.world.get(meter).unwrap().count, 7);
}

#[test]
fn an_integer_that_lua_cannot_hold_is_an_error_that_names_the_member() {
    let (mut host, meter) = metered("function M:widen() print('ran') return 0 end");
    host.world.get_mut(meter).unwrap().wide = u64::MAX;
    let most = &*u64::MAX.to_string();
    host.fails("return meter.wide", &["Meter.wide", most]);
    host.fails("return meter:most()", &["Meter.most", most]);
    says(host.world.get_mut(meter).unwrap().widen(u64::MAX), &["Meter.widen", "(wide)", most]);
    says(host.scripts.set_global(&mut host.world, "big", u64::MAX), &["`big`", most]);
    assert!(host.printed().is_empty());
}

#[test]
fn a_float_rounds_to_nearest_and_keeps_what_is_no_number() {
    let mut host = Host::new(&[]);
    let floats: (f32, f32, f32, f64) = host.eval("return 0.1, 16777217, -math.huge, 3");
    assert_eq!(floats, (0.1, 16_777_216.0, f32::NEG_INFINITY, 3.0));
    assert!(host.eval::<f32>("return 0/0").is_nan());
    says(host.scripts.eval::<f64>(&mut host.world, "return '1.5'"), &["must be an f64"]);
}

#[test]
fn a_string_crosses_whole_and_only_as_utf8() {
    let (mut host, meter) =
        metered("function M:say(text) return text == 'bad' and '\\xff' or text end");
    for text in ["", "a\0b", "敌人", &"long".repeat(10_000)] {
        assert_eq!(host.world.get_mut(meter).unwrap().say(text).unwrap(), text);
    }
    says(host.world.get_mut(meter).unwrap().say("bad"), &["Meter.say", "UTF-8"]);
    host.fails("require('m').Overridden.say(meter, '\\xc3')", &["Meter.say", "(text)", "UTF-8"]);
    host.fails("meter.text = 'old' meter.text = '\\xff'", &["Meter.text", "UTF-8"]);
    host.fails("meter.text = 12", &["Meter.text must be a string"]);
    assert_eq!(host.world.get(meter).unwrap().text, "old");
    assert_eq!(host.eval::<char>("return '敌'"), '敌');
    says(host.scripts.eval::<char>(&mut host.world, "return 'ab'"), &["\"ab\""]);
}

#[test]
fn nil_is_none_and_a_missing_result_is_not() {
    let (mut host, meter) = metered("function M:find() if gives then return nil end end");
    says(host.world.get_mut(meter).unwrap().find(), &["Meter.find in `m`", "got nothing"]);
    says(host.world.batch::<Meter>().find(), &["got nothing"]);
    says(host.world.call::<Option<i32>>(meter, "find", ()), &["got nothing"]);
    says(host.scripts.eval::<Option<i32>>(&mut host.world, ""), &["got nothing"]);
    says(host.scripts.eval::<bool>(&mut host.world, "return nil"), &["got nil"]);
    host.exec("gives = true");
    assert_eq!(host.world.get_mut(meter).unwrap().find().unwrap(), None);
}
