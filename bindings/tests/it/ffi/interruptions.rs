//! Hooks that run between the steps of an access through the FFI.

use overlua::mlua::Lua;

use super::host;
use crate::host::Host;

/// A host whose scripts have `debug.sethook`, and use the FFI from the interpreter.
fn interruptible() -> Host {
    // SAFETY: the tests' scripts use only `debug.sethook`.
    let mut host = host(|builder| builder.lua(unsafe { Lua::unsafe_new() }));
    host.exec("jit.off()");
    host
}

#[test]
fn a_hook_between_any_two_instructions_may_use_another_object() {
    let counts: (i32, i32, bool) = interruptible().eval(
        "local own, other = Spawn(Native.Meter), Spawn(Native.Meter)
        local pos, rang, hooks = own.pos, own.rang, 0
        debug.sethook(function()
          hooks, other.count = hooks + 1, other.count + 1
          assert(other:add(0) == 0 and not rawequal(other.pos, pos) and other.rang ~= rang)
        end, '', 1)
        for _ = 1, 20 do
          own.count = own.count + 1
          own:add(2)
          assert(rawequal(own.pos, pos) and rawequal(own.rang, rang))
        end
        debug.sethook()
        return own.count, own.whole, other.count == hooks",
    );
    assert_eq!(counts, (20, 40, true));
}

#[test]
fn a_hook_may_change_or_destroy_the_object_at_any_instruction() {
    let deaths: i32 = interruptible().eval(
        "local deaths = 0
        for instruction = 1, 400 do
          for _, change in ipairs { 'Destroy', 'AddLayer' } do
            local o, left = Spawn(Native.Meter, { module = 'declaring' }), instruction
            o.whole = 7
            debug.sethook(function()
              left = left - 1
              if left == 0 then o[change](o, change == 'AddLayer' and 'doubling' or nil) end
            end, '', 1)
            local is_done, result = pcall(function()
              o.mana = o.whole
              return o.mana + #o.label + o.pos.x
            end)
            debug.sethook()
            if not is_done then deaths = deaths + 1 end
            assert(result == 7 or change == 'Destroy' and result.kind == 'disposed', tostring(result))
          end
        end
        return deaths",
    );
    assert!((1..400).contains(&deaths), "{deaths}");
}

/// Runs `access` once for each of its instructions, with `interruption` before that one. `prepare`
/// comes before each run.
fn interrupt(prepare: &str, interruption: &str, access: &str) {
    interruptible().exec(&format!(
        "for instruction = 1, math.huge do
          local own, other, left = Spawn(Native.Meter), Spawn(Native.Meter), instruction
          {prepare}
          debug.sethook(function()
            left = left - 1
            if left == 0 then {interruption} end
          end, '', 1)
          local is_done, problem = pcall(function() {access} end)
          debug.sethook()
          assert(is_done, problem)
          own:Destroy()
          other:Destroy()
          if left > 0 then return end
        end"
    ));
}

#[test]
fn a_stack_overflow_in_a_hook_does_not_redirect_the_interrupted_access() {
    for step in ["local _ = other.whole", "other.whole = 0", "other:add(0)", "local _ = other.rang"]
    {
        interrupt(
            &format!(
                "local deepest
                local function dive(depth, from)
                  deepest = depth
                  if depth > from then {step} end
                  dive(depth + 1, from)
                end"
            ),
            "pcall(dive, 1, math.huge) assert(not pcall(dive, 1, deepest - 50))",
            "own.whole = 1 assert(own:add(1) == 2)",
        );
    }
}

#[test]
fn an_interrupted_read_gives_no_view_that_has_taken_the_slot_of_its_own() {
    // The first new view after a collection frees the slots of dead ones, and the lowest go first.
    let renew = "for index = 1, 40 do
          if index == 21 then collectgarbage() end
          kept[index] = Spawn(Native.Meter).pos
        end";
    for path in ["own.pos", "frame.at"] {
        interrupt(
            &format!(
                "collectgarbage() local frame, kept = own.frame, {{}} {path}.x = 7 collectgarbage()"
            ),
            renew,
            &format!("assert({path}.x == 7, 'the view of another object')"),
        );
    }
}

#[test]
fn an_interrupted_read_gives_no_event_that_was_made_after_its_own_had_gone() {
    interrupt(
        "local old, others = own.rang, {}",
        "own:reset() for index = 1, 8 do others[Spawn(Native.Meter).rang] = true end",
        "local rang = own.rang assert(not others[rang], 'the event of another object')",
    );
}

#[test]
fn an_access_that_a_hook_has_ended_does_not_keep_its_receiver_alive() {
    interruptible().exec(
        "for instruction = 1, 100 do
          local weak, left = setmetatable({ Spawn(Native.Meter) }, { __mode = 'v' }), instruction
          pcall(function()
            debug.sethook(function()
              left = left - 1
              if left == 0 then error('stop') end
            end, '', 1)
            weak[1].whole = 1
            debug.sethook()
          end)
          debug.sethook()
          weak[1]:Destroy()
          collectgarbage()
          assert(weak[1] == nil, instruction)
        end",
    );
}
