//! A server for the Debug Adapter Protocol.
//!
//! Other threads only read the socket. The game's thread answers each request: in a tick, in the
//! debug hook while a script runs, or in a loop inside that hook while the game is stopped.
#![forbid(unsafe_code)]

mod breakpoints;
mod evaluate;
mod hearing;
mod options;
mod requests;
mod server;
mod sources;
mod stepping;
mod stop;
mod threads;
mod values;
mod wire;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use mlua::Thread;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};
use serde_json::{Value as Json, json};

pub use options::DebugOptions;

use self::breakpoints::Breakpoints;
use self::evaluate::Evaluator;
use self::server::{MOST_WAITING, Message, Server};
use self::stepping::{Step, Visits};
use self::stop::Stop;
use self::wire::Client;
use crate::binding::Binder;
use crate::convert::Converter;
use crate::loader::Loader;
use crate::scope::{Scope, Scopes};
use crate::time::Time;
use crate::vm::{HookMask, ListenerSlot, Part, Restore, Vm, contain};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message.into())
}

/// The scripts that are being debugged.
struct Program {
    binder: Rc<Binder>,
    loader: Rc<Loader>,
    time: Rc<Time>,
    main_thread: Thread,
    evaluator: Evaluator,
}

impl Program {
    fn vm(&self) -> &Vm {
        self.binder.vm()
    }

    fn scopes(&self) -> &Scopes {
        self.binder.scopes()
    }

    fn converter(&self) -> &Converter {
        self.binder.converter()
    }

    /// The scope whose code a chunk is.
    fn scope_of(&self, chunk: &[u8]) -> Rc<Scope> {
        self.scopes().of_account(self.scopes().accounts().author(chunk).flatten())
    }
}

/// Where the game stops next, besides at breakpoints.
enum Mode {
    Run,
    /// At the next line of any script, for this reason.
    NextLine(&'static str),
    Step(Step),
}

/// One world's debugger, from when it starts to listen.
pub(crate) struct Debugger {
    this: Weak<Self>,
    program: Program,
    server: Server,
    client: RefCell<Option<Arc<Client>>>,
    /// What Lua's line numbers are ahead of the client's.
    line_shift: Cell<u32>,
    first_column: Cell<u32>,
    is_configured: Cell<bool>,
    breakpoints: Breakpoints,
    stops_at_errors: Cell<bool>,
    /// The host's call in which an error was last raised, and its address if it was a table.
    last_raised: Cell<(u64, Option<usize>)>,
    mode: RefCell<Mode>,
    /// Whether a tick has passed since the mode was set.
    has_ticked: Cell<bool>,
    visits: Visits,
    stop: RefCell<Option<Rc<Stop>>>,
    /// See [`Stop::last_number`].
    last_number: Cell<u32>,
    /// Whether the debugger itself is at work, so that it must not react to events.
    is_busy: Cell<bool>,
    /// Whether the hook's events have to be chosen again.
    has_changed: Cell<bool>,
    /// Whether line events are turned on and off as functions are called.
    follows_calls: Cell<bool>,
    is_closed: Cell<bool>,
}

impl Debugger {
    /// Starts to listen, and waits for a client if `options` say so.
    pub(crate) fn start(
        binder: &Rc<Binder>,
        loader: &Rc<Loader>,
        time: &Rc<Time>,
        options: DebugOptions,
    ) -> Result<Rc<Self>> {
        let vm = binder.vm();
        if !vm.is_open() || !vm.is_outermost() {
            return Err(invalid("the debugger can start only between the calls of a live world"));
        }
        if options.token.as_deref() == Some("") {
            return Err(invalid("the debugger's token is empty"));
        }
        let program = Program {
            binder: binder.clone(),
            loader: loader.clone(),
            time: time.clone(),
            main_thread: vm.lua().current_thread(),
            evaluator: Evaluator::new(vm)?,
        };
        let server = Server::start(options.port, options.token).map_err(|error| {
            let message = format!("the debugger cannot listen on port {}: {error}", options.port);
            Error::new(ErrorKind::Io, message)
        })?;
        let debugger = Rc::new_cyclic(|this| Self {
            this: this.clone(),
            program,
            server,
            client: RefCell::default(),
            line_shift: Cell::new(0),
            first_column: Cell::new(1),
            is_configured: Cell::new(false),
            breakpoints: Breakpoints::default(),
            stops_at_errors: Cell::new(false),
            last_raised: Cell::default(),
            mode: RefCell::new(Mode::Run),
            has_ticked: Cell::new(false),
            visits: Visits::default(),
            stop: RefCell::default(),
            last_number: Cell::new(0),
            is_busy: Cell::new(false),
            has_changed: Cell::new(true),
            follows_calls: Cell::new(false),
            is_closed: Cell::new(false),
        });
        options.announce.inspect(|announce| announce(debugger.port(), options.waits));
        let started = debugger.work(|| {
            while options.waits && !debugger.is_configured.get() && debugger.serve_next(None) {}
            Ok(())
        });
        started.inspect_err(|_| debugger.close()).map(|()| debugger)
    }

    pub(crate) fn port(&self) -> u16 {
        self.server.port()
    }

    /// Answers the client at the start of a tick. A pause stops the game here, if no script has run
    /// for a whole frame.
    pub(crate) fn tick(&self, world: &mut World) -> Result<()> {
        self.work(|| {
            self.serve_waiting(world)?;
            let is_pausing = matches!(*self.mode.borrow(), Mode::NextLine("pause"));
            if is_pausing && self.has_ticked.replace(true) {
                self.stay(world, self.program.main_thread.clone(), json!({ "reason": "pause" }));
            }
            Ok(())
        })
    }

    /// Says goodbye to the client, and gives the hook back. The port closes when this drops.
    pub(crate) fn close(&self) {
        self.event("terminated", Json::Null);
        self.detach();
        self.is_closed.set(true);
        let vm = self.program.vm();
        if vm.try_lua().is_some() {
            // Without memory for this the hook stays, and finds no listener.
            _ = vm.hook().stop_listening(vm, ListenerSlot::Debugger);
        }
    }

    /// Does the debugger's own work, which counts for no mod and in no profile, and then sets the
    /// hook's events.
    fn work(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _busy = Restore::set(&self.is_busy, true);
        let work = || self.program.vm().probe().unobserved(|| work().and(self.choose_events()));
        self.program.scopes().with_clocks_stopped(work)
    }

    fn choose_events(&self) -> Result<()> {
        if !self.has_changed.take() || self.is_closed.get() {
            return Ok(());
        }
        let vm = self.program.vm();
        let (everywhere, at_first) = self.events();
        self.follows_calls.set(everywhere.has(HookMask::CALLS));
        if !everywhere.has(HookMask::LINES) {
            self.visits.clear();
        }
        let listen = || vm.hook().listen(vm, ListenerSlot::Debugger, self.this.clone(), everywhere);
        vm.hook().adding(at_first, listen)
    }

    /// Answers the requests that have come, but not a flood of them.
    fn serve_waiting(&self, world: &mut World) -> Result<()> {
        for _ in 0..MOST_WAITING {
            if self.is_closed.get() || !self.server.has_message() || !self.serve_next(Some(world)) {
                break;
            }
        }
        Ok(())
    }

    /// Waits for one message, and handles it. Returns false if none can come.
    fn serve_next(&self, world: Option<&mut World>) -> bool {
        let Some(message) = self.server.receive() else { return false };
        let client = self.client.borrow().clone().filter(|client| !client.is_closed());
        match (message, client) {
            (Message::Attached { client, attach, initialize }, _) => {
                self.line_shift.set((initialize["linesStartAt1"] == false).into());
                self.first_column.set((initialize["columnsStartAt1"] != false).into());
                client.respond(&attach, Ok(Json::Null));
                client.event("initialized", Json::Null);
                self.client.replace(Some(client));
            }
            (Message::Request(request), Some(client)) if request.command == "disconnect" => {
                client.respond(&request, Ok(Json::Null));
                self.detach();
            }
            (Message::Request(request), Some(client)) => {
                let outcome = contain(|| self.answer(&request, world));
                let panicked = || Err(invalid("a Rust function has panicked"));
                client.respond(&request, outcome.unwrap_or_else(panicked));
            }
            (Message::Request(_), None) | (Message::Gone, _) => self.detach(),
        }
        true
    }

    /// Keeps the game stopped until the client lets it go on, or leaves.
    fn stay(&self, world: &mut World, thread: Thread, mut body: Json) {
        if self.client.borrow().is_none() {
            return;
        }
        body["threadId"] = self.program.thread_id(&thread).into();
        body["allThreadsStopped"] = true.into();
        let stop = Rc::new(Stop::new(thread, self.last_number.get()));
        self.stop.replace(Some(stop.clone()));
        self.event("stopped", body);
        while self.stop.borrow().is_some() {
            if !self.serve_next(Some(world)) {
                self.detach();
            }
        }
        self.last_number.set(stop.last_number.get());
    }

    fn set_mode(&self, mode: Mode) {
        self.mode.replace(mode);
        self.has_ticked.set(false);
        self.has_changed.set(true);
    }

    fn resume(&self, mode: Mode) {
        self.set_mode(mode);
        self.stop.take();
    }

    /// Forgets the client and all that it has asked for.
    fn detach(&self) {
        self.client.take().inspect(|client| client.close());
        self.breakpoints.clear();
        self.stops_at_errors.set(false);
        self.resume(Mode::Run);
    }

    fn event(&self, event: &str, body: Json) {
        self.client.borrow().iter().for_each(|client| client.event(event, body.clone()));
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.event("terminated", Json::Null);
        self.client.take().inspect(|client| client.close());
    }
}
