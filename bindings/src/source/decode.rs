//! From the bytes that an editor saved to clean text.

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

/// The size of the largest script, in bytes.
pub(crate) const MAX_FILE_SIZE: usize = 16 << 20;

/// The first byte of a precompiled chunk, in every Lua.
const BYTECODE_MARK: u8 = 0x1b;

/// The text of a script. A `#!` line is left blank, so that line numbers hold.
pub(crate) fn decode(bytes: &[u8], path: &str) -> Result<String> {
    if bytes.len() > MAX_FILE_SIZE {
        let message = format!("{path}: a script may be at most {} MiB", MAX_FILE_SIZE >> 20);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let bytecode = || syntax(path, 1, "this is precompiled bytecode; only source text is loaded");
    if bytes.first() == Some(&BYTECODE_MARK) {
        return Err(bytecode());
    }
    let mut text = decode_text(bytes, path)?;
    if text.starts_with('#') {
        text.drain(..text.find('\n').unwrap_or(text.len()));
    }
    if text.trim_start().as_bytes().first() == Some(&BYTECODE_MARK) {
        return Err(bytecode());
    }
    Ok(text)
}

/// UTF-8, or UTF-16 with a byte-order mark, as text with no mark and `\n` for every line end.
pub(crate) fn decode_text(bytes: &[u8], path: &str) -> Result<String> {
    let (text, complete) = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16_prefix(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16_prefix(rest, u16::from_be_bytes),
        _ => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    };
    // A tool that does not know the mark may have put a second one in front of it.
    let text = unify_line_ends(text.trim_start_matches('\u{feff}'));
    // UTF-16 without a mark, and UTF-32, decode to text that is full of zeros.
    let wide = text.chars().take(2).any(|c| c == '\0');
    if wide || !complete {
        let line = if wide { 1 } else { text.matches('\n').count() + 1 };
        let cause = "this is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8";
        return Err(syntax(path, line, cause));
    }
    Ok(text)
}

/// The text up to the first fault, and whether that is all of it.
fn utf16_prefix(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(c) = decoded else { return (text, false) };
        text.push(c);
    }
    (text, odd.is_empty())
}

fn unify_line_ends(text: &str) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

fn syntax(path: &str, line: usize, cause: &str) -> Error {
    Error::new(ErrorKind::Syntax, format!("{path}:{line}: {cause}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encodings(text: &str) -> [Vec<u8>; 4] {
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        [text.into(), marked.into(), little, big]
    }

    fn failure(bytes: &[u8]) -> String {
        decode(bytes, "a.lua").unwrap_err().to_string()
    }

    #[test]
    fn a_shebang_line_becomes_a_blank_line() {
        for bytes in encodings("#!/usr/bin/env lua\r\nreturn 1") {
            assert_eq!(decode(&bytes, "a.lua").unwrap(), "\nreturn 1");
        }
        assert_eq!(decode(b"#!lua", "a.lua").unwrap(), "");
    }

    #[test]
    fn bytecode_is_refused_however_it_is_wrapped() {
        let dump = mlua::Lua::new().load("return 1").into_function().unwrap().dump(true);
        assert!(failure(&dump).contains("bytecode"));
        for bytes in encodings("\x1bLuaT").into_iter().chain(encodings("#!lua\n\x1bLuaT")) {
            assert!(failure(&bytes).contains("bytecode"));
        }
    }

    #[test]
    fn another_encoding_is_reported_with_its_line() {
        assert!(failure(b"a = 1\r\n-- caf\xe9\n").starts_with("a.lua:2: this is neither UTF-8"));
        assert!(failure(b"\xff\xfe\n\0\x00\xd8a\0").starts_with("a.lua:2:"), "lone surrogate");
        assert!(failure(b"\xff\xfea\0b").starts_with("a.lua:1:"), "half a unit");
        assert!(failure(b"a\0=\0").starts_with("a.lua:1:"), "UTF-16 with no mark");
        assert!(failure(b"\xff\xfe\0\0a\0\0\0").starts_with("a.lua:1:"), "UTF-32");
    }

    #[test]
    fn the_size_limit_is_exact() {
        let bytes = vec![b'x'; MAX_FILE_SIZE + 1];
        assert_eq!(decode(&bytes[1..], "a.lua").unwrap().len(), MAX_FILE_SIZE);
        assert_eq!(decode(&bytes, "a.lua").unwrap_err().kind(), ErrorKind::Limit);
    }

    proptest! {
        #[test]
        fn every_way_of_saving_gives_the_clean_text(clean in "[a-c é敌🙂\n]{0,20}") {
            for line_end in ["\n", "\r\n", "\r"] {
                for bytes in encodings(&clean.replace('\n', line_end)) {
                    prop_assert_eq!(&decode(&bytes, "a.lua").unwrap(), &clean);
                }
            }
        }

        #[test]
        fn any_bytes_give_clean_text_or_a_syntax_error(
            bytes in prop::collection::vec(prop::sample::select(&b"\xff\xfe\xd8\0\x1b#\r\na"[..]), 0..8),
        ) {
            match decode(&bytes, "a.lua") {
                Ok(text) => prop_assert!(!text.contains('\r') && !text.starts_with(['\x1b', '#'])),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Syntax),
            }
        }
    }
}
