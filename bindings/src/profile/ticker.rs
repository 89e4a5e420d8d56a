//! The thread that tells all profilers when to take a sample.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::vm::TICKS;

const PERIOD: Duration = Duration::from_micros(250);

/// The thread runs for as long as someone holds this.
pub(super) struct Ticker {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Ticker {
    pub(super) fn shared() -> io::Result<Arc<Self>> {
        static RUNNING: Mutex<Weak<Ticker>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ticker) = running.upgrade() {
            return Ok(ticker);
        }
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("overlua profiler".into()).spawn(move || {
            // On Windows only `sleep` can wait for less than the system's own tick.
            while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                thread::sleep(PERIOD);
                TICKS.fetch_add(1, Ordering::Relaxed);
            }
        })?;
        let ticker = Arc::new(Self { stop, thread: Some(thread) });
        *running = Arc::downgrade(&ticker);
        Ok(ticker)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The number of the latest tick.
pub(super) fn latest() -> u32 {
    TICKS.load(Ordering::Relaxed)
}
