//! Who may attach, and clients that misbehave.

use std::net::TcpListener;

use super::*;

#[test]
fn a_connection_that_does_not_start_as_the_protocol_is_dropped() {
    let game = Game::new(&[]);
    let framed = |body: &str| format!("Content-Length: {}\r\n\r\n{body}", body.len());
    let initialize = framed(r#"{"seq":1,"type":"request","command":"initialize"}"#);
    for opening in [
        format!("POST / HTTP/1.1\r\nHost: localhost\r\n{initialize}"),
        "G".into(),
        "Content-Length: 99999999999\r\n\r\n".into(),
        format!("Content-Length: 2{}", " ".repeat(1000)),
        framed("{"),
        framed(&"[".repeat(5000)),
        framed(r#"{"seq":1,"type":"request","command":"attach"}"#),
    ] {
        let mut client = Client::connect(game.port);
        client.write(opening.as_bytes());
        assert!(client.is_dropped(), "{opening}");
    }
    let _silent = Vec::from_iter((0..20).map(|_| Client::connect(game.port)));
    assert_eq!(game.attach().evaluate("1 + 1").unwrap(), "2");
}

#[test]
fn only_one_client_with_the_token_is_admitted() {
    let game = Game::with(&[], DebugOptions::new(0).token("sesame"), |builder| builder);
    let refusal = |arguments| {
        let mut client = Client::connect(game.port);
        client.ask("initialize", Json::Null);
        assert_eq!(client.evaluate("1").unwrap_err(), "send `attach` first");
        let refusal = client.try_ask("attach", arguments).unwrap_err();
        assert!(client.is_dropped());
        refusal
    };
    for wrong in [Json::Null, json!({ "token": "sesam" }), json!({ "token": "sesamo" })] {
        assert_eq!(refusal(wrong), "the `token` is wrong or missing");
    }
    for _ in 0..2 {
        let mut client = Client::connect(game.port);
        client.attach(json!({ "token": "sesame" }));
        assert_eq!(refusal(json!({ "token": "sesame" })), "another client is attached");
        client.ask("disconnect", Json::Null);
    }
}

#[test]
fn the_game_goes_on_when_its_client_leaves_in_any_way() {
    let ways: [fn(Client) -> Option<Client>; 4] = [
        |_| None,
        |mut client| {
            client.ask("disconnect", Json::Null);
            Some(client)
        },
        |mut client| {
            client.write(b"nonsense");
            Some(client)
        },
        // It asks for more than the socket holds, and never reads.
        |mut client| {
            let long = json!({ "expression": "error(('x'):rep(1000000))" });
            (0..50).for_each(|_| client.send("evaluate", long.clone()));
            Some(client)
        },
    ];
    for leave in ways {
        let game = Game::new(&[UNIT]);
        let mut client = game.break_at("unit.lua", &[4, 12]);
        let dealt = game.eval("return unit:hit(5)");
        client.stopped("breakpoint");
        let _kept = leave(client);
        assert_eq!(dealt.wait(), Ok(3));
    }
}

#[test]
fn requests_with_any_arguments_are_answered() {
    const COMMANDS: &str = "initialize attach setBreakpoints setExceptionBreakpoints threads pause \
        configurationDone stackTrace scopes variables setVariable evaluate loadedSources source nothing";
    const KEYS: &str = "threadId frameId variablesReference name value expression source \
        sourceReference breakpoints filters startFrame levels";
    let values = json!([
        null, true, -1, 0, 1, 2, 3, 4, 5, 1.5, u64::MAX, "", "self", "hits", "\0", [], [null], {},
        { "name": "x" }, { "sourceReference": 9 }, [{ "line": 0 }], [{ "line": u32::MAX }],
    ]);
    let values = values.as_array().unwrap();
    let game = Game::new(&[UNIT]);
    let mut client = game.break_at("unit.lua", &[4]);
    let dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    client.find(&["Locals", "self"]);
    let mut random = fastrand::Rng::with_seed(1);
    for command in COMMANDS.split_whitespace().flat_map(|command| [command; 100]) {
        let mut pick = || random.choice(values).unwrap().clone();
        let fields = KEYS.split_whitespace().map(|key| (key.to_owned(), pick())).collect();
        for arguments in [Json::Object(fields), pick()] {
            let error = client.try_ask(command, arguments.clone()).err().unwrap_or_default();
            assert!(!error.contains("panicked"), "{command} {arguments}");
        }
    }
    client.ask("continue", Json::Null);
    assert_eq!(dealt.wait(), Ok(3));
}

#[test]
fn a_client_may_count_lines_from_zero() {
    let game = Game::new(&[UNIT]);
    let mut client = Client::connect(game.port);
    client.ask("initialize", json!({ "linesStartAt1": false }));
    client.ask("launch", Json::Null);
    client.event("initialized");
    client.set_breakpoints(json!({ "path": game.path("unit.lua") }), json!([{ "line": 12 }]));
    let _armor = game.eval("return unit:armor()");
    assert_eq!(client.stopped("breakpoint"), "unit.lua:12");
    assert_eq!(client.evaluate("armor").unwrap(), "2");
}

#[test]
fn the_builder_can_wait_for_a_client_and_the_worlds_end_tells_it() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_owned();
    fs::write(root.join("unit.lua"), UNIT.1).unwrap();
    // The game cannot say which port it has got while it waits, so this finds a free one.
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let game = thread::spawn(move || {
        let mut registry = Registry::new();
        registry.register::<Unit>().unwrap();
        let builder = Scripts::builder().root(root).naming_rule(|_| Some("unit".into()));
        builder
            .debugger(DebugOptions::new(port).wait(true))
            .attach(&mut World::new(registry))
            .unwrap();
    });
    let mut client = loop {
        assert!(!game.is_finished());
        match TcpStream::connect(("127.0.0.1", port)) {
            Ok(stream) => break Client::on(stream),
            Err(_) => thread::sleep(Duration::from_millis(5)),
        }
    };
    client.attach(Json::Null);
    client
        .set_breakpoints(json!({ "path": folder.path().join("unit.lua") }), json!([{ "line": 2 }]));
    client.ask("configurationDone", Json::Null);
    assert_eq!(client.stopped("breakpoint"), "unit.lua:2");
    client.resume();
    client.event("terminated");
    game.join().unwrap();
}

#[test]
fn stopping_gives_back_the_port_the_hook_and_the_compiler() {
    let mut world = World::new(Registry::new());
    let scripts = Scripts::builder().attach(&mut world).unwrap();
    // SAFETY: the state is open.
    let has_hook = || unsafe {
        overlua::mlua::ffi::lua_gethook(scripts.lua().current_thread().state()).is_some()
    };
    let mut compiles =
        || scripts.eval::<bool>(&mut world, "return jit ~= nil and (jit.status())").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(
        scripts.debugger(taken.local_addr().unwrap().port()).unwrap_err().kind(),
        ErrorKind::Io
    );
    scripts.debugger(DebugOptions::new(0).token("")).unwrap_err();
    assert_eq!((has_hook(), compiles()), (false, IS_JIT));
    let port = scripts.debugger(0).unwrap();
    assert!(scripts.debugger(0).unwrap_err().message().contains("listening already"));
    assert_eq!((has_hook(), compiles()), (true, false));
    scripts.stop_debugger();
    assert_eq!((has_hook(), compiles()), (false, IS_JIT));
    assert_eq!(scripts.debugger(port).unwrap(), port);
}

#[test]
fn a_hosts_hook_gets_only_its_own_events_and_outlasts_the_debugger() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static LINES: AtomicU32 = AtomicU32::new(0);
    let game = Game::new(&[UNIT]);
    game.start(|scripts, _| {
        let hook = scripts.lua().set_hook(overlua::mlua::HookTriggers::EVERY_LINE, |_, at| {
            assert_eq!(at.event(), overlua::mlua::debug::DebugEvent::Line);
            LINES.fetch_add((at.source().source.as_deref() == Some("=eval")).into(), Relaxed);
            Ok(overlua::mlua::VmState::Continue)
        });
        hook.unwrap();
    })
    .wait();
    let mut client = game.break_at("unit.lua", &[12]);
    let lines = || {
        game.eval("local a = 1\nlocal b = 2\nreturn a + b").wait().unwrap();
        LINES.swap(0, Relaxed)
    };
    assert_eq!(lines(), 3);
    game.start(|scripts, _| scripts.stop_debugger()).wait();
    client.event("terminated");
    assert_eq!(lines(), 3);
}

#[test]
fn a_hosts_hook_hears_the_calls_of_c_functions_that_the_debugger_skips() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let game = Game::new(&[UNIT]);
    let _client = game.break_at("unit.lua", &[12]);
    game.start(|scripts, _| {
        let hook = scripts.lua().set_hook(overlua::mlua::HookTriggers::ON_CALLS, |_, at| {
            let is_marked = at.names().name.as_deref() == Some("marked");
            CALLS.fetch_add(is_marked.into(), Relaxed);
            Ok(overlua::mlua::VmState::Continue)
        });
        hook.unwrap();
    })
    .wait();
    let text = "local marked = math.abs\nreturn marked(-1) + marked(-2)";
    assert_eq!(game.eval(text).wait().unwrap(), 3);
    assert_eq!(CALLS.load(Relaxed), 2);
}
