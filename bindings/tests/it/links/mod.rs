//! `Super` and `Overridden`, in every way that a script can spell them.

mod arguments;
mod call_sites;
mod changes;
mod sources;

use crate::host::Host;

/// Ways to reach a link: what stands at file level, and the expression for the function.
/// `LINK` is `Super` or `Overridden`, and `NAME` is the function's name.
const SPELLINGS: &[(&str, &str)] = &[
    ("", "M.LINK.NAME"),
    ("", "self.LINK.NAME"),
    ("local link = M.LINK", "link.NAME"),
    ("local captured = M.LINK.NAME", "captured"),
    ("local cached", "(function() cached = cached or self.LINK.NAME return cached end)()"),
];

#[derive(Clone, Copy, Debug)]
struct Spelling {
    link: &'static str,
    prelude: &'static str,
    function: &'static str,
}

impl Spelling {
    fn of(link: &'static str) -> impl Iterator<Item = Self> {
        SPELLINGS.iter().map(move |&(prelude, function)| Self { link, prelude, function })
    }

    fn all() -> impl Iterator<Item = Self> {
        Self::of("Super").chain(Self::of("Overridden"))
    }

    /// A module whose `members`, on line 2, say `NEXT` for the link's function `name`.
    fn module(self, parent: &str, name: &str, members: &str) -> String {
        let members = members.replace("NEXT", self.function);
        format!("local M = Class({parent}) {}\n{members}\nreturn M", self.prelude)
            .replace("LINK", self.link)
            .replace("NAME", name)
    }

    /// A module that runs `deed`, and puts `mark` in front of the trail.
    fn marking(self, mark: &str, deed: &str) -> String {
        let members = format!("function M:trail() {deed} return '{mark} ' .. NEXT(self) end");
        self.module("", "trail", &members)
    }

    /// A host with a marking module for each name.
    fn host(self, names: &[&str]) -> Host {
        let host = Host::new(&[]);
        names.iter().for_each(|name| host.write(name, &self.marking(name, "")));
        host
    }

    /// `layers` for `Super`, and nothing for `Overridden`, which skips them.
    fn through(self, layers: &str) -> &str {
        if self.link == "Super" { layers } else { "" }
    }
}
