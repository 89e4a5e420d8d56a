//! What has been measured so far, and finding the places that it is about.

use std::ffi::c_int;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use mlua::Value;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::loader::Loader;
use crate::scope::Scopes;
use crate::vm::backend::IS_JIT;
use crate::vm::{Activation, Stack, is_own_chunk};

/// How far up a stack to look. Finding a level costs as many steps as its number.
const MOST_LEVELS: c_int = 64;

/// Once there are this many stacks, a new one is cut down to its innermost place.
const MOST_STACKS: usize = 100_000;

/// Later samples count in every total, and are left out of the timeline.
const MOST_SPANS: usize = 1_000_000;

/// Stands for the chunk of the time that passes with no script on the stack.
const NO_SCRIPT: &[u8] = b"=[no script]";

/// The index of each function, by its first and last line.
type ByLines = FxHashMap<(u32, u32), usize>;

/// A line of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// An index into [`Recording::functions`].
    pub(super) function: usize,
    pub(super) line: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    pub(super) name: String,
    /// Empty if it is no script's.
    pub(super) file: String,
    pub(super) line: u32,
    pub(super) owner: Option<String>,
    pub(super) calls: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LineCounts {
    pub(super) runs: u64,
    pub(super) memory: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Recording {
    pub(super) functions: Vec<Function>,
    /// The functions of each chunk.
    indexes: FxHashMap<Box<[u8]>, ByLines>,
    /// The time under each stack, whose innermost place comes first.
    pub(super) stacks: IndexMap<Box<[Place]>, Duration, FxBuildHasher>,
    /// Spans of time from the start, each with an index into `stacks`.
    pub(super) timeline: Vec<(Range<Duration>, usize)>,
    pub(super) lines: FxHashMap<Place, LineCounts>,
    pub(super) unplaced: Duration,
}

impl Recording {
    /// Visits the places of the scripts on the stack, from the level `first` outward, until `visit`
    /// gives false. It also gets each one's level.
    pub(super) fn walk(
        &mut self,
        scopes: &Scopes,
        stack: Stack<'_>,
        first: c_int,
        mut visit: impl FnMut(Place, c_int) -> bool,
    ) {
        let mut is_innermost = true;
        // A mod that has left the stack by a tail call to its library still answers for that.
        let mut library = None;
        for level in first..MOST_LEVELS {
            let Some(frame) = stack.activation(level) else { break };
            if is_own_chunk(frame.chunk) {
                if is_innermost && library.is_none() {
                    library = owner_of(scopes, frame.chunk).map(|owner| (frame.chunk, owner));
                }
                continue;
            }
            // On LuaJIT, each `return` of a mod calls a function that Overlua has put on line 1.
            if IS_JIT && frame.span == (1, 1) && owner_of(scopes, frame.chunk).is_some() {
                continue;
            }
            is_innermost = false;
            let function = self.function(scopes, &frame, || name_at(scopes, stack, level, &frame));
            if let Some((chunk, owner)) = library.take()
                && self.functions[function].owner.as_deref() != Some(&owner)
                && !visit(self.outside_scripts(scopes, chunk, "(library)"), MOST_LEVELS)
            {
                return;
            }
            if !visit(Place { function, line: frame.line }, level) {
                return;
            }
        }
        if is_innermost {
            let (chunk, name) = library.map_or((NO_SCRIPT, "(Rust)"), |own| (own.0, "(library)"));
            visit(self.outside_scripts(scopes, chunk, name), MOST_LEVELS);
        }
    }

    fn outside_scripts(&mut self, scopes: &Scopes, chunk: &[u8], name: &str) -> Place {
        let frame = Activation { chunk, span: (0, 0), line: 0 };
        Place { function: self.function(scopes, &frame, || name.into()), line: 0 }
    }

    fn function(
        &mut self,
        scopes: &Scopes,
        frame: &Activation<'_>,
        name: impl FnOnce() -> String,
    ) -> usize {
        // The name of any other chunk is its whole text.
        let chunk = if let [b'@' | b'=', ..] = frame.chunk { frame.chunk } else { b"=a string" };
        if let Some(&index) = self.indexes.get(chunk).and_then(|spans| spans.get(&frame.span)) {
            return index;
        }
        let index = self.functions.len();
        self.indexes.entry(chunk.into()).or_default().insert(frame.span, index);
        let file = if is_own_chunk(chunk) { &[] } else { &chunk[1..] };
        self.functions.push(Function {
            name: name(),
            file: String::from_utf8_lossy(file).into_owned(),
            line: frame.span.0,
            owner: owner_of(scopes, chunk).map(|owner| owner.to_string()),
            calls: 0,
        });
        index
    }

    /// The index of a stack, which is added if it is new.
    pub(super) fn index_of(&mut self, places: &[Place]) -> usize {
        self.stacks.get_index_of(places).unwrap_or_else(|| {
            let kept = if self.stacks.len() < MOST_STACKS { places } else { &places[..1] };
            let entry = self.stacks.entry(kept.into());
            let index = entry.index();
            entry.or_default();
            index
        })
    }

    pub(super) fn add_time(&mut self, span: Range<Duration>, stack: usize) {
        self.stacks[stack] += span.end - span.start;
        let has_room = self.timeline.len() < MOST_SPANS;
        match self.timeline.last_mut() {
            Some((last, index)) if *index == stack && last.end == span.start => last.end = span.end,
            _ if has_room => self.timeline.push((span, stack)),
            _ => {}
        }
    }

    /// Gives each function of a module's table its name there, which Lua does not know.
    pub(super) fn name_members(&mut self, loader: &Loader) {
        for module in loader.loaded_modules().into_iter().chain(loader.text_patches()) {
            let chunk = module.script().chunk();
            let Some(indexes) = self.indexes.get(chunk.as_bytes()) else { continue };
            let Ok(Value::Table(table)) = module.value() else { continue };
            let mut named = Vec::new();
            _ = table.for_each(|key: Value, value: Value| {
                if let (Value::String(name), Value::Function(function)) = (key, value)
                    && let info = function.info()
                    && info.source.as_deref() == Some(&chunk)
                    && let Some((first, last)) = info.line_defined.zip(info.last_line_defined)
                    && let Some(&index) = indexes.get(&(first as u32, last as u32))
                {
                    named.push((name.to_string_lossy(), index));
                }
                Ok(())
            });
            // Of several names, the first in the alphabet stays.
            named.sort();
            named.into_iter().rev().for_each(|(name, index)| self.functions[index].name = name);
        }
    }
}

fn owner_of(scopes: &Scopes, chunk: &[u8]) -> Option<Rc<str>> {
    scopes.accounts().author(chunk).flatten()?.name().cloned()
}

/// The name by which a script has called the function at `level`.
fn name_at(scopes: &Scopes, stack: Stack<'_>, level: c_int, frame: &Activation<'_>) -> String {
    if frame.span.0 == 0 {
        return "(file)".into();
    }
    let is_by_script = stack.activation(level + 1).is_some_and(|by| !is_own_chunk(by.chunk));
    // After a tail call LuaJIT gives the name of the function that has left. Mods make none there.
    let is_sure = is_by_script && (!IS_JIT || owner_of(scopes, frame.chunk).is_some());
    let name = is_sure.then(|| stack.called_name(level)).flatten().filter(|name| name != "?");
    name.unwrap_or_else(|| "(anonymous)".into())
}
