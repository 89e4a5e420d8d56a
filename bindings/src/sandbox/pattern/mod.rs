//! Lua 5.4's patterns, matched under a budget.
//!
//! Lua's own matcher runs no Lua instruction, so no hook can stop it, and a short pattern can
//! keep it busy for years. This one gives the same results and errors, and reports its work to a
//! [`Meter`] that may stop it. Classes such as `%a` are those of the C locale.

mod class;
mod matcher;
#[cfg(test)]
pub(super) mod tests;

use std::fmt;
use std::ops::Range;

pub(crate) use matcher::Matcher;

/// Copying, comparing or searching this many bytes in bulk costs one step.
const BYTES_PER_STEP: usize = 16;

/// Counts work. A step is about one comparison of a byte with a piece of a pattern.
pub(crate) trait Meter {
    /// Why the work must stop.
    type Stop;

    fn spend(&mut self, steps: usize) -> Result<(), Failure<Self::Stop>>;

    /// Pays for bytes that are handled in bulk.
    fn spend_bytes(&mut self, bytes: usize) -> Result<(), Failure<Self::Stop>> {
        self.spend(bytes / BYTES_PER_STEP + 1)
    }
}

/// Why matching ended without an answer.
#[derive(Debug)]
pub(crate) enum Failure<Stop> {
    Pattern(PatternError),
    Stopped(Stop),
}

impl<Stop> From<PatternError> for Failure<Stop> {
    fn from(error: PatternError) -> Self {
        Self::Pattern(error)
    }
}

/// A fault in a pattern. As in Lua, it shows only once matching reaches it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PatternError {
    EndsWithEscape,
    UnclosedSet,
    BalanceWithoutPair,
    FrontierWithoutSet,
    CaptureIndex(usize),
    UnopenedCapture,
    UnfinishedCapture,
    TooManyCaptures,
    TooComplex,
}

// Scripts test for these messages, so they are Lua's.
impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EndsWithEscape => "malformed pattern (ends with '%')",
            Self::UnclosedSet => "malformed pattern (missing ']')",
            Self::BalanceWithoutPair => "malformed pattern (missing arguments to '%b')",
            Self::FrontierWithoutSet => "missing '[' after '%f' in pattern",
            Self::CaptureIndex(number) => return write!(f, "invalid capture index %{number}"),
            Self::UnopenedCapture => "invalid pattern capture",
            Self::UnfinishedCapture => "unfinished capture",
            Self::TooManyCaptures => "too many captures",
            Self::TooComplex => "pattern too complex",
        })
    }
}

/// What a pair of parentheses caught.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Capture<'a> {
    Text(&'a [u8]),
    /// The offset at which `()` stood, counted from 0.
    Position(usize),
}

/// Whether `string.find` takes the pattern as plain text.
pub(crate) fn is_plain<M: Meter>(pattern: &[u8], meter: &mut M) -> Result<bool, Failure<M::Stop>> {
    meter.spend(pattern.len())?;
    Ok(!pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte)))
}

/// The first place of `needle` at or after `from`. It takes linear time.
pub(crate) fn find_plain<M: Meter>(
    subject: &[u8],
    needle: &[u8],
    from: usize,
    meter: &mut M,
) -> Result<Option<Range<usize>>, Failure<M::Stop>> {
    let Some(rest) = subject.get(from..) else { return Ok(None) };
    let found = memchr::memmem::find(rest, needle);
    meter.spend_bytes(found.unwrap_or(rest.len()))?;
    meter.spend(needle.len())?;
    Ok(found.map(|at| from + at..from + at + needle.len()))
}
