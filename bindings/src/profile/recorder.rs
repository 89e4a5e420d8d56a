//! Deciding which code the time since the last sample belongs to.
//!
//! A sample is due after each tick, but a stack can be read only at a [`Moment`] or a hook's event.
//! The first of those tells where the tick has fallen:
//!
//! | In | Its time goes to |
//! |---|---|
//! | The host, with no script running | Nobody |
//! | Rust that a script has called | The stack as it is |
//! | A sandboxed library function | The stack as it was when that function announced its work |
//! | Lua | The stack at the next count event |
//!
//! The last is fair because count events fall evenly on all instructions. The next moment would not
//! be: it is usually in the lowest layer, which calls the Rust body, whichever layer was slow.
//!
//! A detailed recorder hears of every call, return and line, and so always has the right stack.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::recording::{Place, Recording};
use super::ticker;
use crate::binding::Binder;
use crate::scope::Scopes;
use crate::vm::{HookEvent, HookListener, HookMask, Moment, Observer, Part, Stack};

/// If this many ticks pass between two looks, they were not spent on Lua's instructions.
const STALL: u32 = 3;

/// Past this, time that waits for a count event gives up, as in a series of short coroutines.
const MOST_WAITING: usize = 64;

pub(super) struct Recorder {
    binder: Rc<Binder>,
    pub(super) is_detailed: bool,
    state: RefCell<State>,
    /// The time and the tick at which a pause has begun.
    paused: Cell<Option<(Instant, u32)>>,
}

struct State {
    recording: Recording,
    start: Instant,
    /// When the last sample was taken, and the number of the tick that it was for.
    sampled: Duration,
    tick: u32,
    /// Time in Lua that waits for the next count event.
    waiting: Vec<Range<Duration>>,
    /// The stack of the library function that may be running.
    library: Option<usize>,
    /// In detail: the place that has been running since the last event, and the heap's size then.
    running: Option<Place>,
    heap: Option<u64>,
    /// A buffer for the places of one stack.
    places: Vec<Place>,
}

impl State {
    fn new() -> Self {
        Self {
            recording: Recording::default(),
            start: Instant::now(),
            sampled: Duration::ZERO,
            tick: ticker::latest(),
            waiting: Vec::new(),
            library: None,
            running: None,
            heap: None,
            places: Vec::new(),
        }
    }

    /// If a sample is due, the time since the last one and the number of ticks in it.
    fn take_due(&mut self) -> Option<(Range<Duration>, u32)> {
        let latest = ticker::latest();
        let ticks = latest.wrapping_sub(std::mem::replace(&mut self.tick, latest));
        (ticks > 0).then(|| {
            let now = self.start.elapsed();
            (std::mem::replace(&mut self.sampled, now)..now, ticks)
        })
    }

    /// The index of the stack from the level `first` outward.
    fn read_stack(&mut self, scopes: &Scopes, stack: Stack<'_>, first: c_int) -> usize {
        self.places.clear();
        self.recording.walk(scopes, stack, first, |place, _| {
            self.places.push(place);
            true
        });
        // At a line event, Lua shows the line that is about to run.
        if let Some(ran) = self.running.filter(|ran| ran.function == self.places[0].function) {
            self.places[0] = ran;
        }
        self.recording.index_of(&self.places)
    }

    fn add_here(&mut self, span: Range<Duration>, scopes: &Scopes, stack: Stack<'_>, first: c_int) {
        let index = self.read_stack(scopes, stack, first);
        self.recording.add_time(span, index);
    }

    fn give_up_waiting(&mut self) {
        self.recording.unplaced += self.waiting.drain(..).map(|span| span.end - span.start).sum();
    }

    /// Takes a sample at a moment, or with `None` at a count event.
    fn sample(&mut self, scopes: &Scopes, stack: Stack<'_>, moment: Option<Moment>) {
        let library = self.library.take();
        if let Some((span, ticks)) = self.take_due() {
            match (moment, library) {
                (Some(Moment::EnterLua | Moment::LeaveRust), _) => {
                    self.add_here(span, scopes, stack, 0)
                }
                (_, Some(library)) => self.recording.add_time(span, library),
                _ if ticks < STALL => self.waiting.push(span),
                (Some(Moment::LeaveLua), _) => self.recording.unplaced += span.end - span.start,
                _ => self.add_here(span, scopes, stack, 0),
            }
        }
        if moment == Some(Moment::Library) {
            self.library = Some(self.read_stack(scopes, stack, 0));
        } else if moment.is_none() && !self.waiting.is_empty() {
            let index = self.read_stack(scopes, stack, 0);
            self.waiting.drain(..).for_each(|span| self.recording.add_time(span, index));
        }
        if self.waiting.len() > MOST_WAITING {
            self.give_up_waiting();
        }
    }

    /// Notes all about an event, or with `None` about a moment.
    fn follow(&mut self, scopes: &Scopes, stack: Stack<'_>, event: Option<HookEvent>) {
        let is_call = matches!(event, Some(HookEvent::Call | HookEvent::TailCall));
        if let Some((span, _)) = self.take_due() {
            self.add_here(span, scopes, stack, is_call.into());
        }
        let heap = stack.heap_size().map(|size| size as u64);
        if let Some((place, (now, before))) = self.running.zip(heap.zip(self.heap))
            && now > before
        {
            self.recording.lines.entry(place).or_default().memory += now - before;
        }
        self.heap = heap;
        let mut is_own_event = false;
        let first = (event == Some(HookEvent::Return)).into();
        self.recording.walk(scopes, stack, first, |place, level| {
            self.running = Some(place);
            is_own_event = level == 0;
            false
        });
        match (self.running.filter(|_| is_own_event), event) {
            (Some(place), _) if is_call => self.recording.functions[place.function].calls += 1,
            (Some(place), Some(HookEvent::Line(_))) => {
                self.recording.lines.entry(place).or_default().runs += 1
            }
            _ => {}
        }
        // A tick that has fallen in here is not the script's.
        self.take_due();
    }

    /// Passes over the time and the memory since the last look.
    fn skip(&mut self) {
        self.take_due();
        self.library = None;
        self.running = None;
    }
}

impl Recorder {
    pub(super) fn new(binder: Rc<Binder>, is_detailed: bool) -> Self {
        let state = RefCell::new(State::new());
        let recorder = Self { binder, is_detailed, state, paused: Cell::new(None) };
        recorder.with_state(|_, _| {});
        recorder
    }

    pub(super) fn events(&self) -> HookMask {
        if self.is_detailed {
            HookMask::CALLS | HookMask::RETURNS | HookMask::LINES
        } else {
            HookMask::COUNTS
        }
    }

    /// Starts afresh. Gives what has been recorded, and over how much time.
    pub(super) fn take(&self) -> (Recording, Duration) {
        self.with_state(|state, _| {
            state.give_up_waiting();
            let State { recording, start, .. } = std::mem::replace(state, State::new());
            let paused = self.paused.get();
            self.paused.set(paused.map(|_| (state.start, state.tick)));
            (recording, paused.map_or(state.start, |(since, _)| since) - start)
        })
    }

    fn look(&self, stack: Stack<'_>, moment: Option<Moment>, event: Option<HookEvent>) {
        if self.paused.get().is_some() {
            return;
        }
        self.with_state(|state, scopes| {
            if !stack.vm().is_running_scripts() {
                state.skip();
            } else if self.is_detailed {
                state.follow(scopes, stack, event);
            } else {
                state.sample(scopes, stack, moment);
            }
        });
    }

    /// `work` runs no Lua. Afterwards the probe learns which moment is wanted next.
    fn with_state<R>(&self, work: impl FnOnce(&mut State, &Scopes) -> R) -> R {
        let state = &mut *self.state.borrow_mut();
        let result = work(state, self.binder.scopes());
        let wants_next = self.is_detailed || state.library.is_some();
        self.binder.vm().probe().wait_past(state.tick.wrapping_sub(wants_next.into()));
        result
    }
}

impl Observer for Recorder {
    fn observe(&self, stack: Stack<'_>, moment: Moment) {
        self.look(stack, Some(moment), None);
    }

    /// The profile's clock stands still during a pause.
    fn set_paused(&self, is_paused: bool) {
        let now = (Instant::now(), ticker::latest());
        if let Some((since, tick)) = self.paused.replace(is_paused.then_some(now)) {
            self.with_state(|state, _| {
                state.start += now.0 - since;
                state.tick = state.tick.wrapping_add(now.1.wrapping_sub(tick));
                state.heap = None;
            });
        }
    }
}

impl HookListener for Recorder {
    fn hear(&self, stack: Stack<'_>, event: HookEvent) -> Option<HookMask> {
        self.look(stack, None, Some(event));
        None
    }
}
