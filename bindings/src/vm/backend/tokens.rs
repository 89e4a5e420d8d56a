//! Splitting Lua text that is known to compile into tokens.

use std::ops::Range;

/// Where each token is, without spaces and comments.
pub(super) fn significant_tokens(text: &[u8]) -> Vec<Range<usize>> {
    let next = |at: usize| (at < text.len()).then(|| at..token_end(text, at));
    let all = std::iter::successors(next(0), |last| next(last.end));
    all.filter(|place| {
        !text[place.start].is_ascii_whitespace() && !text[place.start..].starts_with(b"--")
    })
    .collect()
}

/// The end of the word, string, comment or other byte that starts at `at`.
pub(super) fn token_end(text: &[u8], at: usize) -> usize {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    match text[at..] {
        [b'-', b'-', ..] => long_end(text, at + 2).unwrap_or_else(|| line_end(text, at)),
        [b'[', ..] => long_end(text, at).unwrap_or(at + 1),
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = at + 1;
            while end < text.len() && text[end] != quote {
                end += if text[end] == b'\\' { 2 } else { 1 };
            }
            text.len().min(end + 1)
        }
        _ => at + text[at..].iter().take_while(|byte| is_word(byte)).count().max(1),
    }
}

pub(super) fn line_end(text: &[u8], at: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length)
}

/// The end of a long bracket, if one starts at `at`.
fn long_end(text: &[u8], at: usize) -> Option<usize> {
    let level = text[at..].strip_prefix(b"[")?.iter().take_while(|byte| **byte == b'=').count();
    let body = text[at + 1 + level..].strip_prefix(b"[")?;
    let close = format!("]{}]", "=".repeat(level));
    Some(text.len() - body.len() + memchr::memmem::find(body, close.as_bytes())? + close.len())
}
