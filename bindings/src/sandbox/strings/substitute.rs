//! `gsub` with a string as the replacement.

use mlua::{LuaString, Table};

use super::call::{Call, Fault};
use crate::sandbox::pattern::{Capture, Matcher, Meter};

/// The most output that is gathered outside Lua's heap before it is moved there.
const CHUNK: usize = 64 << 10;

/// Replaces up to `most` matches. Gives the new text, if any matched, and their number.
pub(super) fn substitute(
    call: &mut Call<'_>,
    subject: &[u8],
    pattern: &[u8],
    template: &[u8],
    most: usize,
) -> Result<(Option<LuaString>, usize), Fault> {
    let mut matcher = Matcher::new(subject, pattern);
    let mut output = Output::default();
    let (mut count, mut previous_end) = (0, None);
    while count < most {
        let from = previous_end.unwrap_or(0);
        let Some(found) = matcher.search(from, previous_end, call)? else { break };
        (count, previous_end) = (count + 1, Some(found.end));
        output.push(call, &subject[from..found.start])?;
        expand(call, &mut output, template, &matcher, &subject[found])?;
    }
    let Some(end) = previous_end else { return Ok((None, 0)) };
    output.push(call, &subject[end..])?;
    Ok((Some(output.finish(call)?), count))
}

fn expand(
    call: &mut Call<'_>,
    output: &mut Output,
    mut template: &[u8],
    matcher: &Matcher<'_>,
    whole: &[u8],
) -> Result<(), Fault> {
    while let Some(escape) = memchr::memchr(b'%', template) {
        output.push(call, &template[..escape])?;
        let piece = match template.get(escape + 1) {
            Some(b'%') => Capture::Text(b"%"),
            Some(b'0') => Capture::Text(whole),
            Some(digit @ b'1'..=b'9') => matcher.capture(usize::from(digit - b'1'))?,
            _ => return Err(Fault::Mistake("invalid use of '%' in replacement string".into())),
        };
        match piece {
            Capture::Text(text) => output.push(call, text)?,
            Capture::Position(at) => output.push(call, (at + 1).to_string().as_bytes())?,
        }
        template = &template[escape + 2..];
    }
    output.push(call, template)
}

/// Text that grows within Lua's memory limit, which would not see one large Rust buffer.
#[derive(Default)]
struct Output {
    chunks: Option<Table>,
    tail: Vec<u8>,
}

impl Output {
    fn push(&mut self, call: &mut Call<'_>, bytes: &[u8]) -> Result<(), Fault> {
        call.spend_bytes(bytes.len())?;
        for piece in bytes.chunks(CHUNK) {
            if self.tail.len() + piece.len() > CHUNK {
                let chunks = match &self.chunks {
                    Some(chunks) => chunks,
                    None => self.chunks.insert(call.lua.create_table()?),
                };
                // LuaJIT keeps equal strings once, so each chunk ends with its own number.
                self.tail.extend(chunks.raw_len().to_ne_bytes());
                chunks.raw_push(call.lua.create_string(&self.tail)?)?;
                self.tail.clear();
            }
            self.tail.extend_from_slice(piece);
        }
        Ok(())
    }

    fn finish(self, call: &Call<'_>) -> mlua::Result<LuaString> {
        let Some(chunks) = self.chunks else { return call.lua.create_string(self.tail) };
        let mut text = Vec::new();
        for chunk in chunks.sequence_values::<LuaString>() {
            let numbered = chunk?.as_bytes();
            text.extend_from_slice(&numbered[..numbered.len() - size_of::<usize>()]);
        }
        text.extend_from_slice(&self.tail);
        call.lua.create_string(text)
    }
}
