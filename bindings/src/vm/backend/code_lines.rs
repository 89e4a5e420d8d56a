//! Which lines of Lua text a debugger can stop at.

use super::tokens::token_end;

/// Every token, spaces and comments too.
fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = |at: usize| (at < text.len()).then(|| at..token_end(text, at));
    std::iter::successors(next(0), move |last| next(last.end)).map(|place| &text[place])
}

/// The lines on which a breakpoint makes sense, rising. That leaves out those with no code, and the
/// header of a function, which runs only when the function is made.
pub(crate) fn code_lines(text: &[u8]) -> Vec<u32> {
    let mut lines: Vec<(u32, Vec<&[u8]>)> = Vec::new();
    let mut line = 1;
    for token in tokens(text) {
        if !token[0].is_ascii_whitespace() && !token.starts_with(b"--") {
            match lines.last_mut() {
                Some((last, words)) if *last == line => words.push(token),
                _ => lines.push((line, vec![token])),
            }
        }
        line += memchr::memchr_iter(b'\n', token).count() as u32;
    }
    let has_code = |words: &[&[u8]]| match words {
        [b"else" | b"do" | b"repeat" | b"then"] => false,
        [b"function", rest @ .., b")"] | [b"local", b"function", rest @ .., b")"] => {
            rest.contains(&&b")"[..])
        }
        _ => true,
    };
    lines.into_iter().filter(|(_, words)| has_code(words)).map(|(line, _)| line).collect()
}
