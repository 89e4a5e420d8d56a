//! Compiles `M.Super.f(…)` and `self.Super.f(…)` so that they find `f` with one raw read.
//!
//! `M.Super.f` goes through two metatables, and `self.Super` has to ask which file its caller is in.
//! The file is known when it is compiled, and so is the number of arguments of most calls. So
//! `self.Super.f(self, a)` becomes `(is_object(self) and super_2 or self.Super).f(self, a)`, where
//! `super_2` is a local of the file. What was written still runs whenever the test fails, and no
//! line moves. `Overridden` is treated alike.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tokens::significant_tokens;

/// Every name that the rewrite adds starts with this. A text that has it is left alone.
pub(crate) const HIDDEN_PREFIX: &str = "__overlua_";

/// The most arguments, with the receiver, for which `forward.lua` has a forwarder without `...`.
const MOST_ARGUMENTS: usize = 5;

/// A value that the rewritten text reads from its globals as it starts, and keeps in a local.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Import {
    /// A function that tells whether its argument is a live object.
    IsObject,
    /// A function that tells whether its argument is the table that `Class` has given to the file.
    IsModule,
    /// The functions of `Super` for calls with this many arguments, or with any number.
    Super(Option<usize>),
    /// The functions of `Overridden`.
    Overridden,
}

impl Import {
    pub(crate) fn name(self) -> String {
        match self {
            Self::IsObject => format!("{HIDDEN_PREFIX}is_object"),
            Self::IsModule => format!("{HIDDEN_PREFIX}is_module"),
            Self::Super(Some(count)) => format!("{HIDDEN_PREFIX}super_{count}"),
            Self::Super(None) => format!("{HIDDEN_PREFIX}super"),
            Self::Overridden => format!("{HIDDEN_PREFIX}overridden"),
        }
    }
}

/// A text that starts by reading its imports, and then calls the global `enter` with the globals
/// `file` and `globals`. It uses no other global before that.
pub(crate) struct Linked {
    pub(crate) text: Vec<u8>,
    pub(crate) imports: BTreeSet<Import>,
}

/// The rewritten text, if it has such a call. `text` must compile.
pub(crate) fn link_calls(text: &[u8]) -> Option<Linked> {
    let has = |word: &str| memchr::memmem::find(text, word.as_bytes()).is_some();
    // Lua may skip a `#` line or a byte-order mark, but only at the very start.
    if !(has("Super") || has("Overridden")) || has(HIDDEN_PREFIX) || matches!(text[0], b'#' | 0xEF)
    {
        return None;
    }
    let places = significant_tokens(text);
    let tokens: Vec<&[u8]> = places.iter().map(|place| &text[place.clone()]).collect();
    let module = module_local(&tokens);
    let mut imports = BTreeSet::new();
    let mut insertions = Vec::new();
    for index in 0..tokens.len() {
        let [base, b".", link, b".", _, b"(", ..] = tokens[index..] else { continue };
        let table = match link {
            b"Super" => Import::Super(argument_count(&tokens[index + 5..])),
            b"Overridden" => Import::Overridden,
            _ => continue,
        };
        let Some(separator) = separator(&tokens[..index], &places[..index]) else { continue };
        let test = if base == b"self" {
            imports.insert(Import::IsObject);
            format!("{}(self)", Import::IsObject.name())
        } else if module.is_some_and(|(name, last)| name == base && last < index) {
            imports.insert(Import::IsModule);
            format!("{HIDDEN_PREFIX}own")
        } else {
            continue;
        };
        imports.insert(table);
        let opening = format!("{separator}({test} and {} or ", table.name());
        insertions.extend([(places[index].start, opening), (places[index + 2].end, ")".into())]);
    }
    insertions.first()?;
    if let Some((name, last)) = module.filter(|_| imports.contains(&Import::IsModule)) {
        let (test, name) = (Import::IsModule.name(), str::from_utf8(name).ok()?);
        let statement = format!(" local {HIDDEN_PREFIX}own = {test}({name}) ");
        insertions.insert(0, (places[last].end, statement));
    }
    insertions.sort_by_key(|(at, _)| *at);
    let names = imports.iter().map(|import| import.name()).collect::<Vec<_>>().join(", ");
    let mut out = format!("local {names} = {names} enter(file, globals); ").into_bytes();
    let mut copied = 0;
    for (at, insertion) in insertions {
        out.extend(&text[std::mem::replace(&mut copied, at)..at]);
        out.extend(insertion.bytes());
    }
    out.extend(&text[copied..]);
    Some(Linked { text: out, imports })
}

fn is_word(token: &[u8]) -> bool {
    token[0].is_ascii_alphanumeric() || token[0] == b'_' || !token[0].is_ascii()
}

fn is_string(token: &[u8]) -> bool {
    matches!(token, [b'"' | b'\'' | b'[', _, ..])
}

/// What must stand between these tokens and a `(`, so that it is not taken for a call of what they
/// end with. `None` if a name after them is no variable that is read.
fn separator(tokens: &[&[u8]], places: &[Range<usize>]) -> Option<&'static str> {
    match (tokens, places) {
        ([.., b".", b"."], [.., first, second]) if first.end == second.start => Some(""),
        ([.., b"." | b":" | b"function"], _) => None,
        ([.., b"and" | b"or" | b"not" | b"in" | b"return"], _) => Some(""),
        ([.., b"if" | b"elseif" | b"while" | b"until"], _) => Some(""),
        // LuaJIT allows no `;` at the start of a block.
        ([.., b")" | b"]" | b"}"], _) => Some("do end "),
        ([.., last], _) if is_word(last) || is_string(last) => Some("do end "),
        _ => Some(""),
    }
}

/// The index of the bracket that closes the first token, which is zero if that opens nothing.
fn closing_bracket(tokens: &[&[u8]]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += bracket_step(token);
        depth == 0
    })
}

fn bracket_step(token: &[u8]) -> i32 {
    i32::from(matches!(token, b"(" | b"[" | b"{")) - i32::from(matches!(token, b")" | b"]" | b"}"))
}

/// How many values a call passes, if that is sure and has a forwarder. `tokens` start at its `(`.
fn argument_count(tokens: &[&[u8]]) -> Option<usize> {
    let list = &tokens[..closing_bracket(tokens)?];
    match list {
        [.., b",", last] if is_string(last) => {}
        // There is none, or the last may be a call or `...`.
        [_] | [.., b")" | b"}" | b"."] => return None,
        [.., last] if is_string(last) => return None,
        _ => {}
    }
    let (mut depth, mut count) = (0, 1);
    for &token in list {
        match token {
            // A function has commas of its own. LuaJIT writes a short one as `|a, b| -> …`.
            b"function" | b"|" | b"do" => return None,
            b"," if depth == 1 => count += 1,
            _ => depth += bracket_step(token),
        }
    }
    (count <= MOST_ARGUMENTS).then_some(count)
}

/// The name in a `local M = Class(…)` at file level, and the index of that statement's last token.
/// `None` unless the name surely stands for that value in all the rest of the file.
fn module_local<'a>(tokens: &[&'a [u8]]) -> Option<(&'a [u8], usize)> {
    let mut blocks = 0;
    let start = (0..tokens.len()).find(|&index| {
        blocks += i32::from(matches!(tokens[index], b"function" | b"do" | b"if" | b"repeat"));
        blocks -= i32::from(matches!(tokens[index], b"end" | b"until"));
        blocks == 0 && matches!(tokens[index..], [b"local", _, b"=", b"Class", _, ..])
    })?;
    let (name, argument) = (tokens[start + 1], tokens[start + 4]);
    let last = start + 4 + closing_bracket(&tokens[start + 4..])?;
    let is_call = matches!(argument, b"(" | b"{") || is_string(argument);
    let next = *tokens.get(last + 1)?;
    let has_ended = next == b";" || is_word(next) && !matches!(next, b"and" | b"or");
    let is_read = |index: usize| match tokens[index - 1..] {
        [b"local" | b"global", ..] | [_, _, b"-", ..] => false,
        [b"return" | b"=", ..] | [_, _, b"." | b":" | b"[", ..] => true,
        _ => false,
    };
    let is_constant = (last + 1..tokens.len()).all(|index| tokens[index] != name || is_read(index));
    (is_call && has_ended && is_constant).then_some((name, last))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tables that the calls in a text use. The result must compile, and keep its lines.
    fn tables(text: &str) -> Vec<Import> {
        let lua = mlua::Lua::new();
        lua.load(text).into_function().expect(text);
        let Some(linked) = link_calls(text.as_bytes()) else { return Vec::new() };
        lua.load(&linked.text).into_function().expect(text);
        assert_eq!(linked.text.split(|byte| *byte == b'\n').count(), text.split('\n').count());
        linked.imports.into_iter().filter(|import| *import > Import::IsModule).collect()
    }

    #[test]
    fn arguments_are_counted_only_where_their_number_is_sure() {
        for (arguments, count) in [
            ("self", Some(1)),
            ("self, nil", Some(2)),
            ("self, ')', [[,]]", Some(3)),
            ("self, g(1, 2), { 1, 2 }, t[g(1, 2)] --[[ , ]]", Some(4)),
            ("self, ..., g().x, -1, a .. b", Some(5)),
            ("self, 2, 3, 4, 5, 6", None),
            ("", None),
            ("...", None),
            ("self, ...", None),
            ("self, g()", None),
            ("self, g 'x'", None),
            ("self, g [[x]]", None),
            ("self, g {}", None),
            ("self, function() return 1, 2 end", None),
        ] {
            let text = format!("self.Super.f({arguments})");
            assert_eq!(tables(&text), [Import::Super(count)], "{text}");
        }
    }

    #[test]
    fn a_call_is_found_wherever_it_stands() {
        for text in [
            "@",
            "g() @ x = t[1] @ x = {} @ x = 'a' @ x = y @ x = 1 @ x = ... @; @",
            "function g() @ end function h(...) @ end",
            "if @ then @ elseif @ then @ else @ end",
            "while @ do @ end repeat @ until @ for _ in @ do end",
            "x = not @ and @ or 'a' .. @ + -@, { @, [@] = @ } return @",
            "(g)()\n@\n.x = 1",
        ] {
            for call in ["self.Overridden.f(self)", "self\n. Overridden --\n.f (self)"] {
                let calls = text.matches('@').count();
                let text = text.replace('@', call);
                assert_eq!(tables(&text), [Import::Overridden], "{text}");
                let linked = String::from_utf8(link_calls(text.as_bytes()).unwrap().text).unwrap();
                assert_eq!(linked.matches("is_object(self)").count(), calls, "{linked}");
            }
        }
    }

    #[test]
    fn anything_else_is_left_alone() {
        for text in [
            "x = 'self.Super.f(self)' -- self.Super.f(self)",
            "t.self.Super.f(self)",
            "function self.Super.f(self) end",
            "self.Super.f = g",
            "self.Super:f()",
            "other.Super.f(self)",
            "local __overlua_own self.Super.f(self)",
        ] {
            assert_eq!(tables(text), [], "{text}");
        }
    }

    #[test]
    fn the_modules_local_counts_only_if_nothing_can_take_its_place() {
        for text in [
            "local M = Class() @ return M",
            "local x = 1 local M = Class 'a'; M.x = M M[1] = 2 function M:f() @ end",
            "local M = Class { name = g('a') }@",
        ] {
            let text = text.replace('@', "M.Super.f(self)");
            assert_eq!(tables(&text), [Import::Super(Some(1))], "{text}");
        }
        for text in [
            "@ local M = Class() return M",
            "M = Class() @",
            "do local M = Class() end @",
            "local M = Class().x @",
            "local M = Class() or x @",
            "local M = Class @",
            "local M = Class() M = x @",
            "local M = Class() M, x = 1, 2 @",
            "local M = Class() local M @",
            "local M = Class() local function M() @ end",
            "local M = Class() function g(M) @ end",
            "local M = Class() for _, M in g do @ end",
        ] {
            let text = text.replace('@', "M.Super.f(self)");
            assert_eq!(tables(&text), [], "{text}");
        }
    }
}
