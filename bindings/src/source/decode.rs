//! From the bytes that an editor saved to what Lua and the JSON parser read.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

/// The size of the largest script, in bytes.
pub(crate) const MAX_FILE_SIZE: usize = 16 << 20;

/// The first byte of a precompiled chunk, in every Lua.
const BYTECODE_MARK: u8 = 0x1b;

/// What Lua compiles for a script: UTF-8 if the file has a byte-order mark, and otherwise its own
/// bytes, as in stock Lua. A `#!` line is left blank, so that line numbers hold.
pub(crate) fn decode(bytes: &[u8], path: &str) -> Result<Vec<u8>> {
    if bytes.len() > MAX_FILE_SIZE {
        let message = format!("{path}: a script may be at most {} MiB", MAX_FILE_SIZE >> 20);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let mut code = match Encoding::for_bom(bytes) {
        Some(_) => decode_text(bytes, path)?.into_bytes(),
        None => bytes.to_vec(),
    };
    if code.starts_with(b"#") {
        code.drain(..memchr::memchr2(b'\n', b'\r', &code).unwrap_or(code.len()));
    }
    if code.trim_ascii_start().first() == Some(&BYTECODE_MARK) {
        let cause = match code.trim_ascii_start().get(1) {
            Some(b'[') => "this starts with a terminal's colour code; save it as plain text",
            _ => "this is precompiled bytecode; only source text is loaded",
        };
        return Err(syntax(path, 1, cause));
    }
    Ok(code)
}

/// UTF-8, or what a byte-order mark names, as text with no mark and `\n` for every line end.
pub(crate) fn decode_text(bytes: &[u8], path: &str) -> Result<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    // A tool that does not know the mark may have put a second one in front of it.
    let text = unify_line_ends(text.trim_start_matches('\u{feff}'));
    if is_malformed {
        let before = text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER);
        let line = before.filter(|&c| c == '\n').count() + 1;
        let cause = format!("this is not valid {}; save the file as UTF-8", encoding.name());
        return Err(syntax(path, line, &cause));
    }
    Ok(text.into_owned())
}

pub(crate) fn unify_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

fn syntax(path: &str, line: usize, cause: &str) -> Error {
    Error::new(ErrorKind::Syntax, format!("{path}:{line}: {cause}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with_marks(text: &str) -> [Vec<u8>; 3] {
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        [marked.into(), little, big]
    }

    fn failure(bytes: &[u8]) -> String {
        decode(bytes, "a.lua").unwrap_err().to_string()
    }

    #[test]
    fn a_shebang_line_becomes_a_blank_line() {
        for bytes in with_marks("#!/usr/bin/env lua\r\nreturn 1") {
            assert_eq!(decode(&bytes, "a.lua").unwrap(), b"\nreturn 1");
        }
        assert_eq!(decode(b"#!lua \xe9\rreturn 1", "a.lua").unwrap(), b"\rreturn 1");
        assert_eq!(decode(b"#!lua", "a.lua").unwrap(), b"");
    }

    #[test]
    fn bytecode_is_refused_however_it_is_wrapped() {
        let dump = mlua::Lua::new().load("return 1").into_function().unwrap().dump(true);
        assert!(failure(&dump).contains("bytecode"));
        assert!(failure(&[b"#!lua\n", &*dump].concat()).contains("bytecode"));
        assert!(failure(b"\x1b[32mreturn").contains("colour code"));
        for bytes in with_marks("\x1bLuaT").into_iter().chain(with_marks("#!lua\n\x1bLuaT")) {
            assert!(failure(&bytes).contains("bytecode"));
        }
    }

    #[test]
    fn a_file_that_belies_its_mark_is_reported_with_its_line() {
        let mixed = failure(b"\xef\xbb\xbfa = 1\r\n-- caf\xe9\n");
        assert!(mixed.starts_with("a.lua:2: this is not valid UTF-8"), "{mixed}");
        assert!(failure(b"\xff\xfe\n\0\x00\xd8a\0").starts_with("a.lua:2:"), "lone surrogate");
        assert!(failure(b"\xff\xfea\0b").starts_with("a.lua:1:"), "half a unit");
    }

    #[test]
    fn the_size_limit_is_exact() {
        let bytes = vec![b'x'; MAX_FILE_SIZE + 1];
        assert_eq!(decode(&bytes[1..], "a.lua").unwrap().len(), MAX_FILE_SIZE);
        assert_eq!(decode(&bytes, "a.lua").unwrap_err().kind(), ErrorKind::Limit);
    }

    proptest! {
        #[test]
        fn every_mark_and_line_end_gives_the_clean_text(clean in "[a-c é敌🙂\n]{0,20}") {
            for line_end in ["\n", "\r\n", "\r"] {
                for bytes in with_marks(&clean.replace('\n', line_end)) {
                    prop_assert_eq!(decode(&bytes, "a.lua").unwrap(), clean.as_bytes());
                }
            }
        }

        #[test]
        fn a_script_without_a_mark_keeps_its_bytes(rest in prop::collection::vec(any::<u8>(), 0..20)) {
            let bytes = [b"--", &*rest].concat();
            prop_assert_eq!(decode(&bytes, "a.lua").unwrap(), bytes);
        }

        #[test]
        fn any_bytes_give_source_code_or_a_syntax_error(
            bytes in prop::collection::vec(prop::sample::select(&b"\xff\xfe\xd8\0\x1b#\r\na"[..]), 0..8),
        ) {
            match decode(&bytes, "a.lua") {
                Ok(code) => prop_assert!(!matches!(code.first(), Some(b'\x1b' | b'#'))),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Syntax),
            }
        }
    }
}
