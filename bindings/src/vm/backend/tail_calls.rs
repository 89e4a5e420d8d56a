//! Keeps a mod's frames on LuaJIT's stack.
//!
//! A Rust function finds out which mod is calling from the stack. Lua 5.4 keeps the frame of a tail
//! call to a C function, but LuaJIT does not, so `return event:Clear()` would act as the host. So
//! on LuaJIT each `return f()` of a mod becomes `return keep(f())`, which leaves its lines as they are.

use super::tokens::{line_end, token_end};

const KEEP: &str = "__overlua_keep";

/// An error is the place and the spelling of something that would get round the rewrite.
pub(super) fn rewrite(text: &[u8]) -> Result<Vec<u8>, (usize, &'static str)> {
    let mut out = format!("local function {KEEP}(...) return ... end ").into_bytes();
    // LuaJIT skips these only at the very start.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut at = if text.starts_with(b"#") { line_end(text, 0) } else { 0 };
    // The open blocks. For each `return` that has not ended, its blocks and its open braces.
    let (mut depth, mut returns) = (0_usize, Vec::<(usize, usize)>::new());
    while at < text.len() {
        let token = &text[at..token_end(text, at)];
        if matches!(token, b"end" | b"else" | b"elseif" | b"until" | b";")
            && returns.pop_if(|open| open.0 == depth && (token != b";" || open.1 == 0)).is_some()
        {
            out.extend(b") ");
        }
        out.extend(token);
        let braces = returns.last_mut().map(|open| &mut open.1);
        match token {
            b"function" | b"do" | b"if" | b"repeat" => depth += 1,
            b"end" | b"until" => depth = depth.saturating_sub(1),
            // A table constructor can have a `;` too.
            b"{" => braces.into_iter().for_each(|count| *count += 1),
            b"}" => braces.into_iter().for_each(|count| *count = count.saturating_sub(1)),
            b"return" => {
                returns.push((depth, 0));
                out.extend(format!(" {KEEP}(").bytes());
            }
            b"-" if text.get(at + 1) == Some(&b'>') => return Err((at, "->")),
            _ if token == KEEP.as_bytes() => return Err((at, KEEP)),
            _ => {}
        }
        at += token.len();
    }
    returns.iter().for_each(|_| out.extend(b"\n)"));
    Ok(out)
}

#[cfg(test)]
mod tests {
    use mlua::Lua;

    use super::*;

    /// Each `probe()` must still see a frame of the text, and the results must stay the same.
    #[test]
    fn every_return_keeps_its_frame_and_its_results() {
        let texts = [
            "return probe()",
            "#!lua\nreturn probe(); -- end",
            "\u{feff}return probe() -- no line break",
            "if false then return elseif false then return 1 else return probe() end",
            "repeat do return probe() end until true",
            "repeat return(probe)''until true",
            "for _ = 1, 2 do while true do return probe{ 1; 2 }; end end",
            "return (function() local t = { 1; 2 }; if t then return probe(); end end)()",
            "return ({ f = function() return probe() end; 1 }).f()",
            "local _ = { function() return {}; end; 2 } return probe()",
            "return probe('end', \"\\\"end\", [==[ ]] end ]==], '->') --[[ end ]]",
            "local returned, ended = 1, 2 --\rreturn --[=[\nend]=] probe(returned, ended)",
        ];
        let lua = Lua::new();
        let probe = lua.create_function(|lua, ()| {
            let source = lua.inspect_stack(1, |frame| frame.source().source.map(String::from));
            Ok((source.flatten(), None::<bool>, 3))
        });
        lua.globals().set("probe", probe.unwrap()).unwrap();
        for text in texts {
            let rewritten = lua.load(rewrite(text.as_bytes()).unwrap()).set_name("=text");
            let results: (String, Option<bool>, i32) = rewritten.call(()).expect(text);
            assert_eq!(results, ("=text".into(), None, 3), "{text}");
        }
    }

    #[test]
    fn ways_round_the_rewrite_are_refused() {
        assert_eq!(rewrite(b"f = x -> g(x)"), Err((6, "->")));
        assert_eq!(rewrite(b"local __overlua_keep = g"), Err((6, KEEP)));
    }
}
