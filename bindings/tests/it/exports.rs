//! Free functions, constants, opaque types, glue and a host's own userdata.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use overlua::Userdata;
use overlua::mlua::{self, Function, UserData, UserDataMethods, Variadic};
use overlua::prelude::*;

use crate::host::{Actor, Host, says};

#[derive(Default)]
struct Counter {
    count: i32,
    /// Counts the values that are alive.
    _token: Rc<()>,
}

struct Stopwatch {
    counter: Counter,
    laps: u32,
}

struct Coin(i32);

impl UserData for Coin {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("worth", |_, coin, ()| Ok(coin.0));
    }
}

#[derive(Class, Default)]
struct Purse {
    #[property]
    coin: Option<Userdata<Coin>>,
    #[property]
    counter: Opaque<Counter>,
}

#[functions]
impl Purse {
    #[function]
    fn double(mut this: This<Self>, coin: Userdata<Coin>) -> Result<Userdata<Coin>> {
        let worth = std::mem::take(&mut coin.borrow_mut()?.0);
        Userdata::new(Scripts::of(this.world()).unwrap().lua(), Coin(worth * 2))
    }
}

fn free() -> Exports {
    Exports::new()
        .function("divide", &["a", "b"], |_, (a, b): (i32, i32)| match a.checked_div(b) {
            Some(quotient) => Ok((quotient, a % b)),
            None => Err(Error::custom(std::fmt::Error)),
        })
        .doc("The quotient and the remainder.")
        .constant("TITLE", "Arena")
        .doc("The game's name.")
        .function("peek", &["counter"], |_, (c,): (Opaque<Counter>,)| Ok(c.borrow()?.count))
        .function("owners", &["address"], |_, (a,): (Arc<Ipv4Addr>,)| Ok(Arc::strong_count(&a)))
        .glue("each_actor", &[("visit", "fun(actor: Actor)")], &["integer"], |lua, f: Function| {
            let actors = Scripts::with_world(lua, |scripts, world| {
                let actors = world.objects::<Actor>().into_iter();
                actors.map(|actor| scripts.to_lua(world, actor)).collect::<Result<Vec<_>>>()
            })?;
            actors.iter().try_for_each(|actor| f.call::<()>(actor))?;
            Ok(actors.len())
        })
        .glue("sum", &[("...", "integer")], &["integer"], |_, all: Variadic<i64>| {
            assert!(all.len() < 4, "too many to sum");
            Ok(all.iter().sum::<i64>())
        })
}

fn register(registry: &mut Registry) -> Result<()> {
    let counter = OpaqueType::<Counter>::new("Counter")
        .doc("Counts up.")
        .function("new", &[], |_, ()| Ok(Opaque::new(Counter::default())))
        .constant("STEP", 1)
        .field_mut("count", |counter| counter.count, |counter, count| counter.count = count)
        .doc("How far it has counted.")
        .method("is_over", &["limit"], |counter, (limit,): (i32,)| Ok(counter.count > limit))
        .method_mut("bump", &[], |counter, ()| {
            counter.count += 1;
            Ok(())
        })
        .method_with_world("run", &["text"], |world, this, (text,): (String,)| {
            let _held = this.borrow()?;
            Scripts::of(world).unwrap().exec(world, &text)
        })
        .glue("with", &[("self", "Counter"), ("f", "function")], &["any"], |_, pair| {
            let (this, f): (mlua::Value, Function) = pair;
            f.call::<mlua::Value>(this)
        });
    let stopwatch = OpaqueType::<Stopwatch>::new("Stopwatch")
        .base(|watch| &watch.counter, |watch| &mut watch.counter)
        .function("new", &["laps"], |_, (laps,)| {
            Ok(Opaque::new(Stopwatch { counter: Counter::default(), laps }))
        })
        .field("laps", |watch| watch.laps)
        .field("splits", |watch| vec![watch.laps; 2])
        .method_mut("bump", &[], |watch, ()| {
            watch.counter.count += 10;
            Ok(())
        });
    let address = OpaqueType::<Ipv4Addr>::new("Address").display();
    let address = address.field("is_private", Ipv4Addr::is_private);
    registry.export(free())?.export_type(counter)?.export_type(stopwatch)?.export_type(address)?;
    registry.register::<Purse>().map(drop)
}

fn host() -> Host {
    Host::with(register, &[])
}

fn set(host: &mut Host, name: &str, value: impl Reflect) {
    host.scripts.set_global(&mut host.world, name, value).unwrap();
}

#[test]
fn free_functions_and_constants_stand_under_native() {
    let mut host = host();
    let got: (String, i32, i32) = host.eval("return Native.TITLE, Native.divide(7, 2)");
    assert_eq!(got, ("Arena".into(), 3, 1));
    host.fails("Native.divide(7, 0.5)", &["divide: argument 2 (b) must be an i32, got 0.5"]);
    assert!(host.fails("Native.divide(7, 0)", &[]).downcast_ref::<std::fmt::Error>().is_some());
    host.fails("Native.devide(1, 1)", &["did you mean `divide`"]);
    host.fails("Native.TITLE = 'x'", &["read-only"]);
}

#[test]
fn an_opaque_value_is_shared_and_shows_only_its_chosen_members() {
    let mut host = host();
    let counter = Opaque::new(Counter::default());
    set(&mut host, "counter", counter.clone());
    set(&mut host, "again", counter.clone());
    host.exec("counter.count = 4 counter:bump() assert(counter:is_over(4) and again == counter)");
    assert_eq!(counter.borrow().unwrap().count, 5);
    assert_eq!(host.eval::<Opaque<Counter>>("return counter"), counter);
    host.exec("assert(Native.Counter().count == 0 and Native.Counter.new() ~= counter)");
    host.fails("counter.count = 'x'", &["Counter.count must be an i32"]);
    host.fails("return counter._token", &["Counter has no `_token`"]);
    host.fails("counter.cuont = 1", &["did you mean `count`"]);
    host.fails("counter.bump = 1", &["Counter.bump is read-only"]);
    host.fails("counter.is_over(1)", &["Counter.is_over: `self` must be a Counter", "colon"]);
    host.fails("Native.Address()", &["Address has no `new`"]);
    host.fails("counter:run('counter:bump()')", &["this Counter is borrowed by Rust"]);
    assert_eq!(counter.borrow().unwrap().count, 5);
}

#[test]
fn a_type_has_the_members_of_its_super_and_is_taken_for_it() {
    let mut host = host();
    host.spawn::<Purse>("purse");
    host.exec(
        "watch = Native.Stopwatch(3)
         watch:bump()
         Native.Stopwatch.Super.bump(watch)
         assert(watch.count == 11 and watch.laps == 3 and Native.peek(watch) == 11)
         assert(Native.Stopwatch.Super == Native.Counter and Native.Counter.Super == nil)
         assert(Native.Stopwatch.STEP == 1 and tostring(watch) == 'Stopwatch')
         purse.counter = watch
         assert(purse.counter == watch)",
    );
    host.fails("assert(#watch.splits == 2) watch.splits[1] = 0", &["read-only"]);
    host.fails("watch.laps = 1", &["Stopwatch.laps is read-only"]);
    host.fails("Native.Stopwatch.bump(Native.Counter())", &["must be a Stopwatch, got a Counter"]);
}

#[test]
fn a_value_behind_rc_or_arc_is_read_in_place_and_comes_back_as_that_pointer() {
    let mut host = host();
    let address = Arc::new(Ipv4Addr::new(10, 0, 0, 1));
    let counter = Rc::new(Counter { count: 2, ..Counter::default() });
    set(&mut host, "address", address.clone());
    set(&mut host, "counter", counter.clone());
    set(&mut host, "again", Opaque::<Counter>::from(counter.clone()));
    host.exec(
        "assert(tostring(address) == '10.0.0.1' and address.is_private and again == counter)",
    );
    assert_eq!(
        host.eval::<(usize, i32)>("return Native.owners(address), Native.peek(counter)"),
        (3, 2)
    );
    assert!(Rc::ptr_eq(&host.eval("return counter"), &counter));
    host.fails("counter:bump()", &["behind an `Rc` or `Arc`, so it cannot be changed"]);
    host.fails("counter.count = 1", &["Counter.count", "cannot be changed"]);
    host.fails("Native.owners(counter)", &["must be an Address that is behind an `Arc`"]);
    says(host.scripts.set_global(&mut host.world, "x", Rc::new(Cell::new(1))), &["not exported"]);
}

#[test]
fn an_opaque_value_drops_when_lua_lets_go_or_the_world_does() {
    let (mut host, token) = (host(), Rc::new(()));
    for name in ["dropped", "kept"] {
        set(&mut host, name, Opaque::new(Counter { count: 0, _token: token.clone() }));
    }
    host.exec(
        "local dropped = dropped
         setmetatable({}, {__gc = function() revived = dropped end})
         _G.dropped = nil",
    );
    (0..2).for_each(|_| host.scripts.lua().gc_collect().unwrap());
    assert_eq!(Rc::strong_count(&token), 2);
    #[cfg(not(feature = "luajit"))] // Its scripts have no finalizers.
    host.fails("return revived.count", &["must be a Counter"]);
    drop(host.world);
    assert_eq!(Rc::strong_count(&token), 1);
}

#[test]
fn glue_takes_lua_values_and_reaches_the_world_also_from_a_coroutine() {
    let mut host = host();
    host.spawn::<Actor>("actor");
    host.exec(
        "local function heal() return Native.each_actor(function(each) each:heal(2) end) end
         assert(heal() == 1 and coroutine.wrap(heal)() == 1 and actor.health == 4)
         assert(Native.sum(1, 2, 3) == 6)
         assert(Native.Stopwatch(3):with(function(watch) return watch.laps end) == 3)
         assert(select(2, pcall(Native.sum, {})).kind == 'script')",
    );
    host.fails("Native.each_actor(1)", &["each_actor: ", "function"]);
    let error = host.fails("Native.each_actor(function(a) a.health = 0.5 end)", &["Actor.health"]);
    assert_eq!(error.kind(), ErrorKind::Conversion);
    let endless = "local function f() Native.each_actor(f) end f()";
    assert_eq!(host.fails(endless, &[]).kind(), ErrorKind::Recursion);
    assert!(catch_unwind(AssertUnwindSafe(|| host.exec("pcall(Native.sum, 1, 2, 3, 4)"))).is_err());
    host.exec("assert(Native.sum() == 0)");
}

#[test]
fn a_hosts_own_userdata_passes_through_reflected_members() {
    let mut host = host();
    let purse = host.spawn::<Purse>("purse");
    let lua = host.scripts.lua().clone();
    lua.globals().set("coin", Coin(4)).unwrap();
    lua.globals().set("other", lua.create_any_userdata(1_u8).unwrap()).unwrap();
    host.exec(
        "assert(purse:double(coin):worth() == 8 and coin:worth() == 0)
         purse.coin = coin
         assert(purse.coin == coin)",
    );
    for wrong in ["other", "1", "print", "Native.Counter()", "Native.Purse"] {
        host.fails(
            &format!("purse:double({wrong})"),
            &["must be a userdata of the Rust type Coin"],
        );
    }
    let coin = host.world.get(purse).unwrap().coin.clone().unwrap();
    let mut other = self::host();
    says(other.scripts.set_global(&mut other.world, "coin", coin.clone()), &["another Lua state"]);
    drop((host, lua));
    says(coin.borrow().map(|coin| coin.0), &["is closed"]);
}

#[test]
fn the_registry_describes_exports_and_can_go_to_another_thread() {
    let mut registry = Registry::new();
    register(&mut registry).unwrap();
    let described = std::thread::spawn(move || {
        let spell = |function: &overlua::FunctionInfo| {
            let params =
                function.params().iter().map(|p| format!("{} {}", p.name(), p.type_name()));
            let (params, results) = (params.collect::<Vec<_>>(), function.result_type_names());
            format!(
                "{function} {} {params:?} {results:?} {}",
                function.has_receiver(),
                function.doc()
            )
        };
        let (counter, title) =
            (registry.opaque_type("Counter").unwrap(), registry.constants().next());
        assert_eq!((counter.doc(), title.unwrap().doc()), ("Counts up.", "The game's name."));
        assert_eq!(counter.fields().next().unwrap().doc(), "How far it has counted.");
        assert!(counter.is_writable("count"));
        assert_eq!(registry.opaque_type("Stopwatch").unwrap().base(), Some("Counter"));
        let functions = registry.functions().step_by(3).chain(counter.functions().last());
        functions.map(spell).collect::<Vec<_>>()
    });
    let expected = [
        r#"divide false ["a i32", "b i32"] ["i32", "i32"] The quotient and the remainder."#,
        r#"each_actor false ["visit fun(actor: Actor)"] ["integer"] "#,
        r#"Counter.with true ["f function"] ["any"] "#,
    ];
    assert_eq!(described.join().unwrap(), expected);
}

#[test]
fn a_clash_is_refused_and_leaves_the_registry_unchanged() {
    let mut registry = Registry::new();
    registry.register::<Purse>().unwrap().export(Exports::new().constant("Actor", 1)).unwrap();
    let fine = || Exports::new().constant("FINE", 1);
    says(registry.export(fine().constant("Purse", 1)), &["`Purse` is taken"]);
    says(registry.export(fine().constant("FINE", 2)), &["declared twice"]);
    says(registry.export(fine().constant("a b", 2)), &["letters, digits"]);
    says(
        registry.export(fine().function("f", &[], |_, (_,): (Handle<Actor>,)| Ok(()))),
        &["taken"],
    );
    says(registry.export_type(OpaqueType::<u8>::new("Actor")), &["`Actor` is taken"]);
    let own_super = OpaqueType::<u8>::new("Byte").base(|byte| byte, |byte| byte);
    says(registry.export_type(own_super), &["export `u8` before Byte"]);
    registry.export_type(OpaqueType::<u8>::new("Byte")).unwrap();
    says(registry.export_type(OpaqueType::<u8>::new("Octet")), &["is exported as Byte"]);
    assert_eq!((registry.constants().len(), registry.functions().len()), (1, 0));
    assert_eq!((registry.classes().len(), registry.opaque_types().len()), (1, 1));
}

#[test]
fn an_export_in_the_library_wins_over_each_of_overluas_own() -> Result<()> {
    let start = |exports| {
        let mut registry = Registry::new();
        registry.export(exports)?;
        let mut world = World::new(registry);
        Scripts::builder().attach(&mut world).map(|scripts| (world, scripts))
    };
    let (mut world, scripts) = start(Exports::new())?;
    let list = "local all = {} for name in pairs(require('overlua')) do all[#all + 1] = name end \
                table.sort(all) return all";
    let names = ["Event", "Fail", "Mod", "Share"];
    assert_eq!(scripts.eval::<Vec<String>>(&mut world, list)?, names);
    for name in names {
        let exports = Exports::new().function(name, &[], |_, ()| Ok(42)).in_library();
        let (mut world, scripts) = start(exports)?;
        let call = format!("return require('overlua').{name}() + Native.{name}()");
        assert_eq!(scripts.eval::<i32>(&mut world, &call)?, 84, "{name}");
    }
    Ok(())
}

#[test]
fn a_further_member_with_a_taken_name_registers_nothing() -> Result<()> {
    let mut registry = Registry::new();
    for taken in ["health", "armor", "GetId"] {
        let add = |class: &mut overlua::ClassBuilder<Actor>| {
            class.function(taken, &[], |_, ()| Ok(1));
        };
        says(registry.register_with(add).map(drop), &[taken]);
        assert_eq!(registry.classes().len(), 0);
    }
    Ok(())
}
