use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, LightUserData, Lua, Table};

use super::{portable, *};

/// Runs `script` with a C closure over a table, and that table.
fn run(function: ffi::lua_CFunction, script: &str) {
    let lua = Lua::new();
    let table: Table = lua.create_table().unwrap();
    table.set("marker", LightUserData(std::ptr::without_provenance_mut(9))).unwrap();
    // SAFETY: the call is protected, and the functions here expect a table as their upvalue.
    let make =
        unsafe { with_c_api(&lua, &table, |state| ffi::lua_pushcclosure(state, function, 1)) };
    let function: Function = make.unwrap();
    let values = "local f, t = ...; local values = { n = 16, nil, true, false, 0, -1, 2^53, 0.5, \
                  -0.0, math.huge, 'short', ('long'):rep(50), {}, print, function() end, \
                  coroutine.create(print), io.stdout }\n";
    lua.load(format!("{values}{script}")).call::<()>((function, table)).unwrap();
}

#[test]
fn values_read_as_the_c_api_reads_them() {
    unsafe extern "C-unwind" fn compare(state: *mut lua_State) -> c_int {
        // SAFETY: these indexes are acceptable, and there is room.
        unsafe {
            let same = top(state) == portable::top(state)
                && (1..=3).all(|index| {
                    peek(state, index) == portable::peek(state, index)
                        && table_address(state, index) == portable::table_address(state, index)
                })
                && (1..=top(state)).all(|at| integer(state, at) == portable::integer(state, at));
            push_bool(state, same);
        }
        1
    }
    run(
        compare,
        "for i = 1, values.n do assert(f(values[i]) and f(1, values[i]), i) end assert(f())",
    );
}

#[test]
fn the_first_item_of_a_list_has_the_address_that_the_c_api_gives() {
    unsafe extern "C-unwind" fn compare(state: *mut lua_State) -> c_int {
        // SAFETY: the first argument is a table, which the registry holds meanwhile. There is room.
        unsafe {
            ffi::lua_pushvalue(state, 1);
            let reference = ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX);
            let list = Held::new(state, 1, reference);
            let found = [address_of_first(state, list), portable::address_of_first(state, list)];
            ffi::luaL_unref(state, ffi::LUA_REGISTRYINDEX, reference);
            push_bool(state, found == [portable::table_address(state, 2); 2] && top(state) == 2);
        }
        1
    }
    run(compare, "for i = 1, values.n do assert(f({ values[i] }, values[i]), i) end");
}

#[test]
fn a_look_up_finds_what_a_raw_read_finds() {
    unsafe extern "C-unwind" fn compare(state: *mut lua_State) -> c_int {
        // SAFETY: the upvalue is a table, and there is room.
        unsafe {
            let same = match (look_up(state, 1, 1), portable::look_up(state, 1, 1)) {
                (Found::Function, Found::Function) => ffi::lua_rawequal(state, 2, 3) != 0,
                (Found::Other, other) => {
                    matches!(other, Found::Other | Found::Nothing)
                        || ffi::lua_type(state, 1) != ffi::LUA_TSTRING
                        || ffi::lua_rawlen(state, 1) > 40
                }
                (own, other) => own == other && top(state) == 1,
            };
            push_bool(state, same);
        }
        1
    }
    let script = "
        for size = 1, 200 do
          t['key' .. size] = values[size % values.n]
          if size % 3 == 0 then t['key' .. size - 1] = nil end
          if size % 50 == 0 then collectgarbage() end
          for probe = 0, size + 1 do assert(f('key' .. probe), probe) end
        end
        for i = 2, values.n do t[values[i]] = i end
        for i = 1, values.n do assert(f(values[i]), i) end
        assert(f('marker'))";
    run(compare, script);
}

#[test]
fn pushed_values_survive_a_growing_stack() {
    unsafe extern "C-unwind" fn fill(state: *mut lua_State) -> c_int {
        // SAFETY: each push has its room.
        unsafe {
            for round in 0..500 {
                if !reserve(state, 5) {
                    return 0;
                }
                push_int(state, round);
                push_float(state, 0.5);
                push_bool(state, round % 2 == 0);
                push_nil(state);
                push_int(state, -1);
                truncate(state, top(state) - 1);
            }
            top(state)
        }
    }
    let script = "
        assert(select('#', f()) == 2000)
        local all = { f() }
        for round = 0, 499 do
          local at = round * 4
          assert(all[at + 1] == round and all[at + 2] == 0.5)
          assert(all[at + 3] == (round % 2 == 0) and all[at + 4] == nil)
        end";
    run(fill, script);
}

#[test]
fn a_cleared_table_is_empty_and_takes_new_fields() {
    unsafe extern "C-unwind" fn clear(state: *mut lua_State) -> c_int {
        // SAFETY: the script passes one table, and there is room.
        unsafe { clear_table(state) };
        1
    }
    let script = "
        for size = 0, 40 do
          for _, key in ipairs{ tostring, function(i) return i end, function() return {} end } do
            local full = {}
            for i = 1, size do full[key(i)] = values[i % values.n] end
            assert(next(f(full)) == nil and #full == 0, size)
            collectgarbage('step')
            for i = 1, size do full[tostring(i)] = i end
            for i = 1, size do assert(full[tostring(i)] == i) end
          end
        end";
    run(clear, script);
}

#[test]
fn no_nan_is_pushed_as_a_value_of_another_type() {
    unsafe extern "C-unwind" fn nans(state: *mut lua_State) -> c_int {
        // SAFETY: a C function has room for these.
        unsafe {
            for tag in 0..16 {
                push_float(state, f64::from_bits(u64::MAX - (tag << 47)));
            }
        }
        16
    }
    run(nans, "for i = 1, 16 do local nan = select(i, f()) assert(nan ~= nan, i) end");
}

#[test]
fn strings_and_items_read_as_the_c_api_reads_them() {
    unsafe extern "C-unwind" fn compare(state: *mut lua_State) -> c_int {
        // SAFETY: the script passes a value, a table and a key, and there is room.
        unsafe {
            let key = ffi::lua_tointeger(state, 3) as u32;
            ffi::lua_pushvalue(state, 2);
            let is_there = replace_with_item(state, key);
            ffi::lua_pushvalue(state, 2);
            let same = is_there == portable::replace_with_item(state, key)
                && top(state) == if is_there { 5 } else { 3 }
                && (!is_there || ffi::lua_rawequal(state, 4, 5) != 0)
                && is_string(state, 1) == portable::is_string(state, 1)
                && (!is_string(state, 1) || bytes(state, 1) == portable::bytes(state, 1));
            push_bool(state, same);
        }
        1
    }
    let script = "
        values[1000] = 'far'
        for key = 0, 1001 do
          assert(f(values[key], values, key) and f(('a\\0'):rep(40):sub(1, key), {}, key), key)
        end";
    run(compare, script);
}

#[test]
fn a_hook_finds_the_function_that_the_c_api_finds() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    /// How many calls were of Lua functions, and on how many the two have disagreed.
    static COUNTS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    unsafe extern "C-unwind" fn hook(state: *mut lua_State, _: *mut ffi::lua_Debug) {
        // SAFETY: the thread is running a hook.
        unsafe {
            let same = is_in_c(state) == portable::is_in_c(state)
                && running_lines(state) == portable::running_lines(state);
            COUNTS[0].fetch_add((running_lines(state) == (3, 5)).into(), Relaxed);
            COUNTS[1].fetch_add((!same).into(), Relaxed);
        }
    }
    unsafe extern "C-unwind" fn start(state: *mut lua_State) -> c_int {
        // SAFETY: a hook may be set at any time.
        unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCALL, 0) };
        0
    }
    run(start, "f()\nlocal function g(...)\nreturn select('#', ...)\nend\ng(1, 2) pcall(g)");
    assert_eq!(COUNTS.each_ref().map(|count| count.load(Relaxed)), [2, 0]);
}

#[test]
fn the_vendored_lua_passes_the_probe() {
    check_layout(&Lua::new()).unwrap();
}
