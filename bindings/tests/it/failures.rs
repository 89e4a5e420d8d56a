//! Re-entry, errors, panics and dead objects.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, says};

#[derive(Class, Default)]
struct Probe {
    token: Rc<()>,
    #[property]
    level: i32,
}

#[derive(Debug, PartialEq)]
struct Refused(i32);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "refused {}", self.0)
    }
}

impl std::error::Error for Refused {}

#[functions]
impl Probe {
    #[overridable]
    fn echo(&self, text: String) -> String {
        text
    }

    #[overridable]
    fn again(mut this: This<Self>, text: &str) -> Result<String> {
        this.echo(text.into())
    }

    #[overridable]
    fn split(&self, total: &mut i32) -> (i32, Option<i32>) {
        *total -= 1;
        (1, None)
    }

    #[function]
    fn fail(&self, panics: bool) -> Result<(), Refused> {
        let _held = self.token.clone();
        assert!(!panics, "on purpose");
        Err(Refused(7))
    }

    #[function]
    fn swap(mut this: This<Self>, back: bool) -> Result<bool> {
        let (handle, other) = (this.handle(), World::new(Registry::new()));
        let mut old = std::mem::replace(this.world(), other);
        old.get_mut(handle)?.level = 5;
        let refused =
            catch_unwind(AssertUnwindSafe(|| this.level)).is_err() && this.echo("".into()).is_err();
        if back {
            *this.world() = old;
        }
        Ok(refused)
    }
}

fn probed(members: &str) -> (Host, Handle<Probe>) {
    let module = format!("local M = Class()\n{members}\nreturn M");
    let mut host = Host::with(|registry| registry.register::<Probe>().map(drop), &[("m", &module)]);
    host.bind::<Probe>("m");
    let probe = host.spawn::<Probe>("probe");
    (host, probe)
}

fn echo(host: &mut Host, probe: Handle<Probe>, text: &str) -> Result<String> {
    host.world.get_mut(probe)?.echo(text.into())
}

#[test]
fn an_override_reads_and_writes_the_object_that_is_dispatching_and_its_caller() {
    let module = "return { armor = function(self) self.health = self.health + 100 a.health = a.health + 10 return 2 end }";
    let mut host = Host::new(&[("m", module)]);
    host.bind::<Actor>("m");
    let (a, b) = (host.spawn::<Actor>("a"), host.spawn::<Actor>("b"));
    assert_eq!(host.world.get_mut(a).unwrap().attack(b).unwrap(), 3);
    assert_eq!(host.eval::<(i32, i32)>("return a.health, b.health"), (11, 97));
    assert_eq!(host.eval::<(i32, i32)>("return a:attack(a), a.health"), (3, 119));
}

#[test]
fn an_outer_argument_is_intact_after_re_entry() {
    let (mut host, probe) = probed(
        "function M:echo(text) return (text == 'outer' and self:again('inner') or '') .. text end",
    );
    assert_eq!(echo(&mut host, probe, "outer").unwrap(), "innerouter");
}

#[test]
fn an_override_that_destroys_its_object_finishes_and_storage_drops_once() {
    let (mut host, probe) = probed("function M:echo(text) self:Destroy() return text end");
    let mut this = host.world.get_mut(probe).unwrap();
    let token = this.token.clone();
    assert_eq!(this.echo("last".into()).unwrap(), "last");
    assert_eq!((this.level, Rc::strong_count(&token)), (0, 2));
    assert_eq!(this.echo("".into()).unwrap_err().kind(), ErrorKind::Disposed);
    drop(this);
    assert_eq!(Rc::strong_count(&token), 1);
}

#[test]
fn a_dead_object_keeps_its_identity_and_nothing_else() {
    let mut host = Host::new(&[]);
    host.spawn::<Actor>("holder");
    let goblin = host.spawn::<Goblin>("dead");
    host.exec("dead.note, holder.target, heal = 1, dead, dead.heal");
    host.world.destroy(goblin).unwrap();
    host.spawn::<Goblin>("new");
    for text in [
        "return dead.health",
        "return dead.note",
        "dead.note = 2",
        "heal(dead, 1)",
        "dead:Destroy()",
    ] {
        let error = host.fails(text, &["Goblin#2 has been destroyed", "exec:1"]);
        assert_eq!((error.kind(), error.id()), (ErrorKind::Disposed, Some(2)));
    }
    host.exec(
        "assert(holder.target == dead and dead ~= new and dead:GetId() == 2 and dead:IfAlive() == nil)
         assert(not dead:IsValid() and not IsValid(dead) and not IsValid(nil) and IsValid(new))
         assert(tostring(dead) == 'Goblin#2 (destroyed)')
         local _, problem = pcall(heal, dead, 1)
         assert(problem.kind == 'disposed' and problem.id == 2 and ('' .. problem) == tostring(problem))
         dead = nil collectgarbage()
         assert(holder.target == holder.target and holder.target:GetId() == 2)",
    );
}

#[test]
fn a_wrong_or_missing_result_names_the_function_and_the_module() {
    let (mut host, probe) =
        probed("function M:echo(text) if text == 'number' then return 1 end end");
    let error = says(echo(&mut host, probe, "number"), &[]);
    assert_eq!(error.message(), "Probe.echo in `m`: the result must be a string, got 1 (m.lua:2)");
    assert_eq!(error.layer(), Some("m"));
    says(echo(&mut host, probe, ""), &["Probe.echo in `m`", "got nothing"]);
}

#[test]
fn several_results_and_mutable_scalars_cross_in_both_directions() {
    let (mut host, probe) = probed(
        "function M:split(total) if total == 0 then return 1 end
           local a, b, left = M.Super.split(self, total) return a + 1, b, left * 2 end",
    );
    let mut total = 5;
    assert_eq!(host.world.get_mut(probe).unwrap().split(&mut total).unwrap(), (2, None));
    assert_eq!(total, 8);
    says(host.world.get_mut(probe).unwrap().split(&mut 0), &["result 2", "got nothing"]);
}

#[test]
fn a_wrong_argument_names_the_function_the_parameter_and_the_line() {
    let mut host = Host::new(&[]);
    host.spawn::<Goblin>("goblin");
    let error = host.fails("\ngoblin:heal(12.3)", &[]);
    assert_eq!(
        error.message(),
        "Goblin.heal: argument 1 (amount) must be an i32, got 12.3 (exec:2)"
    );
    host.fails("goblin:heal(1, 2)", &["takes 1 argument, got 2"]);
    host.fails("goblin.health = 2^31", &["Goblin.health must be an i32"]);
    assert_eq!(host.eval::<i32>("goblin:heal(12.0) return goblin.health"), 12);
}

#[test]
fn a_dot_for_a_colon_and_a_colon_for_a_dot_are_named_as_the_cause() {
    let module = "local M = Class()
        function M:take_damage(amount) return amount * 2 end
        function M:armor() return self.Super:armor() end
        function M:trail() return M.Overridden:trail() end
        return M";
    let mut host = Host::new(&[("m", module)]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    for text in [
        "x.heal(1)",
        "x.take_damage(1)",
        "x.attack(x)",
        "x.GetId()",
        "x:armor()",
        "x:trail()",
        "Native.Actor:bounty(1)",
    ] {
        host.fails(text, &["colon"]);
    }
}

#[test]
fn an_error_names_the_layer_at_fault_and_never_falls_through() {
    let low = "local M = Class()\nfunction M:take_damage() require('helper').fail() end\nreturn M";
    let top = "local M = Class('low')\nfunction M:take_damage(n) return 1 + M.Super.take_damage(self, n) end\nreturn M";
    let mut host = Host::new(&[
        ("low", low),
        ("top", top),
        ("helper", "return { fail = function() error('oops') end }"),
    ]);
    host.bind::<Actor>("top");
    let actor = host.spawn::<Actor>("actor");
    let error = says(host.world.get_mut(actor).unwrap().take_damage(5), &["helper.lua:1: oops"]);
    assert_eq!((error.kind(), error.layer()), (ErrorKind::Script, Some("low")));
    assert!(
        ["low.lua:2", "top.lua:2"].iter().all(|line| error.traceback().unwrap().contains(line)),
        "{error}"
    );
    assert_eq!(host.world.get(actor).unwrap().health, 0);
}

#[test]
fn endless_recursion_through_rust_is_an_error_on_a_small_stack() {
    let run = || {
        let (mut host, probe) =
            probed("function M:echo(text) self.level = self.level + 1 return self:again(text) end");
        let error = says(echo(&mut host, probe, "x"), &["more than 96 deep"]);
        assert_eq!(error.kind(), ErrorKind::Recursion);
        assert_eq!(host.eval::<i32>("return probe.level"), 96);
        assert_eq!(
            host.fails("local function f() return 1 + f() end f()", &[]).kind(),
            ErrorKind::Recursion
        );
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
#[cfg(feature = "lua54")]
fn an_overflow_after_a_failed_check_for_room_is_a_recursion_error_too() {
    let text = "collectgarbage('stop')
        local function f() return 1 + f() end
        local function crowded(...)
          assert(not coroutine.resume(coroutine.create(table.unpack), {}, 1, 600000))
          f()
        end
        crowded(table.unpack({}, 1, 500000))";
    let error = Host::new(&[]).fails(text, &["stack overflow", "error in error handling"]);
    assert_eq!(error.kind(), ErrorKind::Recursion);
}

#[test]
fn a_hosts_error_survives_lua_and_its_destructors_run() {
    let (mut host, probe) = probed(
        "function M:echo() local _, problem = pcall(self.fail, self, false) error(problem) end",
    );
    let error = says(echo(&mut host, probe, ""), &["refused 7"]);
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Custom, Some(&Refused(7))));
    assert_eq!(Rc::strong_count(&host.world.get(probe).unwrap().token), 1);
}

#[test]
fn a_panic_passes_every_pcall_and_leaves_the_world_usable() {
    let (mut host, probe) =
        probed("function M:echo(text) load(text)() swallowed = true return '' end");
    for text in [
        "probe:fail(true)",
        "pcall(pcall, probe.fail, probe, true)",
        "xpcall(probe.fail, tostring, probe, true)",
        "coroutine.resume(coroutine.create(probe.fail), probe, true)",
        "pcall(probe.again, probe, 'probe:fail(true)')",
    ] {
        let panic = catch_unwind(AssertUnwindSafe(|| echo(&mut host, probe, text))).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"on purpose"), "{text}");
        assert!(host.eval::<bool>("return swallowed == nil and pcall(error) == false"), "{text}");
        assert_eq!(Rc::strong_count(&host.world.get(probe).unwrap().token), 1);
    }
}

#[test]
fn a_native_body_that_swaps_the_world_out_aliases_nothing() {
    let (mut host, _) = probed("");
    assert_eq!(host.eval::<(bool, i32)>("return probe:swap(true), probe.level"), (true, 5));
    let error = host.fails("probe:swap(false) return probe.level", &[]);
    assert_eq!(error.kind(), ErrorKind::WrongWorld);
}

#[test]
fn dropping_scripts_or_a_layer_changes_nothing() {
    let (Host { mut world, scripts, .. }, probe) = probed("function M:echo() return 'lua' end");
    drop(scripts);
    assert_eq!(world.get_mut(probe).unwrap().echo("".into()).unwrap(), "lua");
}

#[test]
fn a_caught_error_has_its_fields_and_reads_as_its_message() {
    let mut host = Host::new(&[("m", "return { armor = function() error('dent') end }")]);
    host.exec(
        "local goblin = Spawn(Native.Goblin, { module = 'm', tag = 'boss' })
         local _, failed = pcall(goblin.take_damage, goblin, 1)
         assert(failed.kind == 'script' and failed.layer == 'm' and failed.id == nil)
         assert(failed.message == 'm.lua:1: dent' and failed .. '!' == tostring(failed) .. '!')
         assert(('%s'):format(failed) == failed.message)
         goblin:Destroy()
         local _, dead = pcall(function() return goblin.health end)
         assert(dead.class == 'Goblin' and dead.tag == 'boss' and dead.layer == nil)
         print(failed)",
    );
    assert_eq!(host.printed(), ["m.lua:1: dent"]);
}

#[test]
fn any_value_that_an_override_raises_is_an_error_of_its_layer() {
    let printable = "setmetatable({}, { __tostring = function() return 'told' end })";
    for (value, part) in [("nil", "nil"), ("7", "7"), ("{}", "table"), (printable, "told")] {
        let (mut host, probe) = probed(&format!("function M:echo() error({value}) end"));
        let error = says(echo(&mut host, probe, ""), &[part]);
        assert_eq!((error.kind(), error.layer()), (ErrorKind::Script, Some("m")));
    }
}

#[test]
fn a_hosts_error_keeps_its_type_through_several_crossings() {
    let (mut host, probe) = probed(
        "function M:echo(text)
           if #text == 3 then self:fail(false) end
           return coroutine.wrap(self.again)(self, text .. 'x')
         end",
    );
    let error = says(echo(&mut host, probe, ""), &["refused 7"]);
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Custom, Some(&Refused(7))));
}

#[test]
#[cfg(not(feature = "luajit"))] // Its scripts have no finalizers.
fn a_finalizer_that_runs_between_calls_cannot_touch_an_object() {
    let (mut host, probe) = probed("");
    host.exec(
        "collectgarbage('stop')
         setmetatable({}, { __gc = function()
           _, written = pcall(function() probe.level = 1 end)
           _, called = pcall(function() probe:Destroy() end)
         end })",
    );
    host.scripts.lua().gc_collect().unwrap();
    host.exec("assert(written.kind == 'wrong_world' and called.kind == 'wrong_world')");
    assert_eq!(host.world.get(probe).unwrap().level, 0);
}

#[test]
fn the_words_of_a_scripts_own_error_do_not_decide_its_kind() {
    let mut host = Host::new(&[]);
    for text in ["the inventory has a stack overflow", "not enough memory for a wish"] {
        assert_eq!(host.fails(&format!("error('{text}')"), &[text]).kind(), ErrorKind::Script);
    }
}
