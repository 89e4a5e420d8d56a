//! A whole frame under the debugger.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::game_loop::{FRAME, army, frame, march};
use crate::Outcome;
use crate::game::Game;
use crate::measure::{Contender, Row, Who};

/// The breakpoint is in the soldiers' own file, in `Initialize`, which has run for the last time.
const REQUESTS: [&str; 3] = [
    r#""initialize""#,
    r#""attach""#,
    r#""setBreakpoints","arguments":{"source":{"name":"soldier.lua"},"breakpoints":[{"line":11}]}"#,
];

fn attach(game: &mut Game) -> Outcome<TcpStream> {
    let mut client = TcpStream::connect(("127.0.0.1", game.scripts.debugger(0)?))?;
    for (seq, request) in (1..).zip(REQUESTS) {
        let text = format!(r#"{{"seq":{seq},"type":"request","command":{request}}}"#);
        write!(client, "Content-Length: {}\r\n\r\n{text}", text.len())?;
    }
    client.set_read_timeout(Some(Duration::from_millis(1)))?;
    let mut answers = String::new();
    for _ in 0..10_000 {
        game.scripts.tick(&mut game.world, Duration::ZERO)?;
        // This ends with a timeout, and keeps what it has read.
        _ = client.read_to_string(&mut answers);
        if answers.contains(r#""line":11"#) && answers.contains(r#""verified":true"#) {
            return Ok(client);
        }
    }
    Err(format!("the breakpoint is not set: {answers}").into())
}

fn debugged_frame() -> Outcome<Contender> {
    let mut game = army(Game::new()?)?;
    let client = attach(&mut game)?;
    let mut frames = march(game, false)?;
    Ok(Box::new(move |rounds| {
        let _attached = &client;
        frames(rounds)
    }))
}

pub const ROW: Row = Row {
    key: "debugger",
    title: "A frame with a debugger and a breakpoint elsewhere, and without",
    contenders: &[(Who::Overlua, debugged_frame), (Who::Other, frame)],
    ..FRAME
};
