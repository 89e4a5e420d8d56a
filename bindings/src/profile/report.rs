//! A finished profile, added up by mod, function and line.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use indexmap::IndexMap;

use super::recording::{Place, Recording};

/// How many functions and lines a profile displays, unless a precision says otherwise.
const SHOWN_ROWS: usize = 15;

/// What a [`Profiler`](crate::Profiler) has measured.
///
/// It displays as three tables. `{:.40}` shows up to 40 rows in each, in place of 15.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) recording: Recording,
    duration: Duration,
    is_detailed: bool,
}

/// One mod, function or line of a [`Profile`].
#[derive(Clone, Debug)]
pub struct ProfileRow {
    mod_name: Option<String>,
    function: Option<String>,
    place: Option<(String, u32)>,
    self_time: Duration,
    total_time: Duration,
    calls: Option<u64>,
    memory: Option<u64>,
}

impl ProfileRow {
    /// The mod whose code the row is about, or `None` for the host.
    pub fn mod_name(&self) -> Option<&str> {
        self.mod_name.as_deref()
    }

    /// The function's name, or `None` in the row of a mod.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The script file as errors name it, or `None` in the row of a mod.
    pub fn file(&self) -> Option<&str> {
        self.place().map(|(file, _)| file)
    }

    /// The line in [`file`](Self::file). For a function, that is its first.
    pub fn line(&self) -> Option<usize> {
        self.place().map(|(_, line)| line as usize)
    }

    fn place(&self) -> Option<(&str, u32)> {
        self.place.as_ref().map(|(file, line)| (&**file, *line))
    }

    /// The time in the row's own code, and in the Rust and library functions that this has called.
    pub fn self_time(&self) -> Duration {
        self.self_time
    }

    /// The time while the row's code was on the stack, which includes the scripts that it has called.
    pub fn total_time(&self) -> Duration {
        self.total_time
    }

    /// How often the row's functions were called, or how often the line ran. Only a
    /// [detailed](crate::Profiler::start_detailed) profile has this.
    pub fn call_count(&self) -> Option<u64> {
        self.calls
    }

    /// The bytes that the row's code has allocated in Lua's heap, whether or not they are garbage by
    /// now. Only a [detailed](crate::Profiler::start_detailed) profile has this.
    pub fn allocated_bytes(&self) -> Option<u64> {
        self.memory
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Mod,
    Function,
    Line,
}

impl Profile {
    pub(super) fn new(mut recording: Recording, duration: Duration, is_detailed: bool) -> Self {
        recording.timeline.sort_by_key(|(span, _)| span.start);
        Self { recording, duration, is_detailed }
    }

    /// The real time that the profile covers, the host's own work included. A debugger's stops are
    /// left out.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The time in scripts, and in what they have called. A little of it may be in no row.
    pub fn script_time(&self) -> Duration {
        self.recording.stacks.values().sum::<Duration>() + self.recording.unplaced
    }

    /// A row for the host and each mod that has been seen, with the most self time first.
    pub fn mods(&self) -> Vec<ProfileRow> {
        self.rows(Grouping::Mod, |place| &self.recording.functions[place.function].owner)
    }

    /// A row for each script function, with the most self time first.
    pub fn functions(&self) -> Vec<ProfileRow> {
        self.rows(Grouping::Function, |place| place.function)
    }

    /// A row for each line of script, with the most self time first.
    pub fn lines(&self) -> Vec<ProfileRow> {
        self.rows(Grouping::Line, |place| place)
    }

    /// Adds up the places that have the same key.
    fn rows<K: Hash + Eq>(&self, by: Grouping, key: impl Fn(Place) -> K) -> Vec<ProfileRow> {
        let Recording { functions, stacks, lines, .. } = &self.recording;
        // With each row, the last stack that has counted for it, since a recursion counts once.
        let mut rows = IndexMap::<K, (ProfileRow, Option<usize>)>::new();
        let mut edit = |place, change: &dyn Fn(&mut ProfileRow, &mut Option<usize>)| {
            let (row, last) = rows.entry(key(place)).or_insert_with(|| (self.row(by, place), None));
            change(row, last);
        };
        for (index, (places, &time)) in stacks.iter().enumerate().filter(|(_, s)| !s.1.is_zero()) {
            edit(places[0], &|row, _| row.self_time += time);
            for &place in places {
                edit(place, &|row, last| {
                    if last.replace(index) != Some(index) {
                        row.total_time += time;
                    }
                });
            }
        }
        let add = |sum: &mut Option<u64>, more| *sum = sum.map(|sum| sum + more);
        for (&place, counts) in lines {
            edit(place, &|row, _| {
                add(&mut row.memory, counts.memory);
                add(&mut row.calls, if by == Grouping::Line { counts.runs } else { 0 });
            });
        }
        for (index, function) in functions.iter().enumerate() {
            if by != Grouping::Line && function.calls > 0 {
                let place = Place { function: index, line: function.line };
                edit(place, &|row, _| add(&mut row.calls, function.calls));
            }
        }
        let mut rows = Vec::from_iter(rows.into_values().map(|(row, _)| row));
        rows.sort_by_cached_key(|row| {
            let amounts = (row.self_time, row.total_time, row.memory, row.calls);
            (Reverse(amounts), row.mod_name.clone(), row.place.clone())
        });
        rows
    }

    /// A row with nothing counted yet.
    fn row(&self, by: Grouping, place: Place) -> ProfileRow {
        let function = &self.recording.functions[place.function];
        let line = if by == Grouping::Line { place.line } else { function.line };
        let has_place = by != Grouping::Mod && !function.file.is_empty();
        ProfileRow {
            mod_name: function.owner.clone(),
            function: (by != Grouping::Mod).then(|| function.name.clone()),
            place: has_place.then(|| (function.file.clone(), line)),
            self_time: Duration::ZERO,
            total_time: Duration::ZERO,
            calls: self.is_detailed.then_some(0),
            memory: self.is_detailed.then_some(0),
        }
    }
}

/// A function and its place on one line, in which no script's text can act as a separator.
pub(super) fn label(function: &str, place: Option<(&str, u32)>, owner: Option<&str>) -> String {
    let label = match (place, owner) {
        (Some((file, 0)), _) | (None, Some(file)) => format!("{function} {file}"),
        (Some((file, line)), _) => format!("{function} {file}:{line}"),
        (None, None) => function.into(),
    };
    label.replace(|c: char| c == ';' || c.is_control() || c.is_whitespace() && c != ' ', "_")
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = f.precision().unwrap_or(SHOWN_ROWS);
        let in_scripts = milliseconds(self.script_time());
        write!(f, "{in_scripts:.1} ms in scripts, out of {:.1} ms", milliseconds(self.duration))?;
        if !self.recording.unplaced.is_zero() {
            write!(f, "; {:.1} ms could not be placed", milliseconds(self.recording.unplaced))?;
        }
        let tables = [
            ("Mod", "Calls", self.mods()),
            ("Function", "Calls", self.functions()),
            ("Line", "Runs", self.lines()),
        ];
        for (title, calls, rows) in tables.iter().filter(|(.., rows)| !rows.is_empty()) {
            write!(f, "\n\n{:>10} {:>6} {:>10}", "Self ms", "Share", "Total ms")?;
            if self.is_detailed {
                write!(f, " {calls:>10} {:>12}", "Bytes")?;
            }
            write!(f, "  {title}")?;
            for row in rows.iter().take(most) {
                let own = milliseconds(row.self_time);
                let share = if own > 0.0 { 100.0 * own / in_scripts } else { 0.0 };
                write!(f, "\n{own:>10.1} {share:>5.1}% {:>10.1}", milliseconds(row.total_time))?;
                if let Some((calls, memory)) = row.calls.zip(row.memory) {
                    write!(f, " {calls:>10} {memory:>12}")?;
                }
                match row.function() {
                    Some(name) => write!(f, "  {}", label(name, row.place(), row.mod_name()))?,
                    None => write!(f, "  {}", row.mod_name().unwrap_or("host"))?,
                }
            }
            if rows.len() > most {
                write!(f, "\n{:>10} more", rows.len() - most)?;
            }
        }
        Ok(())
    }
}
