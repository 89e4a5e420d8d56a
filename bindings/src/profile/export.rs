//! A profile in the formats that viewers read.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use super::Profile;
use super::recording::{Function, Place};
use super::report::label;

/// What passes between an end and the next beginning. If a function ends and begins again at the
/// same time, speedscope nests the one call in the other.
const GAP: Duration = Duration::from_nanos(1);

fn label_of(function: &Function) -> String {
    let place = (!function.file.is_empty()).then_some((&*function.file, function.line));
    label(&function.name, place, function.owner.as_deref())
}

/// The functions of a stack, from the outermost in.
fn functions_of(places: &[Place]) -> Vec<usize> {
    places.iter().rev().map(|place| place.function).collect()
}

impl Profile {
    /// Writes folded stacks for a flame graph: a line for each stack of functions, with its time in
    /// microseconds.
    pub fn write_folded(&self, out: impl Write) -> io::Result<()> {
        let labels = Vec::from_iter(self.recording.functions.iter().map(label_of));
        let mut times = BTreeMap::<Vec<&str>, Duration>::new();
        for (places, &time) in self.recording.stacks.iter().filter(|(_, time)| !time.is_zero()) {
            let stack = functions_of(places).into_iter().map(|function| &*labels[function]);
            *times.entry(stack.collect()).or_default() += time;
        }
        let mut out = BufWriter::new(out);
        for (stack, time) in times {
            writeln!(out, "{} {}", stack.join(";"), time.as_micros())?;
        }
        out.flush()
    }

    /// Writes the samples in their order, in Chrome's trace event format. An event's category is
    /// its mod.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<()> {
        let fields = self.recording.functions.iter().map(|function| {
            let name = serde_json::Value::from(label_of(function));
            let category = serde_json::Value::from(function.owner.as_deref().unwrap_or("host"));
            format!(r#""name":{name},"cat":{category},"pid":1,"tid":1"#)
        });
        let fields = Vec::from_iter(fields);
        let mut out = BufWriter::new(out);
        write!(out, r#"{{"traceEvents":["#)?;
        let mut separator = "";
        let mut open = Vec::new();
        // Ends the open functions that `stack` lacks, and begins its others.
        let mut change_to = |stack: Vec<usize>, at: Duration| {
            let shared = open.iter().zip(&stack).take_while(|(a, b)| a == b).count();
            let ending = open[shared..].iter().rev().map(|function| ('E', function));
            for (phase, &function) in ending.chain(stack[shared..].iter().map(|f| ('B', f))) {
                let at = if phase == 'B' { at + GAP } else { at };
                let at = at.as_nanos() as f64 / 1000.0;
                writeln!(out, "{separator}")?;
                write!(out, r#"{{"ph":"{phase}","ts":{at:.3},{}}}"#, fields[function])?;
                separator = ",";
            }
            open = stack;
            io::Result::Ok(())
        };
        let mut end = Duration::ZERO;
        for (span, stack) in self.recording.timeline.iter().filter(|(s, _)| s.end - s.start > GAP) {
            if span.start != end {
                change_to(Vec::new(), end)?;
            }
            change_to(functions_of(&self.recording.stacks.keys()[*stack]), span.start)?;
            end = span.end;
        }
        change_to(Vec::new(), end)?;
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}
