//! The backtracking search.

use std::ops::Range;

use super::class::Class;
use super::{Capture, Failure, Meter, PatternError};

/// Lua's limits. Nesting is counted at the same places, so the same patterns are too complex.
const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;

/// Where a match ends, if there is one.
type Attempt<M> = Result<Option<usize>, Failure<<M as Meter>::Stop>>;

#[derive(Clone, Copy)]
enum Slot {
    Open(usize),
    Closed(usize, usize),
    Position(usize),
}

/// A pattern applied to a subject. It keeps the captures of its latest match.
pub(crate) struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    anchored: bool,
    slots: Vec<Slot>,
    whole: Range<usize>,
}

impl<'a> Matcher<'a> {
    /// A leading `^` ties the match to the place where the search starts.
    pub(crate) fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        match pattern {
            [b'^', rest @ ..] => Self { anchored: true, ..Self::unanchored(subject, rest) },
            _ => Self::unanchored(subject, pattern),
        }
    }

    /// A leading `^` stands for itself, as in `gmatch`.
    pub(crate) fn unanchored(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { subject, pattern, anchored: false, slots: Vec::new(), whole: 0..0 }
    }

    /// The first match that starts at or after `from`. One that ends at `previous_end` is passed
    /// over, so that a series of searches moves on past an empty match.
    pub(crate) fn search<M: Meter>(
        &mut self,
        from: usize,
        previous_end: Option<usize>,
        meter: &mut M,
    ) -> Result<Option<Range<usize>>, Failure<M::Stop>> {
        for start in from..=self.subject.len() {
            self.slots.clear();
            let end = self.attempt(start, self.pattern, 0, meter)?;
            if let Some(end) = end.filter(|_| end != previous_end) {
                self.whole = start..end;
                return Ok(Some(start..end));
            }
            if self.anchored {
                break;
            }
        }
        Ok(None)
    }

    /// The number of pairs of parentheses in the latest match.
    pub(crate) fn capture_count(&self) -> usize {
        self.slots.len()
    }

    /// A capture, counted from 0. With no parentheses, the whole match is the only one.
    pub(crate) fn capture(&self, index: usize) -> Result<Capture<'a>, PatternError> {
        match self.slots.get(index) {
            Some(&Slot::Closed(start, end)) => Ok(Capture::Text(&self.subject[start..end])),
            Some(&Slot::Position(at)) => Ok(Capture::Position(at)),
            Some(Slot::Open(_)) => Err(PatternError::UnfinishedCapture),
            None if index == 0 => Ok(Capture::Text(&self.subject[self.whole.clone()])),
            None => Err(PatternError::CaptureIndex(index + 1)),
        }
    }

    /// Matches all of `pattern` at `at`. If it does not match, the slots are as they were.
    fn attempt<M: Meter>(
        &mut self,
        mut at: usize,
        mut pattern: &[u8],
        depth: usize,
        meter: &mut M,
    ) -> Attempt<M> {
        if depth == MAX_DEPTH {
            return Err(PatternError::TooComplex.into());
        }
        let depth = depth + 1;
        loop {
            meter.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(Slot::Position(at), at, rest, depth, meter);
                }
                [b'(', rest @ ..] => return self.open(Slot::Open(at), at, rest, depth, meter),
                [b')', rest @ ..] => return self.close(at, rest, depth, meter),
                [b'%', b'b', open, close, rest @ ..] => {
                    (self.balanced(at, *open, *close, meter)?, rest)
                }
                [b'%', b'b', ..] => return Err(PatternError::BalanceWithoutPair.into()),
                [b'%', b'f', b'[', ..] => {
                    let (set, rest) = split_class(&pattern[2..], meter)?;
                    (self.is_frontier(at, set).then_some(at), rest)
                }
                [b'%', b'f', ..] => return Err(PatternError::FrontierWithoutSet.into()),
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    (self.repeated_capture(at, usize::from(digit - b'0'), meter)?, rest)
                }
                _ => {
                    let (class, rest) = split_class(pattern, meter)?;
                    match (self.has(at, class), rest) {
                        (false, [b'*' | b'-' | b'?', rest @ ..]) => (Some(at), rest),
                        (false, _) => return Ok(None),
                        (true, [b'*', rest @ ..]) => {
                            return self.longest(at, class, rest, depth, meter);
                        }
                        (true, [b'+', rest @ ..]) => {
                            return self.longest(at + 1, class, rest, depth, meter);
                        }
                        (true, [b'-', rest @ ..]) => {
                            return self.shortest(at, class, rest, depth, meter);
                        }
                        (true, [b'?', rest @ ..]) => {
                            match self.attempt(at + 1, rest, depth, meter)? {
                                None => (Some(at), rest),
                                end => return Ok(end),
                            }
                        }
                        (true, _) => (Some(at + 1), rest),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    fn has(&self, at: usize, class: Class<'_>) -> bool {
        self.subject.get(at).is_some_and(|&byte| class.matches(byte))
    }

    fn longest<M: Meter>(
        &mut self,
        start: usize,
        class: Class<'_>,
        rest: &[u8],
        depth: usize,
        meter: &mut M,
    ) -> Attempt<M> {
        let mut end = start;
        while self.has(end, class) {
            meter.spend(class.cost())?;
            end += 1;
        }
        for at in (start..=end).rev() {
            if let Some(end) = self.attempt(at, rest, depth, meter)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest<M: Meter>(
        &mut self,
        mut at: usize,
        class: Class<'_>,
        rest: &[u8],
        depth: usize,
        meter: &mut M,
    ) -> Attempt<M> {
        loop {
            let end = self.attempt(at, rest, depth, meter)?;
            if end.is_some() || !self.has(at, class) {
                return Ok(end);
            }
            meter.spend(class.cost())?;
            at += 1;
        }
    }

    fn open<M: Meter>(
        &mut self,
        slot: Slot,
        at: usize,
        rest: &[u8],
        depth: usize,
        meter: &mut M,
    ) -> Attempt<M> {
        if self.slots.len() == MAX_CAPTURES {
            return Err(PatternError::TooManyCaptures.into());
        }
        self.slots.push(slot);
        let end = self.attempt(at, rest, depth, meter)?;
        if end.is_none() {
            self.slots.pop();
        }
        Ok(end)
    }

    fn close<M: Meter>(
        &mut self,
        at: usize,
        rest: &[u8],
        depth: usize,
        meter: &mut M,
    ) -> Attempt<M> {
        let innermost = self.slots.iter().enumerate().rev().find_map(|(index, slot)| match slot {
            Slot::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or(PatternError::UnopenedCapture)?;
        self.slots[index] = Slot::Closed(start, at);
        let end = self.attempt(at, rest, depth, meter)?;
        if end.is_none() {
            self.slots[index] = Slot::Open(start);
        }
        Ok(end)
    }

    fn balanced<M: Meter>(&self, at: usize, open: u8, close: u8, meter: &mut M) -> Attempt<M> {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1_usize;
        for (&byte, end) in self.subject[at + 1..].iter().zip(at + 2..) {
            meter.spend(1)?;
            if byte == close {
                unclosed -= 1;
                if unclosed == 0 {
                    return Ok(Some(end));
                }
            } else if byte == open {
                unclosed += 1;
            }
        }
        Ok(None)
    }

    /// Both ends of the subject count as a zero byte.
    fn is_frontier(&self, at: usize, set: Class<'_>) -> bool {
        let before = self.subject[..at].last().copied().unwrap_or(0);
        !set.matches(before) && set.matches(self.subject.get(at).copied().unwrap_or(0))
    }

    fn repeated_capture<M: Meter>(&self, at: usize, number: usize, meter: &mut M) -> Attempt<M> {
        match number.checked_sub(1).and_then(|index| self.slots.get(index)) {
            Some(&Slot::Closed(start, end)) => {
                meter.spend_bytes(end - start)?;
                let text = &self.subject[start..end];
                Ok(self.subject[at..].starts_with(text).then_some(at + text.len()))
            }
            Some(Slot::Position(_)) => Ok(None),
            Some(Slot::Open(_)) | None => Err(PatternError::CaptureIndex(number).into()),
        }
    }
}

/// Pays for reading the class and for testing it once.
fn split_class<'p, M: Meter>(
    pattern: &'p [u8],
    meter: &mut M,
) -> Result<(Class<'p>, &'p [u8]), Failure<M::Stop>> {
    let split = Class::split(pattern);
    meter.spend(split.map_or(pattern.len(), |(class, _)| class.cost()))?;
    Ok(split?)
}
