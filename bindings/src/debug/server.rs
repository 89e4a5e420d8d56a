//! The threads that accept connections and read them.
//!
//! A connection's own thread answers `initialize`, and checks `attach`. So the game's thread hears
//! only of a client that speaks the protocol and has the token, and of one such client at a time.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::invalid;
use super::wire::{self, Client, Request};

/// How many messages may wait for the game. After that the client has to wait.
pub(super) const MOST_WAITING: usize = 64;

/// How many connections may be open that have not attached. One more closes the oldest.
const MOST_STRANGERS: usize = 16;

const ACCEPT_INTERVAL: Duration = Duration::from_millis(20);

pub(super) enum Message {
    /// A client has been admitted. Its `attach` still needs an answer.
    Attached {
        client: Arc<Client>,
        attach: Request,
        initialize: Json,
    },
    Request(Request),
    Gone,
}

struct Shared {
    token: Option<String>,
    /// How many messages have been sent, or are about to be, and are not yet received.
    waiting: AtomicUsize,
    is_closed: AtomicBool,
    has_client: Mutex<bool>,
    strangers: Mutex<Vec<Arc<Client>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A listening port, which closes when this drops.
pub(super) struct Server {
    port: u16,
    shared: Arc<Shared>,
    messages: Receiver<Message>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub(super) fn start(port: u16, token: Option<String>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let shared = Arc::new(Shared {
            token,
            waiting: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            has_client: Mutex::new(false),
            strangers: Mutex::default(),
        });
        let (sender, messages) = sync_channel(MOST_WAITING);
        let inbox = Inbox { shared: shared.clone(), sender };
        let acceptor = spawn(move || inbox.accept_all(&listener))?;
        Ok(Self { port, shared, messages, acceptor: Some(acceptor) })
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }

    #[inline]
    pub(super) fn has_message(&self) -> bool {
        self.shared.waiting.load(Ordering::Relaxed) > 0
    }

    /// Waits for the next message.
    pub(super) fn receive(&self) -> Option<Message> {
        let message = self.messages.recv().ok()?;
        self.shared.waiting.fetch_sub(1, Ordering::Relaxed);
        Some(message)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        if let Some(acceptor) = self.acceptor.take() {
            acceptor.thread().unpark();
            _ = acceptor.join();
        }
        lock(&self.shared.strangers).iter().for_each(|stranger| stranger.close());
        for message in self.messages.try_iter().take(MOST_WAITING) {
            if let Message::Attached { client, .. } = message {
                client.close();
            }
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name("overlua debugger".into()).spawn(work)
}

/// The way to the game's thread.
#[derive(Clone)]
struct Inbox {
    shared: Arc<Shared>,
    sender: SyncSender<Message>,
}

impl Inbox {
    fn accept_all(&self, listener: &TcpListener) {
        while !self.shared.is_closed.load(Ordering::Relaxed) {
            if listener.accept().and_then(|(stream, _)| self.accept(stream)).is_err() {
                thread::park_timeout(ACCEPT_INTERVAL);
            }
        }
    }

    fn accept(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        let client = Arc::new(Client::new(stream.try_clone()?));
        let mut strangers = lock(&self.shared.strangers);
        if strangers.len() == MOST_STRANGERS {
            strangers.remove(0).close();
        }
        strangers.push(client.clone());
        let inbox = self.clone();
        spawn(move || inbox.read_all(&client, &mut BufReader::new(stream))).map(drop)
    }

    fn send(&self, message: Message) -> bool {
        self.shared.waiting.fetch_add(1, Ordering::Relaxed);
        self.sender.send(message).is_ok()
    }

    fn read_all(&self, client: &Arc<Client>, stream: &mut BufReader<TcpStream>) {
        let attached = self.admit(client, stream);
        lock(&self.shared.strangers).retain(|other| !Arc::ptr_eq(other, client));
        if !attached.is_some_and(|attached| self.send(attached)) {
            return client.close();
        }
        let last = loop {
            match wire::read(stream) {
                Some(request) if request.command == "disconnect" => {
                    break Message::Request(request);
                }
                Some(request) => {
                    if !self.send(Message::Request(request)) {
                        return client.close();
                    }
                }
                None => {
                    client.close();
                    break Message::Gone;
                }
            }
        };
        // The next client is admitted only after this message, and as soon as it is answered.
        let mut has_client = lock(&self.shared.has_client);
        self.send(last);
        *has_client = false;
    }

    fn admit(&self, client: &Arc<Client>, stream: &mut BufReader<TcpStream>) -> Option<Message> {
        let initialize = wire::read(stream).filter(|request| request.command == "initialize")?;
        client.respond(&initialize, Ok(capabilities()));
        loop {
            let request = wire::read(stream)?;
            let refusal = match request.command.as_str() {
                "attach" | "launch" if !self.has_token(&request) => {
                    "the `token` is wrong or missing"
                }
                "attach" | "launch" => {
                    if !std::mem::replace(&mut *lock(&self.shared.has_client), true) {
                        let client = client.clone();
                        let initialize = initialize.arguments;
                        return Some(Message::Attached { client, attach: request, initialize });
                    }
                    "another client is attached"
                }
                "disconnect" => {
                    client.respond(&request, Ok(Json::Null));
                    return None;
                }
                _ => {
                    client.respond(&request, Err(invalid("send `attach` first")));
                    continue;
                }
            };
            client.respond(&request, Err(invalid(refusal)));
            return None;
        }
    }

    /// The time that this takes does not tell how much of the token is right.
    fn has_token(&self, attach: &Request) -> bool {
        let Some(token) = &self.shared.token else { return true };
        attach.arguments["token"].as_str().is_some_and(|given| {
            let difference = token.bytes().zip(given.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
            difference == 0 && given.len() == token.len()
        })
    }
}

fn capabilities() -> Json {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsEvaluateForHovers": true,
        "supportsSetVariable": true,
        "supportsLoadedSourcesRequest": true,
        "exceptionBreakpointFilters": [{
            "filter": "error",
            "label": "Errors",
            "description": "Stops where an error is raised that will reach Rust",
            "default": false,
        }],
    })
}
