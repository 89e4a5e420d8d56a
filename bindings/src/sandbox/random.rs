//! The generator behind `math.random`, for a confined scope or a deterministic host.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Function, Lua, Table, Value};

use crate::scope::Scope;

/// Puts `random` and `randomseed` into a `math` library, and starts the scope's generator.
pub(super) fn add_random(
    lua: &Lua,
    chunk: &str,
    maths: &Table,
    fail: Function,
    scope: &Scope,
    seed: u64,
) -> mlua::Result<()> {
    let draw = generator(lua, seed, scope)?;
    lua.load(include_str!("random.lua")).set_name(chunk).call((maths, draw, fail))
}

/// `draw(seed, second)` gives 64 random bits as an integer and as a fraction, after seeding if asked to.
///
/// This is SplitMix64. Replays depend on its numbers, so they must be the same in every version.
fn generator(lua: &Lua, seed: u64, scope: &Scope) -> mlua::Result<Function> {
    fn mix(state: u64) -> u64 {
        let bits = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }
    let name = scope.name().map_or("", |name| name);
    let first = name.bytes().fold(mix(seed), |state, byte| mix(state ^ u64::from(byte)));
    let state = scope.generator().get_or_init(|| Rc::new(Cell::new(first))).clone();
    lua.create_function(move |_, (seed, second): (Value, Option<f64>)| {
        // What a float cannot hold of a large integer still counts. `mix` leaves zero as it is.
        let seed = match seed {
            Value::Integer(seed) => {
                Some((seed as f64, seed.wrapping_sub(seed as f64 as i64) as u64))
            }
            Value::Number(seed) => Some((seed, 0)),
            _ => None,
        };
        let second = mix(mix(second.unwrap_or(0.0).to_bits()));
        let start =
            seed.map_or(state.get(), |(seed, rest)| mix(seed.to_bits() ^ mix(rest) ^ second));
        state.set(start.wrapping_add(0x9e37_79b9_7f4a_7c15));
        let bits = mix(state.get());
        Ok((bits as i64, (bits >> 11) as f64 / (1_u64 << 53) as f64))
    })
}
