//! Starting the process for one case, and what it says back.
//!
//! The process writes its [`Message`]s to standard output, each on a line that starts with [`MARK`].
//! All other lines are its output.

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Declared, Failure, Fault, Job};

const JOB_VARIABLE: &str = "OVERLUA_TEST_JOB";
const MARK: &str = "\u{1}overlua test ";

/// How many bytes of a case's output are kept, and of the message of its failure.
const MOST_TEXT: usize = 64 << 10;

/// A longer line is read in pieces.
const LONGEST_LINE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
enum Message {
    Cases(Vec<Declared>),
    Ended(Option<Fault>),
}

/// What has come of a process.
#[derive(Default)]
pub(super) struct Ended {
    pub(super) cases: Vec<Declared>,
    pub(super) fault: Option<Fault>,
    pub(super) output: String,
}

/// The case that this process has been started for, if it has.
pub(super) fn own_job() -> Result<Option<Job>, Failure> {
    let job = env::var(JOB_VARIABLE).ok().map(|job| serde_json::from_str(&job));
    job.transpose().map_err(|error| format!("{JOB_VARIABLE} is malformed: {error}").into())
}

/// Tells the command which cases the file has, before one of them can hang.
pub(super) fn announce(cases: Vec<Declared>) {
    // If the command has gone, `conclude` fails too.
    _ = send(&Message::Cases(cases));
}

pub(super) fn conclude(mut fault: Option<Fault>) -> io::Result<()> {
    if let Some(Fault { message, .. }) = &mut fault {
        message.truncate(message.floor_char_boundary(MOST_TEXT));
    }
    send(&Message::Ended(fault))
}

fn send(message: &Message) -> io::Result<()> {
    writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(message)?)
}

/// Runs a job, and ends its process after `timeout`. A job under the debugger has none, and tells
/// the user on standard error when it waits for an editor.
pub(super) fn start(job: &Job, timeout: Option<Duration>) -> Result<Ended, Failure> {
    let (reader, writer) = io::pipe()?;
    let errors = if timeout.is_some() { writer.try_clone()?.into() } else { Stdio::inherit() };
    let timeout = timeout.unwrap_or(Duration::MAX);
    let mut child = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(JOB_VARIABLE, serde_json::to_string(job)?)
        .stdin(Stdio::null())
        .stdout(writer)
        .stderr(errors)
        .spawn()
        .map_err(|error| format!("cannot start a process for the test: {error}"))?;
    let lines = read_lines(reader);
    let began = Instant::now();
    let mut ended = Ended::default();
    let mut is_cut = false;
    let has_concluded = loop {
        let left = timeout.checked_sub(began.elapsed());
        let Some(Ok(line)) = left.map(|left| lines.recv_timeout(left)) else { break false };
        let (text, message) = line.split_once(MARK).unwrap_or((&line, ""));
        let room = if is_cut { 0 } else { MOST_TEXT - ended.output.len() };
        ended.output += &text[..text.floor_char_boundary(room)];
        is_cut |= text.len() > room;
        match serde_json::from_str(message) {
            Ok(Message::Cases(cases)) => ended.cases = cases,
            Ok(Message::Ended(fault)) => {
                ended.fault = fault;
                break true;
            }
            Err(_) => {}
        }
    };
    let is_late = began.elapsed() >= timeout;
    // The host's `main` may go on after the command, and gets the rest of the time for that.
    while began.elapsed() < timeout && child.try_wait()?.is_none() {
        lines.try_iter().take(1000).for_each(drop);
        std::thread::sleep(Duration::from_millis(1));
    }
    _ = child.kill();
    let status = child.wait()?;
    if is_cut {
        ended.output += "\n(the rest is left out)\n";
    }
    if !has_concluded {
        let message = if is_late {
            format!("the test took more than {timeout:?} of real time; `--timeout` sets that limit")
        } else {
            format!("the process ended before the test did ({status})")
        };
        ended.fault = Some(Fault { message, line: None });
    }
    Ok(ended)
}

/// Reads on another thread, since a read has no time limit.
fn read_lines(pipe: io::PipeReader) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let mut pipe = BufReader::new(pipe);
        let mut line = Vec::new();
        while let Ok(1..) = pipe.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)
            && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
        {
            line.clear();
        }
    });
    receiver
}
