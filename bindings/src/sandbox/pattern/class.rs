//! The pieces of a pattern that match one byte.

use super::PatternError;

/// A literal, `.`, `%x` or `[set]`, as it is written.
#[derive(Clone, Copy)]
pub(super) struct Class<'a>(&'a [u8]);

impl<'a> Class<'a> {
    /// Splits the class off the front of a pattern that is not empty.
    pub(super) fn split(pattern: &'a [u8]) -> Result<(Self, &'a [u8]), PatternError> {
        let length = match pattern {
            [b'%'] => return Err(PatternError::EndsWithEscape),
            [b'%', ..] => 2,
            [b'[', b'^', ..] => set_length(pattern, 2)?,
            [b'[', ..] => set_length(pattern, 1)?,
            _ => 1,
        };
        let (class, rest) = pattern.split_at(length);
        Ok((Self(class), rest))
    }

    /// The steps that one test takes.
    pub(super) fn cost(self) -> usize {
        self.0.len()
    }

    pub(super) fn matches(self, byte: u8) -> bool {
        match self.0 {
            [literal] => *literal == byte || *literal == b'.',
            [b'%', letter] => in_named_class(*letter, byte),
            [b'[', b'^', members @ ..] => !in_set(members, byte),
            set => in_set(&set[1..], byte),
        }
    }
}

/// The first member may be `]`, so a set is never empty.
fn set_length(pattern: &[u8], first_member: usize) -> Result<usize, PatternError> {
    let mut at = first_member;
    loop {
        match pattern.get(at) {
            None => return Err(PatternError::UnclosedSet),
            Some(b']') if at > first_member => return Ok(at + 1),
            Some(b'%') => at += 2,
            Some(_) => at += 1,
        }
    }
}

/// `members` ends with the closing bracket, which Lua lets a `%` escape in `[a-%%]`.
fn in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, length) = match *members {
            [] | [_] => return false,
            [b'%', letter, ..] => (in_named_class(letter, byte), 2),
            [low, b'-', high, _, ..] => ((low..=high).contains(&byte), 3),
            [literal, ..] => (literal == byte, 1),
        };
        if found {
            return true;
        }
        members = &members[length..];
    }
}

fn in_named_class(letter: u8, byte: u8) -> bool {
    let member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        // Unlike Rust's white space, C's includes the vertical tab.
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    member != letter.is_ascii_uppercase()
}
