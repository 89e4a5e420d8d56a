//! Plain functions: without a layer and under a hotfix, on one thread and on all cores at once.

use std::hint::black_box;
use std::sync::{LazyLock, mpsc};
use std::thread;

use mlua::{Function, Lua};
use overlua::{Hotfix, Hotfixes, Patch, Sandbox, overridable};

use super::from_rust::repeat;
use super::scale::pair;
use crate::Outcome;
use crate::measure::{Build, Contender, Row, Who};

#[inline(never)]
fn unmarked(amount: i32) -> i32 {
    amount - 2
}

#[overridable]
#[inline(never)]
fn marked(amount: i32) -> i32 {
    amount - 2
}

/// Only its hotfix gives the row's result.
#[overridable]
#[inline(never)]
fn fixed(amount: i32) -> i32 {
    amount
}

const FUNCTION: &str = "function(amount) return amount - 2 end";

fn without_attribute() -> Outcome<Contender> {
    repeat(|| Ok(unmarked(black_box(5))))
}

fn without_layer() -> Outcome<Contender> {
    repeat(|| Ok(marked(black_box(5))))
}

fn under_hotfix() -> Outcome<Contender> {
    static FIX: LazyLock<overlua::Result<Hotfix>> = LazyLock::new(|| {
        let hotfixes = Hotfixes::builder().sandbox(Sandbox::new().mods(false)).install()?;
        hotfixes.apply("plain", Patch::source("fix", format!("return {{ fixed = {FUNCTION} }}")))
    });
    FIX.clone()?;
    repeat(|| Ok(fixed(black_box(5))))
}

fn own_lua_state() -> Outcome<Contender> {
    let lua = Lua::new();
    let function: Function = lua.load(FUNCTION).eval()?;
    repeat(move || {
        let _keeps_the_state = &lua;
        Ok(function.call(black_box(5))?)
    })
}

/// Has one thread for each core do all of the rounds, so a figure is still that of one call. The threads
/// end when the contender drops.
fn on_all_cores(build: Build) -> Outcome<Contender> {
    let start = |_| {
        let ((orders, inbox), (outbox, sums)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let mut contender = build().map_err(|error| error.to_string());
            for rounds in inbox {
                let own = contender.as_mut().map_err(|error| error.clone());
                _ = outbox.send(own.and_then(|run| run(rounds).map_err(|error| error.to_string())));
            }
        });
        (orders, sums)
    };
    let workers: Vec<_> = (0..thread::available_parallelism()?.get()).map(start).collect();
    Ok(Box::new(move |rounds: u64| {
        workers.iter().try_for_each(|(orders, _)| orders.send(rounds))?;
        let mut total = 0;
        for (_, sums) in &workers {
            total += sums.recv()??;
        }
        Ok(total / workers.len() as i64)
    }))
}

pub const ROWS: &[Row] = &[
    Row {
        contenders: &[(Who::Overlua, without_layer), (Who::Other, without_attribute)],
        ..pair("plain", "Plain function with no layer, and without the attribute")
    },
    Row {
        contenders: &[
            (Who::Overlua, || on_all_cores(without_layer)),
            (Who::Other, || on_all_cores(without_attribute)),
        ],
        ..pair("plain-cores", "The same on all cores at once")
    },
    Row {
        contenders: &[(Who::Overlua, under_hotfix), (Who::Other, own_lua_state)],
        ..pair("hotfix", "Plain function under a hotfix, and `Function::call`")
    },
    Row {
        contenders: &[
            (Who::Overlua, || on_all_cores(under_hotfix)),
            (Who::Other, || on_all_cores(own_lua_state)),
        ],
        ..pair("hotfix-cores", "The same hotfix on all cores at once")
    },
];
