//! Keeps `return self:f()` within an override `f` from being a tail call.
//!
//! Written in the place of `Super`, such a call never ends, and as a tail call it would not even
//! overflow the stack. So it is wrapped in a call that passes its results on. Lines stay as they are.

use super::tokens::significant_tokens;

const PASS_ON: &[u8] = b" (function(...) return ... end)(";

/// The rewritten text, if it has such a call. `text` must compile.
pub(crate) fn keep_self_calls(
    text: &[u8],
    is_overridable: impl Fn(&[u8]) -> bool,
) -> Option<Vec<u8>> {
    memchr::memmem::find(text, b"self:")?;
    let places = significant_tokens(text);
    let tokens: Vec<&[u8]> = places.iter().map(|place| &text[place.clone()]).collect();
    // For each open block, the name of the function that it is in.
    let mut blocks: Vec<&[u8]> = Vec::new();
    let mut insertions: Vec<(usize, &[u8])> = Vec::new();
    for index in 0..tokens.len() {
        match tokens[index..] {
            [b"function", ..] => blocks.push(function_name(&tokens, index)),
            [b"do" | b"if" | b"repeat", ..] => {
                blocks.push(blocks.last().copied().unwrap_or_default())
            }
            [b"end" | b"until", ..] => _ = blocks.pop(),
            [b"return", b"self", b":", name, b"(", ..]
                if blocks.last() == Some(&name) && is_overridable(name) =>
            {
                let close = index + 4 + closing_parenthesis(&tokens[index + 4..])?;
                insertions.extend([(places[index].end, PASS_ON), (places[close].end, b")")]);
            }
            _ => {}
        }
    }
    insertions.first()?;
    insertions.sort_by_key(|(at, _)| *at);
    let mut out = Vec::with_capacity(text.len());
    let mut copied = 0;
    for (at, insertion) in insertions {
        out.extend(&text[std::mem::replace(&mut copied, at)..at]);
        out.extend(insertion);
    }
    out.extend(&text[copied..]);
    Some(out)
}

/// The last part of the name in `function M:name(` or `M.name = function(`.
fn function_name<'a>(tokens: &[&'a [u8]], keyword: usize) -> &'a [u8] {
    let declared = tokens[keyword + 1..].iter().take_while(|token| **token != b"(").last();
    match (declared, &tokens[..keyword]) {
        (Some(name), _) | (None, [.., name, b"="]) => name,
        _ => b"",
    }
}

/// The index of the parenthesis that closes the first token.
fn closing_parenthesis(tokens: &[&[u8]]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += i32::from(*token == b"(") - i32::from(*token == b")");
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str) -> Option<String> {
        let out = keep_self_calls(text.as_bytes(), |name| name == b"f")?;
        Some(String::from_utf8(out).unwrap().replace(" (function(...) return ... end)(", " K("))
    }

    #[test]
    fn only_an_overrides_call_to_itself_is_wrapped() {
        assert_eq!(
            rewritten("function M:f() if x then return self:f(g(), ')') end end").unwrap(),
            "function M:f() if x then return K( self:f(g(), ')')) end end"
        );
        assert_eq!(
            rewritten("return { f = function(self) return --[[ ]] self:f() end }").unwrap(),
            "return { f = function(self) return K( --[[ ]] self:f()) end }"
        );
        for text in [
            "function M:g() return self:g() end",
            "function M:g() return self:f() end",
            "function M:f() return function() return self:f() end end",
            "function M:f() return 'return self:f()' end",
        ] {
            assert_eq!(rewritten(text), None, "{text}");
        }
    }
}
