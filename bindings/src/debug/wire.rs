//! The protocol's messages on a socket: a `Content-Length` header, an empty line, and JSON.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use overlua_reflect::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::invalid;

const MOST_BYTES: u64 = 1 << 20;

/// How long a client may take to receive one message. The game waits meanwhile.
const WRITE_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub(super) struct Request {
    seq: i64,
    pub(super) command: String,
    #[serde(default)]
    pub(super) arguments: Json,
}

impl Request {
    /// Missing arguments count as empty ones.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let empty = json!({});
        T::deserialize(if self.arguments.is_null() { &empty } else { &self.arguments })
            .map_err(|error| invalid(format!("bad arguments for `{}`: {error}", self.command)))
    }
}

/// The next request. `None` if the stream has ended, or has anything else in it.
pub(super) fn read(stream: &mut impl BufRead) -> Option<Request> {
    const HEADER: &[u8] = b"Content-Length:";
    // Byte by byte, so that another protocol is dropped at once.
    for expected in HEADER {
        let mut byte = [0];
        stream.read_exact(&mut byte).ok().filter(|()| byte[0].eq_ignore_ascii_case(expected))?;
    }
    let mut header = stream.take(256).lines();
    let length = header.next()?.ok()?.trim().parse().ok().filter(|length| *length <= MOST_BYTES)?;
    while !header.next()?.ok()?.is_empty() {}
    let mut body = Vec::new();
    stream.take(length).read_to_end(&mut body).ok()?;
    let message: Json = serde_json::from_slice(&body).ok()?;
    Request::deserialize(&message).ok().filter(|_| message["type"] == "request")
}

/// The sending side of a connection. A failure closes it, which its reader then reports.
pub(super) struct Client {
    stream: TcpStream,
    sent: AtomicU64,
    is_closed: AtomicBool,
}

impl Client {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream, sent: AtomicU64::new(0), is_closed: AtomicBool::new(false) }
    }

    /// A null body is left out.
    pub(super) fn respond(&self, request: &Request, outcome: Result<Json>) {
        let mut message = json!({
            "type": "response",
            "request_seq": request.seq,
            "command": request.command,
            "success": outcome.is_ok(),
        });
        match outcome {
            Ok(body) => self.send(message, body),
            Err(error) => {
                message["message"] = error.message().into();
                self.send(message, Json::Null);
            }
        }
    }

    pub(super) fn event(&self, event: &str, body: Json) {
        self.send(json!({ "type": "event", "event": event }), body);
    }

    fn send(&self, mut message: Json, body: Json) {
        message["seq"] = (self.sent.fetch_add(1, Ordering::Relaxed) + 1).into();
        if !body.is_null() {
            message["body"] = body;
        }
        let text = message.to_string();
        if self.write(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes()).is_err() {
            self.close();
        }
    }

    fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let deadline = Instant::now() + WRITE_TIME;
        while !bytes.is_empty() {
            // A timeout of zero is an error.
            self.stream.set_write_timeout(Some(deadline.duration_since(Instant::now())))?;
            match (&self.stream).write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        _ = self.stream.shutdown(Shutdown::Both);
    }
}
