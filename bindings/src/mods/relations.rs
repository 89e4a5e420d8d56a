//! Which mods know of each other.

use rustc_hash::{FxHashMap, FxHashSet};

use super::manifest::Manifest;

/// How many of the mods that one function clashes with are reported, from the nearest on. All pairs
/// of a thousand mods with one helper would be half a million reports of one mistake.
pub(crate) const MOST_CLASHES: usize = 3;

/// Who names whom in a set of manifests. Each mod's names are followed once, on first need.
pub(crate) struct Relations<'a> {
    manifests: FxHashMap<&'a str, &'a Manifest>,
    known: FxHashMap<&'a str, FxHashSet<&'a str>>,
}

/// The mods that a manifest names itself.
pub(super) fn named_by(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.uses().chain(&manifest.after).chain(&manifest.before).map(|name| name.as_str())
}

impl<'a> Relations<'a> {
    pub(crate) fn new(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let manifests = manifests.map(|manifest| (manifest.name.as_str(), manifest)).collect();
        Self { manifests, known: FxHashMap::default() }
    }

    /// Whether either mod's manifest names the other, directly or through others.
    pub(crate) fn are_related(&mut self, first: &str, second: &str) -> bool {
        self.knows(first, second) || self.knows(second, first)
    }

    fn knows(&mut self, name: &str, other: &str) -> bool {
        let Some((&name, _)) = self.manifests.get_key_value(name) else { return false };
        let follow = || {
            let mut seen = FxHashSet::default();
            let mut pending = vec![name];
            while let Some(name) = pending.pop() {
                if let Some(manifest) = self.manifests.get(name).filter(|_| seen.insert(name)) {
                    pending.extend(named_by(manifest));
                }
            }
            seen
        };
        self.known.entry(name).or_insert_with(follow).contains(other)
    }
}
