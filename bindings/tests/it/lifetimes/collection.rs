use overlua::Holder;

use super::*;

#[test]
fn a_cycle_through_both_heaps_survives_whole_with_a_root_and_goes_in_one_collection() {
    let mut host = host();
    let a: Handle = host.eval(
        "local a, b = node(), node()
        a.next, b.back, b:data().both = b, a, function() return a, b end
        function a:check() assert(self.next.back == self and self.next:data().both() == self) end
        return a",
    );
    let root = host.world.root(a).unwrap();
    assert_eq!(host.world.collect().unwrap(), 0);
    host.scripts.set_global(&mut host.world, "a", a).unwrap();
    host.exec("collectgarbage() a:check() a = nil");
    drop(root);
    assert_eq!(host.world.collect().unwrap(), 2);
    assert_eq!(host.eval::<i32>("return ended"), 2);
}

#[test]
fn whatever_lua_would_keep_keeps_an_object() {
    let holders = [
        "hold = it",
        "hold = { { it } }",
        "hold = { [it] = true }",
        "hold = setmetatable({}, { it })",
        "hold = function() return it end",
        "hold = setmetatable({ [it] = {} }, { __mode = 'v' })",
        "local key = {} hold = { setmetatable({ [key] = it }, { __mode = 'k' }), { { key } } }",
        "hold = setmetatable({ name = it }, { __mode = 'k' })",
        "hold = coroutine.create(function() return it end)",
        "hold = coroutine.wrap(function(kept) coroutine.yield() return kept end) hold(it)",
        "hold = coroutine.wrap(function(...) coroutine.yield() return ... end) hold(1, it)",
        "hold = coroutine.wrap(function() return { node(), coroutine.yield() } end) hold() it:Destroy()",
        "hold = coroutine.create(function(kept) error(kept:GetId()) end) coroutine.resume(hold, it)",
    ];
    for holder in holders {
        let mut host = host();
        host.exec(&format!("local it = node() node() {holder}"));
        assert_eq!(host.world.collect().unwrap(), 1, "{holder}");
        host.exec("hold = nil");
        assert_eq!(host.world.collect().unwrap(), 1, "{holder}");
    }
}

#[test]
fn weak_tables_keep_no_object() {
    let mut host = host();
    host.exec(
        "local a, b, c = node(), node(), node()
        values = setmetatable({ a }, { __mode = 'v' })
        keys = setmetatable({ [b] = { b, c } }, { __mode = 'k' })",
    );
    assert_eq!(host.world.collect().unwrap(), 3);
}

#[test]
fn a_value_that_the_host_holds_through_mlua_keeps_its_object() {
    let mut host = host();
    let [first, second] = [(); 2].map(|()| host.world.spawn(Node::default()).unwrap());
    let value = host.scripts.to_lua(&host.world, first).unwrap();
    let data = host.scripts.lua().create_any_userdata(()).unwrap();
    data.set_user_value(host.scripts.to_lua(&host.world, second).unwrap()).unwrap();
    assert_eq!(host.world.collect().unwrap(), 0);
    drop((value, data));
    assert_eq!(host.world.collect().unwrap(), 2);
}

#[test]
fn an_owned_objects_script_fields_hold_until_it_ends() {
    let mut host = host();
    let owner: Handle = host.eval(
        "local owner = Spawn(Native.Actor, { module = 'watched' })
        owner.pet, owner:data().toy = node(), node()
        return owner",
    );
    assert_eq!(host.world.collect().unwrap(), 0);
    host.world.destroy(owner).unwrap();
    assert_eq!(host.world.collect().unwrap(), 2);
}

#[test]
fn deinitialize_cannot_save_a_collected_object_but_can_spawn_another() {
    let mut host = host();
    host.exec("node().check = function(self) saved, heir = self, node() end");
    assert_eq!(host.world.collect().unwrap(), 1);
    assert_eq!(host.world.collect().unwrap(), 0);
    host.exec("assert(not IsValid(saved) and IsValid(heir) and ended == 1)");
}

#[test]
fn flushing_or_collecting_inside_a_call_is_an_error_that_frees_nothing() {
    let mut host = host();
    host.exec("node() node():QueueDestroy()");
    let inside = |lua: &overlua::mlua::Lua| {
        Scripts::with_world(lua, |_, world| Ok([world.collect().map(drop), world.flush()]))
    };
    for outcome in host.scripts.with_lua(&mut host.world, inside).unwrap() {
        crate::host::says(outcome, &["while a script or a layer is running"]);
    }
    assert_eq!(host.world.collect().unwrap(), 2);
}

#[test]
fn a_collection_works_at_the_memory_limit_and_leaves_luas_settings() {
    let mut host = host();
    host.exec("for _ = 1, 1000 do Spawn(Native.Node) end");
    let lua = host.scripts.lua().clone();
    lua.gc_collect().unwrap();
    let limit = lua.used_memory();
    lua.set_memory_limit(limit).unwrap();
    assert_eq!(host.world.collect().unwrap(), 1000);
    assert!(lua.set_memory_limit(0).unwrap() == limit);
    assert!(lua.load("return collectgarbage('isrunning')").eval::<bool>().unwrap());
}

#[test]
fn a_coroutine_too_deep_to_read_keeps_every_object_with_a_warning() {
    let mut host = host();
    host.exec(
        "local function dive(n) if n == 0 then coroutine.yield() else dive(n - 1) end end
        deep = coroutine.wrap(dive) deep(5000) node()",
    );
    let given = crate::host::warnings(|| assert_eq!(host.world.collect().unwrap(), 0));
    assert!(given[0].contains("4096 calls deep"));
    host.exec("deep()");
    assert_eq!(host.world.collect().unwrap(), 1);
}

#[test]
fn the_path_to_an_object_goes_through_lua() {
    let mut host = host();
    let (first, second, lost): (Handle, Handle, Handle) = host.eval(
        "local first, second = node(), node()
        first.friends = { 0, second }
        cache = { recent = node() }
        cache.recent.next = first
        return first, second, node()",
    );
    let why = |object| host.world.why_alive(object).unwrap();
    assert_eq!(why(first).to_string(), "a script, at _G.cache.recent -> Node#3.next -> Node#1");
    assert_eq!(why(second).to_string(), "a script, at Node#1.friends[2] -> Node#2");
    assert_eq!((why(lost).holder(), host.world.object_count()), (Holder::Nothing, 4));
}

#[test]
fn a_script_reads_writes_and_holds_a_boxed_value() {
    let mut host = host();
    let boxed = host.world.boxed(5).unwrap().handle();
    host.scripts.set_global(&mut host.world, "box", boxed).unwrap();
    host.world.collect().unwrap();
    host.exec("box.value = box.value + 1 box = nil");
    assert_eq!(host.world.get(boxed).unwrap().value, 6);
    assert_eq!(host.world.collect().unwrap(), 1);
}

#[test]
fn a_long_chain_that_changes_heap_at_each_link_takes_no_recursion() {
    let mut host = host();
    host.exec(
        "for i = 1, 100000 do
          local new = Spawn(Native.Node)
          if i % 2 == 0 then new.next = head else new.field = head end
          head = new
        end",
    );
    assert_eq!(host.world.collect().unwrap(), 0);
    host.exec("head = nil");
    assert_eq!(host.world.collect().unwrap(), 100_000);
}
