//! The debugger, through a small client on a loopback port. The game has a thread of its own.

mod breakpoints;
mod connections;
mod stepping;
#[cfg(all(feature = "save", feature = "zip"))]
mod together;
mod values;

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use overlua::prelude::*;
use overlua::{DebugOptions, ScriptsBuilder};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

const IS_JIT: bool = cfg!(feature = "luajit");

#[derive(Clone, Default, Reflect)]
struct Point {
    x: i32,
    y: i32,
}

#[derive(Class, Default)]
struct Unit {
    #[property]
    health: i32,
    #[property]
    at: Point,
    #[property]
    bag: Vec<String>,
}

#[functions]
impl Unit {
    #[overridable]
    fn armor(&self) -> i32 {
        1
    }

    #[overridable]
    fn hit(mut this: This<'_, Self>, amount: i32) -> Result<i32> {
        let dealt = amount - this.armor()?;
        this.health -= dealt;
        Ok(dealt)
    }

    #[function]
    fn crash(&self) {
        panic!("a panic for the test");
    }
}

type Job = Box<dyn FnOnce(&Scripts, &mut World) + Send>;

/// A world that ticks whenever it has no job. Scripts have a `Unit` as `unit`.
struct Game {
    folder: TempDir,
    port: u16,
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

/// The result of a job that may be stopped in the debugger.
struct Pending<T>(Receiver<T>);

impl<T> Pending<T> {
    fn wait(self) -> T {
        self.0.recv_timeout(PATIENCE).unwrap()
    }
}

impl Game {
    fn new(files: &[(&str, &str)]) -> Self {
        Self::with(files, DebugOptions::new(0), |builder| builder)
    }

    /// The module `unit` is bound if there is one, and the mods in `mods` are loaded.
    fn with(
        files: &[(&str, &str)],
        options: DebugOptions,
        configure: fn(ScriptsBuilder) -> ScriptsBuilder,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let (jobs, waiting) = channel::<Job>();
        let (started, port) = channel();
        let thread = thread::spawn(move || {
            let mut registry = Registry::new();
            registry.register::<Unit>().unwrap();
            let mut world = World::new(registry);
            let scripts = configure(Scripts::builder().root(&root)).attach(&mut world).unwrap();
            if root.join("unit.lua").exists() {
                scripts.bind::<Unit>(&mut world, "unit").unwrap();
            }
            if root.join("mods").exists() {
                let report = scripts.load_mods(&mut world, root.join("mods")).unwrap();
                assert!(report.failed().is_empty(), "{report:?}");
            }
            let unit = Unit { health: 100, bag: vec!["rope".into()], ..Unit::default() };
            let unit = world.spawn(unit).unwrap();
            scripts.set_global(&mut world, "unit", unit).unwrap();
            started.send(scripts.debugger(options).unwrap()).unwrap();
            loop {
                match waiting.recv_timeout(Duration::from_millis(1)) {
                    Ok(job) => job(&scripts, &mut world),
                    Err(RecvTimeoutError::Timeout) => {
                        scripts.tick(&mut world, Duration::from_millis(100)).unwrap();
                    }
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        Self { folder, port: port.recv().unwrap(), jobs: Some(jobs), thread: Some(thread) }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Scripts, &mut World) -> T + Send + 'static,
    ) -> Pending<T> {
        let (done, result) = channel();
        let job: Job = Box::new(move |scripts, world| _ = done.send(job(scripts, world)));
        self.jobs.as_ref().unwrap().send(job).unwrap();
        Pending(result)
    }

    /// Starts Lua that returns an integer.
    fn eval(&self, text: &'static str) -> Pending<Result<i64, String>> {
        self.start(move |scripts, world| scripts.eval(world, text).map_err(|e| e.message().into()))
    }

    fn attach(&self) -> Client {
        let mut client = Client::connect(self.port);
        client.attach(Json::Null);
        client
    }

    /// A client with plain breakpoints in one file.
    fn break_at(&self, file: &str, lines: &[u32]) -> Client {
        let mut client = self.attach();
        let all = Vec::from_iter(lines.iter().map(|line| json!({ "line": line })));
        client.set_breakpoints(json!({ "path": self.path(file) }), all.into());
        client
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        self.jobs.take();
        if !thread::panicking() {
            self.thread.take().unwrap().join().unwrap();
        }
    }
}

struct Client {
    stream: BufReader<TcpStream>,
    seq: u64,
    events: VecDeque<Json>,
    /// The thread of the last stop, and its frames.
    thread: Json,
    frames: Vec<Json>,
}

impl Client {
    fn connect(port: u16) -> Self {
        Self::on(TcpStream::connect(("127.0.0.1", port)).unwrap())
    }

    fn on(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let stream = BufReader::new(stream);
        Self { stream, seq: 0, events: VecDeque::new(), thread: Json::Null, frames: Vec::new() }
    }

    fn attach(&mut self, arguments: Json) {
        self.ask("initialize", json!({ "adapterID": "overlua" }));
        self.ask("attach", arguments);
        self.event("initialized");
    }

    fn write(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
    }

    /// Null arguments are left out, as Helix does.
    fn send(&mut self, command: &str, arguments: Json) {
        self.seq += 1;
        let mut request = json!({ "seq": self.seq, "type": "request", "command": command });
        if !arguments.is_null() {
            request["arguments"] = arguments;
        }
        let text = request.to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes());
    }

    fn read(&mut self) -> Json {
        let mut header = String::new();
        self.stream.read_line(&mut header).unwrap();
        self.stream.read_line(&mut header).unwrap();
        let length = header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap();
        let mut body = vec![0; length];
        self.stream.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }

    /// Whether the game closes the connection, and says nothing more.
    fn is_dropped(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(length) => length == 0,
            Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
        }
    }

    fn try_ask(&mut self, command: &str, arguments: Json) -> Result<Json, String> {
        self.send(command, arguments);
        loop {
            let mut message = self.read();
            if message["type"] == "event" {
                self.events.push_back(message);
                continue;
            }
            assert_eq!(
                (&message["request_seq"], &message["command"]),
                (&json!(self.seq), &json!(command))
            );
            if message["success"] == true {
                return Ok(message["body"].take());
            }
            return Err(message["message"].as_str().unwrap().into());
        }
    }

    #[track_caller]
    fn ask(&mut self, command: &str, arguments: Json) -> Json {
        self.try_ask(command, arguments).unwrap()
    }

    /// The body of the next event, which must be of this kind.
    #[track_caller]
    fn event(&mut self, kind: &str) -> Json {
        let mut event = self.events.pop_front().unwrap_or_else(|| self.read());
        assert_eq!(event["event"], kind, "{event}");
        event["body"].take()
    }

    fn set_breakpoints(&mut self, source: Json, all: Json) -> Json {
        self.ask("setBreakpoints", json!({ "source": source, "breakpoints": all }))["breakpoints"]
            .take()
    }

    /// Each frame of a thread as `name file:line`.
    fn stack_of(&mut self, thread: Json) -> Vec<String> {
        let body = self.ask("stackTrace", json!({ "threadId": thread }));
        self.frames = body["stackFrames"].as_array().unwrap().clone();
        let show = |frame: &Json| match frame["source"]["name"].as_str() {
            Some(file) => format!("{} {file}:{}", frame["name"].as_str().unwrap(), frame["line"]),
            None => frame["name"].as_str().unwrap().to_owned(),
        };
        self.frames.iter().map(show).collect()
    }

    /// Waits for a stop, and gives its place.
    #[track_caller]
    fn stopped(&mut self, reason: &str) -> String {
        let body = self.event("stopped");
        assert_eq!(body["reason"], reason);
        self.thread = body["threadId"].clone();
        let stack = self.stack_of(self.thread.clone());
        stack.first().map(|top| top.rsplit_once("] ").unwrap().1.to_owned()).unwrap_or_default()
    }

    fn resume(&mut self) {
        self.ask("continue", json!({ "threadId": self.thread }));
    }

    #[track_caller]
    fn step(&mut self, command: &str) -> String {
        self.ask(command, json!({ "threadId": self.thread }));
        self.stopped("step")
    }

    /// Evaluates in the top frame.
    fn evaluate(&mut self, text: &str) -> Result<String, String> {
        let frame = self.frames.first().map(|frame| frame["id"].clone());
        let body = self.try_ask("evaluate", json!({ "expression": text, "frameId": frame }))?;
        Ok(body["result"].as_str().unwrap().into())
    }

    /// The number of what a path leads to, from a scope of the top frame down.
    fn find(&mut self, path: &[&str]) -> Json {
        let mut rows =
            self.ask("scopes", json!({ "frameId": self.frames[0]["id"] }))["scopes"].take();
        let mut number = Json::Null;
        for name in path {
            if !number.is_null() {
                rows = self.ask("variables", json!({ "variablesReference": number }))["variables"]
                    .take();
            }
            let row = rows.as_array().unwrap().iter().find(|row| row["name"] == *name);
            number =
                row.unwrap_or_else(|| panic!("no {name} in {rows}"))["variablesReference"].clone();
        }
        number
    }

    fn variables(&mut self, path: &[&str]) -> BTreeMap<String, String> {
        let number = self.find(path);
        let body = self.ask("variables", json!({ "variablesReference": number }));
        let text = |value: &Json| value.as_str().unwrap().to_owned();
        let rows = body["variables"].as_array().unwrap().iter();
        rows.map(|row| (text(&row["name"]), text(&row["value"]))).collect()
    }

    fn set(&mut self, path: &[&str], name: &str, value: &str) -> Result<String, String> {
        let arguments =
            json!({ "variablesReference": self.find(path), "name": name, "value": value });
        Ok(self.try_ask("setVariable", arguments)?["value"].as_str().unwrap().into())
    }
}

const UNIT: (&str, &str) = (
    "unit.lua",
    "local M = Class()
local hits = 0
function M:hit(amount)
  hits = hits + 1
  local dealt = M.Super.hit(self, amount)
  self.last = dealt
  return dealt
end

function M:armor()
  -- A comment.
  local armor = 2
  return armor
end
return M",
);

const MANIFEST: (&str, &str) = (
    "mods/hard/mod.json",
    r#"{ "name": "hard", "version": "1.0.0", "patches": { "Unit": "unit" } }"#,
);

const MOD: (&str, &str) = (
    "mods/hard/unit.lua",
    "local M = Class()
function M:hit(amount)
  for _ = 1, 5000 do amount = amount + 0 end
  local doubled = amount * 2
  for _ = 1, 5000 do amount = amount + 0 end
  local dealt = M.Super.hit(self, doubled)
  return dealt
end
return M",
);
