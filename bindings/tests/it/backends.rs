//! What differs between Lua 5.4, Lua 5.5 and LuaJIT.

use overlua::prelude::*;

use crate::host::{Goblin, Host};

#[derive(Class, Default)]
struct Ledger {
    #[property]
    total: i64,
    #[property]
    estimate: f64,
}

#[functions]
impl Ledger {
    #[overridable]
    fn echo(&self, amount: i64) -> i64 {
        amount
    }

    #[function]
    fn next(amount: i64) -> i64 {
        amount + 1
    }
}

const EDGE: i64 = 1 << 53;

fn ledger() -> (Host, Handle<Ledger>) {
    let module = "local M = Class() function M:echo(amount) return amount end return M";
    let mut host = Host::with(|r| r.register::<Ledger>().map(drop), &[("ledger", module)]);
    host.bind::<Ledger>("ledger");
    let ledger = host.spawn::<Ledger>("ledger");
    (host, ledger)
}

#[test]
fn an_integer_crosses_exactly_or_not_at_all() {
    let (mut host, ledger) = ledger();
    for amount in [EDGE, -EDGE, EDGE + 1, -EDGE - 1, EDGE * 2, i64::MAX, i64::MIN] {
        host.world.get_mut(ledger).unwrap().total = amount;
        let outcomes = [
            host.world.get_mut(ledger).unwrap().echo(amount),
            host.scripts.eval(&mut host.world, "return ledger.total"),
            (host.scripts.set_global(&mut host.world, "amount", amount))
                .and_then(|()| host.scripts.eval(&mut host.world, "return amount")),
        ];
        for outcome in outcomes {
            match cfg!(feature = "luajit") && amount.unsigned_abs() > EDGE as u64 {
                true => drop(crate::host::says(outcome, &[&amount.to_string(), "no Lua integer"])),
                false => assert_eq!(outcome.unwrap(), amount),
            }
        }
    }
    host.exec("ledger.estimate = 2^60 assert(Native.Ledger.next(2^53 - 1) == 2^53)");
    assert_eq!(host.world.get(ledger).unwrap().estimate, (1_u64 << 60) as f64);
}

#[test]
#[cfg(not(feature = "luajit"))] // It does not survive a refused allocation.
fn running_out_of_memory_at_any_point_of_a_crossing_is_an_error() {
    let mut host = Host::new(&[]);
    let goblin = host.spawn::<Goblin>("goblin");
    host.world.get_mut(goblin).unwrap().name = "n".repeat(100);
    let script = "local other = Spawn(Native.Goblin)
        other.note = goblin.name
        goblin:attack(other)
        pcall(other.heal, other, 'much')
        Task.Start(other, function() Task.Wait(1) end)
        other:Destroy()";
    let lua = host.scripts.lua().clone();
    let mut failures = 0;
    for room in (0..).step_by(24) {
        host.exec("collectgarbage() collectgarbage()");
        lua.set_memory_limit(lua.used_memory() + room).unwrap();
        let outcome = host.scripts.exec(&mut host.world, script);
        lua.set_memory_limit(0).unwrap();
        match outcome {
            Ok(()) => break,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Limit, "{error}"),
        }
        failures += 1;
    }
    assert!(failures > 10);
    host.exec(script);
}

#[cfg(feature = "luajit")]
mod jit {
    use super::*;
    use crate::host::Actor;

    #[test]
    fn a_number_that_may_have_been_rounded_is_no_integer() {
        let (mut host, ledger) = ledger();
        host.fails("ledger.total = 2^53 + 2", &["Ledger.total", "must be an i64"]);
        host.fails("Native.Ledger.next(-2^60)", &["argument 1 (amount)"]);
        host.fails("Native.Ledger.next(2^53)", &["9007199254740993", "no Lua integer"]);
        host.fails("ledger.total = 5LL", &["must be an i64"]);
        assert_eq!(host.world.get(ledger).unwrap().total, 0);
    }

    #[test]
    fn scripts_cannot_reach_raw_memory() {
        let mut host = Host::new(&[]);
        for name in ["ffi", "string.buffer", "jit.util", "jit.profile"] {
            host.fails(&format!("local _ = 1LL require('{name}')"), &[name]);
        }
        assert!(host.eval::<bool>("return newproxy == nil and jit.attach == nil"));
    }

    #[test]
    fn a_cdata_literal_is_harmless_after_a_collection() {
        let mut host = Host::new(&[]);
        host.exec(
            "for _ = 1, 4 do collectgarbage() end
            local filler = {}
            for index = 1, 10000 do filler[index] = ('x'):rep(index % 80) .. index end
            for _ = 1, 200 do assert(not pcall(function() return (1LL).field end)) end",
        );
    }

    #[test]
    fn script_fields_and_calls_between_scripts_compile_to_one_loop() {
        let lower = "local M = Class()
            M.bonus = 2
            function M:armor() return self.plates + self.bonus end
            return M";
        let upper = "local M = Class('lower')
            function M:armor() return M.Super.armor(self) + self:helper() end
            function M:helper()
              self.seen = true
              self.seen = nil
              return self.missing or 1
            end
            return M";
        // A state of the host's own still has `jit.util`.
        let own = |builder: overlua::ScriptsBuilder| builder.lua(overlua::mlua::Lua::new());
        let mut host = Host::build(|_| Ok(()), own, &[("lower", lower), ("upper", upper)]).unwrap();
        host.bind::<Actor>("upper");
        host.spawn::<Goblin>("goblin");
        let links = "local info, links, sum = require('jit.util').traceinfo, {}, 0
            local function note(event, trace)
              if event == 'abort' then links.abort = true end
              if event == 'stop' then links[info(trace).linktype] = true end
            end
            goblin.plates = 4
            goblin:armor()
            jit.flush()
            jit.attach(note, 'trace')
            local list = {}
            for _ = 1, 10000 do sum = sum + STEP end
            jit.attach(note)
            return sum, links.loop == true, links.stitch or links.abort or false";
        let mut run = |step| host.eval::<(i32, bool, bool)>(&links.replace("STEP", step));
        assert_eq!(run("goblin:armor()"), (70_000, true, false));
        assert_eq!(run("(table.insert(list, 1) or 1)"), (10_000, true, false));
        assert_eq!(run("goblin.health"), (0, true, false));
        // A string property is a call to a C function, which shows that this test can tell.
        assert_eq!(run("#goblin.name"), (0, false, true));
    }
}
