//! Which value of a module's new version takes the place of each value of the old.
//!
//! Both outlines are walked side by side, along the edges that have the same name. So a file local
//! is known by the functions that use it, and two locals of one name stay apart.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::{Edge, Kind, Outline};

/// What an old value has become.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Match {
    None,
    /// The value at this place of the new outline.
    One(usize),
    /// Its names lead to different values now.
    Ambiguous,
}

/// The match of each value of `old`, by its place.
pub(super) fn match_outlines(old: &Outline, new: &Outline) -> Vec<Match> {
    let mut matcher = Matcher {
        old,
        new,
        matches: vec![Match::None; old.nodes().len()],
        seen: FxHashSet::default(),
    };
    matcher.spread(&[(Outline::ROOT, Outline::ROOT)], &[], |edge| matches!(edge, Edge::Field(_)));
    // A local may be a variable that holds any member for now, so a path of fields overrules it.
    let settled: Vec<bool> = matcher.matches.iter().map(|found| *found != Match::None).collect();
    let pairs = Vec::from_iter(matcher.seen.drain());
    matcher.spread(&pairs, &settled, |_| true);
    let moved = matcher.moved_locals();
    matcher.spread(&moved, &settled, |_| true);
    matcher.matches
}

struct Matcher<'a> {
    old: &'a Outline,
    new: &'a Outline,
    matches: Vec<Match>,
    seen: FxHashSet<(usize, usize)>,
}

impl Matcher<'_> {
    /// Matches these pairs of an old and a new place, and those that they lead to. An old value
    /// that is `settled` gets no further match.
    fn spread(&mut self, first: &[(usize, usize)], settled: &[bool], follows: fn(&Edge) -> bool) {
        let mut pending = VecDeque::from_iter(first.iter().copied());
        while let Some((from, to)) = pending.pop_front() {
            let (old, new) = (self.old.node(from), self.new.node(to));
            let is_alike = (old.kind == Kind::Table) == (new.kind == Kind::Table);
            if !is_alike || !self.seen.insert((from, to)) {
                continue;
            }
            self.matches[from] = match self.matches[from] {
                Match::None => Match::One(to),
                Match::One(known) if known == to => Match::One(to),
                _ => Match::Ambiguous,
            };
            for (edge, next) in &old.edges {
                if follows(edge) && settled.get(*next) != Some(&true) {
                    pending.extend(new.edges.get(edge).map(|other| (*next, *other)));
                }
            }
        }
    }

    /// The locals that other functions use now. One counts if it is alone with its name in both
    /// versions, and a function that used it is still there.
    fn moved_locals(&self) -> Vec<(usize, usize)> {
        let (old, new) = (locals(self.old), locals(self.new));
        let mut moved = Vec::new();
        for ((_, node), found) in self.old.nodes().zip(&self.matches) {
            for (edge, place) in node.edges.iter().filter(|_| *found != Match::None) {
                if let (Some(Match::One(_)), Some(Match::One(to))) = (old.get(edge), new.get(edge))
                    && self.matches[*place] == Match::None
                {
                    moved.push((*place, *to));
                }
            }
        }
        moved
    }
}

/// What each name of a local stands for in an outline.
fn locals(outline: &Outline) -> FxHashMap<&Edge, Match> {
    let mut locals = FxHashMap::default();
    for (edge, place) in outline.nodes().flat_map(|(_, node)| &node.edges) {
        if matches!(edge, Edge::Local(_)) {
            let known = locals.entry(edge).or_insert(Match::One(*place));
            if *known != Match::One(*place) {
                *known = Match::Ambiguous;
            }
        }
    }
    locals
}
