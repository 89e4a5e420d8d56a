//! Which lines of Lua text a debugger can stop at.
//!
//! Lua reports only lines with an instruction, which `end` or the start of a long statement may
//! lack. Bytecode has the line of each instruction, so it changes when the words of a line move
//! down to the next one, unless that line has none. This holds in every backend's format.

use std::ops::{Range, RangeInclusive};

use mlua::Lua;

use super::tokens::token_end;

/// The lines of one text, as places for breakpoints.
pub(crate) struct CodeLines<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    /// Rising.
    candidates: Vec<Candidate>,
    /// `None` if the text does not compile, as in the middle of an edit.
    bytecode: Option<Vec<u8>>,
}

struct Candidate {
    line: u32,
    /// Where the header of a function starts, if the line ends in one.
    header: Option<usize>,
}

impl<'a> CodeLines<'a> {
    pub(crate) fn new(lua: &'a Lua, text: &'a [u8]) -> Self {
        Self { lua, text, candidates: candidates(text), bytecode: bytecode(lua, text) }
    }

    /// The first line from `line` on that has code.
    pub(crate) fn first_from(&self, line: u32) -> Option<u32> {
        let mut rest = &self.candidates[self.candidates.partition_point(|it| it.line < line)..];
        loop {
            let (first, later) = rest.split_first()?;
            if self.has_code(first) {
                return Some(first.line);
            }
            // A table of constants may be thousands of lines without an instruction.
            let is_empty =
                |last: &Candidate| self.moved(first.line..=last.line, 0) == self.bytecode;
            rest = &later[later.partition_point(is_empty)..];
        }
    }

    fn has_code(&self, &Candidate { line, header }: &Candidate) -> bool {
        let moved = self.moved(line..=line, 0);
        // Bytecode also has the line of each header, so that moves in both texts.
        moved.is_none()
            || moved
                != header.map_or_else(|| self.bytecode.clone(), |at| self.moved(line..=line, at))
    }

    /// The bytecode once the words of these lines, from the byte `from` on, are on the line after.
    fn moved(&self, lines: RangeInclusive<u32>, from: usize) -> Option<Vec<u8>> {
        let mut moved = Vec::new();
        let mut start = None;
        let mut removed = 0;
        for (line, place) in tokens(self.text) {
            let is_moved = lines.contains(&line) && place.start >= from;
            let token = &self.text[place];
            if is_moved {
                start.get_or_insert(moved.len());
            }
            if is_moved && is_blank(token) {
                removed += breaks_in(token);
                moved.push(b' ');
            } else {
                moved.extend(token);
            }
        }
        // Too few are removed if the last line has no end, or if a long string has some. What
        // follows then moves too, so those lines count as having code.
        let (start, count) = (start?, removed.max(lines.count()));
        moved.splice(start..start, std::iter::repeat_n(b'\n', count));
        bytecode(self.lua, &moved)
    }
}

fn bytecode(lua: &Lua, text: &[u8]) -> Option<Vec<u8>> {
    Some(super::compile(lua, "=lines", text, lua.globals()).ok()?.dump(false))
}

fn breaks_in(token: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', token).count()
}

fn is_blank(token: &[u8]) -> bool {
    token[0].is_ascii_whitespace() || token.starts_with(b"--")
}

/// Every token, spaces and comments too, with the line that it starts on.
fn tokens(text: &[u8]) -> impl Iterator<Item = (u32, Range<usize>)> {
    let next = |line, at: usize| (at < text.len()).then(|| (line, at..token_end(text, at)));
    std::iter::successors(next(1, 0), move |(line, last)| {
        next(line + breaks_in(&text[last.clone()]) as u32, last.end)
    })
}

/// The lines that may have code. That leaves out the header of a named function, which runs only
/// when the function is made.
fn candidates(text: &[u8]) -> Vec<Candidate> {
    let words = Vec::from_iter(tokens(text).filter(|(_, place)| !is_blank(&text[place.clone()])));
    let candidate = |tokens: &[(u32, Range<usize>)]| {
        let words = Vec::from_iter(tokens.iter().map(|(_, place)| &text[place.clone()]));
        let header = words.iter().rposition(|word| word == b"function");
        let header = header.filter(|at| !words[*at..words.len() - 1].contains(&&b")"[..]));
        match (&words[..], header) {
            ([b"else" | b"do" | b"repeat" | b"then"], _) => None,
            (_, Some(0)) | ([b"local", ..], Some(1)) => None,
            _ => Some(Candidate { line: tokens[0].0, header: header.map(|at| tokens[at].1.start) }),
        }
    };
    words.chunk_by(|a, b| a.0 == b.0).filter_map(candidate).collect()
}
