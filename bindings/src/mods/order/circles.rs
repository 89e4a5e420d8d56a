//! Breaking circles of `after` and `before`.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::{Key, Rule};

/// Removes one rule of each circle, and calls `report` with the circle and that rule.
///
/// One depth-first walk finds them all, so the cost is that of the rules and of the circles.
pub(super) fn break_all<'a>(
    rules: &mut Vec<Rule<'a>>,
    mut report: impl FnMut(&[Rule<'a>], &Rule<'a>),
) {
    // For each mod, the rules that it waits on and that may still be in a circle, the next last.
    let mut open = BTreeMap::<&str, Vec<usize>>::new();
    for (index, rule) in rules.iter().enumerate().rev() {
        open.entry(rule.later).or_default().push(index);
    }
    let mut is_kept = vec![true; rules.len()];
    for start in Vec::from_iter(open.keys().copied()) {
        // Each mod of the path waits on the one behind it, by its next open rule.
        let mut path = IndexSet::from([start]);
        while let Some(&name) = path.last() {
            let next = |name: &str| open.get(name)?.last().copied();
            let Some(earlier) = next(name).map(|index| rules[index].earlier) else {
                path.pop();
                continue;
            };
            if next(earlier).is_none() {
                open.entry(name).or_default().pop();
            } else if let (first, false) = path.insert_full(earlier) {
                let indices = Vec::from_iter(path[first..].iter().filter_map(|name| next(name)));
                let circle = Vec::from_iter(indices.iter().map(|&index| rules[index]));
                let weakest = weakest(&circle);
                report(&circle, &circle[weakest]);
                is_kept[indices[weakest]] = false;
                open.entry(circle[weakest].later).or_default().pop();
                path.truncate(first + weakest + 1);
            }
        }
    }
    let mut is_kept = is_kept.into_iter();
    rules.retain(|_| is_kept.next() == Some(true));
}

/// The place of the rule to drop: an `after` or a `before` of the mod that has most of those in
/// the circle, so that a mod which contradicts the others does not change their order.
fn weakest(circle: &[Rule<'_>]) -> usize {
    let mut wishes = BTreeMap::<&str, usize>::new();
    for rule in circle.iter().filter(|rule| rule.key != Key::Depends) {
        *wishes.entry(rule.author).or_default() += 1;
    }
    let weakness = |rule: &Rule<'_>| (rule.key != Key::Depends, wishes.get(rule.author).copied());
    let places = 0..circle.len();
    let key = |&place: &usize| {
        let rule = &circle[place];
        (weakness(rule), rule.author, rule.key == Key::Before)
    };
    places.max_by_key(key).unwrap_or_default()
}
