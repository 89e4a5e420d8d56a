//! Which mods can load, and in what order.

mod circles;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use overlua_reflect::__private::did_you_mean;
use overlua_reflect::{Error, ErrorKind};
use semver::{Comparator, Version, VersionReq};

use super::manifest::{Manifest, Name};

/// The outcome of [`plan`]. Indices refer to its `new` list.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The new mods that can load, first to last.
    pub(crate) order: Vec<usize>,
    /// The new mods that cannot, sorted by name.
    pub(crate) failures: Vec<(usize, Error)>,
    /// Each `after` or `before` that is ignored to break a circle, with the name of its mod.
    pub(crate) warnings: Vec<(String, Error)>,
    /// The names of the loaded mods and of those in `order`, in the order they would have if all
    /// were loaded at once.
    pub(crate) ranking: Vec<String>,
}

/// Orders `new` mods beside the `loaded` ones, which never fail. The order of either list has no
/// effect.
///
/// A mod follows what it `depends` on and what it is `after`, and precedes what it is `before`.
/// Of the mods that are free to go next, the lowest priority goes, and then the first name.
pub(crate) fn plan(loaded: &[&Manifest], new: &[&Manifest]) -> Plan {
    let mut planner = Planner::new(loaded, new);
    planner.reject_unmet_dependencies();
    planner.reject_mismatches();
    // Dependencies go first, so that a circle of them is not blamed on an `after` or a `before`.
    while let Err(circle) = planner.sort(false) {
        planner.reject_dependency_circle(&circle);
    }
    let warnings = planner.break_circles();
    let ranking = planner.sort(true).unwrap_or_else(|_| unreachable!("no circle is left"));
    let Planner { standing, mut failures, .. } = planner;
    failures.sort_by_key(|&(index, _)| (new[index].name.as_str(), new[index].path()));
    Plan {
        order: ranking.iter().filter_map(|name| standing[name].index).collect(),
        ranking: ranking.into_iter().map(Into::into).collect(),
        failures,
        warnings,
    }
}

/// The error for a mod whose dependency is installed but has failed.
pub(crate) fn dependency_failed(manifest: &Manifest, dependency: &Name) -> Error {
    let cause = format_args!("depends on `{dependency}`, which failed to load");
    manifest.error(dependency, ErrorKind::Invalid, cause)
}

/// Whether a version is in a range. Unlike in Cargo, a pre-release counts as its release, unless
/// the range itself tells that release's pre-releases apart, as `>=2.0.0-beta.3` does.
fn satisfies(version: &Version, range: &VersionReq) -> bool {
    let &Version { major, minor, patch, .. } = version;
    let names_a_sibling = |bound: &Comparator| {
        !bound.pre.is_empty()
            && (bound.major, bound.minor, bound.patch) == (major, Some(minor), Some(patch))
    };
    if range.comparators.iter().any(names_a_sibling) {
        return range.matches(version);
    }
    range.matches(&Version::new(major, minor, patch))
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    manifest: &'a Manifest,
    /// Its index among the new mods. A loaded one has none.
    index: Option<usize>,
}

/// The rule that `later` loads after `earlier`.
#[derive(Clone, Copy)]
struct Rule<'a> {
    earlier: &'a str,
    later: &'a str,
    key: Key,
    /// The mod that makes the rule, and the name in its manifest that does.
    author: &'a str,
    at: &'a Name,
}

impl fmt::Display for Rule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.key {
            Key::Depends => "depends on",
            Key::Optional => "optionally depends on",
            Key::After => "loads after",
            Key::Before => "loads before",
        };
        write!(f, "`{}` {verb} `{}`", self.author, self.at)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Depends,
    Optional,
    After,
    Before,
}

struct Planner<'a> {
    /// The mods that have not failed.
    standing: BTreeMap<&'a str, Candidate<'a>>,
    /// Every name, failed or not.
    installed: BTreeSet<&'a str>,
    rules: Vec<Rule<'a>>,
    failures: Vec<(usize, Error)>,
}

impl<'a> Planner<'a> {
    /// Starts with the mods whose names are their own. Of two new mods with one name neither
    /// loads, since nothing in their manifests says which is meant.
    fn new(loaded: &[&'a Manifest], new: &[&'a Manifest]) -> Self {
        let loaded = loaded.iter().map(|&manifest| Candidate { manifest, index: None });
        let new = new.iter().zip(0..).map(|(&manifest, i)| Candidate { manifest, index: Some(i) });
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for candidate in loaded.chain(new) {
            by_name.entry(candidate.manifest.name.as_str()).or_default().push(candidate);
        }
        let installed = by_name.keys().copied().collect();
        let (mut standing, mut failures) = (BTreeMap::new(), Vec::new());
        for (name, mut namesakes) in by_name {
            namesakes.sort_by_key(|mod_| (mod_.index.is_some(), mod_.manifest.path()));
            for &candidate @ Candidate { manifest, index } in &namesakes {
                let (Some(index), Some(other)) =
                    (index, namesakes.iter().find(|other| other.index != index))
                else {
                    standing.insert(name, candidate);
                    continue;
                };
                let cause = match other.index {
                    Some(_) => format!("has the same name as the mod in {}", other.manifest.path()),
                    None => format!("is already loaded, from {}", other.manifest.path()),
                };
                failures.push((index, manifest.error(&manifest.name, ErrorKind::Invalid, cause)));
            }
        }
        let rules = standing.values().flat_map(|mod_| rules_of(mod_.manifest)).collect();
        Self { standing, installed, rules, failures }
    }

    fn reject_unmet_dependencies(&mut self) {
        let unmet = |(&name, mod_): (&&'a str, &Candidate<'a>)| {
            let mut depends = mod_.manifest.depends.iter();
            Some((name, depends.find_map(|(on, range)| self.unmet(mod_.manifest, on, range))?))
        };
        self.reject(self.standing.iter().filter_map(unmet).collect());
    }

    /// Keeps apart mods that `conflicts`, or a range in `optional`, rules out together. The mod that
    /// makes the rule fails, or the other if that one is loaded.
    fn reject_mismatches(&mut self) {
        let mut failures = Vec::new();
        for (&name, &Candidate { manifest, index }) in &self.standing {
            let conflicts = manifest.conflicts.iter().map(|rule| (rule, true));
            let optional = manifest.optional.iter().map(|rule| (rule, false));
            for ((on, range), is_conflict) in conflicts.chain(optional) {
                let Some((&other, found)) = self.standing.get_key_value(on.as_str()) else {
                    continue;
                };
                let version = &found.manifest.version;
                if satisfies(version, range) != is_conflict {
                    continue;
                }
                let verb = if is_conflict { "conflicts with" } else { "optionally depends on" };
                let rule = format!("{verb} `{on}` {range}");
                failures.push(if index.is_some() {
                    let cause = format_args!("{rule}, and version {version} is there");
                    (name, manifest.error(on, ErrorKind::Invalid, cause))
                } else {
                    let place = manifest.place(on);
                    let cause =
                        format_args!("{version} cannot join `{name}`, which {rule} at {place}");
                    (other, found.manifest.error(&found.manifest.name, ErrorKind::Invalid, cause))
                });
            }
        }
        self.reject(failures);
    }

    fn unmet(&self, manifest: &Manifest, on: &Name, range: &VersionReq) -> Option<Error> {
        match self.standing.get(on.as_str()).map(|mod_| &mod_.manifest.version) {
            Some(version) if satisfies(version, range) => None,
            Some(version) => {
                let cause = format!("depends on `{on}` {range}, but its version is {version}");
                Some(manifest.error(on, ErrorKind::Invalid, cause))
            }
            None if self.installed.contains(on.as_str()) => Some(dependency_failed(manifest, on)),
            None => {
                let others = self.installed.iter().filter(|name| **name != manifest.name.as_str());
                let near = did_you_mean(on.as_str(), others.copied());
                let cause = format!("depends on `{on}` {range}, which is missing{near}");
                Some(manifest.error(on, ErrorKind::NotFound, cause))
            }
        }
    }

    fn reject_dependency_circle(&mut self, circle: &[Rule<'a>]) {
        let failures = circle.iter().map(|rule| (rule.author, self.circle_error(circle, rule)));
        self.reject(failures.collect());
    }

    /// Drops rules until those of the standing mods have no circle, and gives a warning for each.
    fn break_circles(&mut self) -> Vec<(String, Error)> {
        let standing = &self.standing;
        self.rules
            .retain(|rule| [rule.earlier, rule.later].iter().all(|n| standing.contains_key(n)));
        let mut warnings = Vec::new();
        circles::break_all(&mut self.rules, |circle, dropped| {
            let cause = format_args!("{}; the rule that {dropped} is ignored", describe(circle));
            let manifest = standing[dropped.author].manifest;
            let warning = manifest.error(dropped.at, ErrorKind::Invalid, cause);
            warnings.push((dropped.author.into(), warning));
        });
        warnings
    }

    fn circle_error(&self, circle: &[Rule<'a>], rule: &Rule<'a>) -> Error {
        self.standing[rule.author].manifest.error(rule.at, ErrorKind::Invalid, describe(circle))
    }

    /// Fails the new ones of these mods, and then all that depend on them.
    fn reject(&mut self, mut failures: Vec<(&'a str, Error)>) {
        while !failures.is_empty() {
            let mut gone = BTreeSet::new();
            for (name, error) in failures.drain(..) {
                if let Some(index) = self.standing.get(name).and_then(|mod_| mod_.index) {
                    self.standing.remove(name);
                    self.failures.push((index, error));
                    gone.insert(name);
                }
            }
            for rule in self.rules.iter().filter(|rule| rule.key == Key::Depends) {
                if gone.contains(rule.earlier)
                    && let Some(dependent) = self.standing.get(rule.later)
                {
                    failures.push((rule.later, dependency_failed(dependent.manifest, rule.at)));
                }
            }
        }
    }

    /// The standing mods in order, or the rules of one circle. Without `all_rules` it follows
    /// only the dependencies of new mods.
    fn sort(&self, all_rules: bool) -> Result<Vec<&'a str>, Vec<Rule<'a>>> {
        let rules = self.rules.iter().filter(|rule| {
            self.standing.contains_key(rule.earlier)
                && self.standing.get(rule.later).is_some_and(|later| {
                    all_rules || (rule.key == Key::Depends && later.index.is_some())
                })
        });
        let mut waiting = BTreeMap::<_, usize>::new();
        let mut followers = BTreeMap::<_, Vec<_>>::new();
        for rule in rules.clone() {
            *waiting.entry(rule.later).or_default() += 1;
            followers.entry(rule.earlier).or_default().push(rule.later);
        }
        let rank = |name: &'a str| (self.standing[name].manifest.priority, name);
        let free = self.standing.keys().filter(|name| !waiting.contains_key(*name));
        let mut free: BTreeSet<_> = free.copied().map(rank).collect();
        let mut order = Vec::new();
        while let Some((_, name)) = free.pop_first() {
            order.push(name);
            for follower in followers.remove(name).unwrap_or_default() {
                let count = waiting.entry(follower).or_insert(1);
                *count -= 1;
                if *count == 0 {
                    waiting.remove(follower);
                    free.insert(rank(follower));
                }
            }
        }
        let Some(&start) = waiting.keys().next() else { return Ok(order) };
        // Each mod that is left waits for another that is left, so following them comes round.
        let blocking = rules.rev().filter(|rule| waiting.contains_key(rule.earlier));
        let mut blocking: BTreeMap<_, _> = blocking.map(|rule| (rule.later, *rule)).collect();
        let (mut path, mut name) = (Vec::new(), start);
        while let Some(rule) = blocking.remove(name) {
            path.push(rule);
            name = rule.earlier;
        }
        Err(path.into_iter().skip_while(|rule| rule.later != name).collect())
    }
}

fn rules_of(manifest: &Manifest) -> impl Iterator<Item = Rule<'_>> {
    let author = manifest.name.as_str();
    let depends = manifest.depends.iter().map(|(name, _)| (Key::Depends, name));
    let optional = manifest.optional.iter().map(|(name, _)| (Key::Optional, name));
    let after = manifest.after.iter().map(|name| (Key::After, name));
    let before = manifest.before.iter().map(|name| (Key::Before, name));
    depends.chain(optional).chain(after).chain(before).map(move |(key, at)| match key {
        Key::Before => Rule { earlier: author, later: at.as_str(), key, author, at },
        _ => Rule { earlier: at.as_str(), later: author, key, author, at },
    })
}

fn describe(circle: &[Rule<'_>]) -> String {
    let steps = circle.iter().map(Rule::to_string);
    format!("is part of a circle: {}", Vec::from_iter(steps).join(", "))
}
