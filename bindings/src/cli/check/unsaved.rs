//! Timers and listeners whose functions a save cannot hold.
//!
//! What a file starts at its top level is started again by a load, so only calls in functions count.
//! A local function may run at the top level, and is given the benefit of the doubt.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tree_sitter::Node;

use super::finding::{Code, Finding};
use super::project::Project;
use super::survey::children;

const MESSAGE: &str = "a save cannot hold this function, as it is no member of a module; \
    give a member such as `self.f` or `M.f`, and keep its state in fields or in the timer's `data`";

pub(super) fn check(project: &Project) -> Vec<Finding> {
    let files = project.files.iter();
    files
        .flat_map(|file| {
            file.outline
                .unsaved
                .iter()
                .map(|span| file.finding(Code::UNSAVED, span, MESSAGE.into()))
        })
        .collect()
}

/// The start of each such function, or its name.
pub(super) fn find(root: Node<'_>, text: &str) -> Vec<Range<usize>> {
    let text_of = |node: Node<'_>| text.get(node.byte_range()).unwrap_or_default();
    let mut found = Vec::new();
    let mut named = Vec::new();
    let mut local_functions = HashSet::new();
    // How often each name stands where its value might become a member.
    let mut escapes = HashMap::<&str, isize>::new();
    // Each node is with whether it runs after the file has, or `None` outside all functions.
    let mut pending = vec![(root, None)];
    while let Some((node, mut runs_later)) = pending.pop() {
        let name = node.child_by_field_name("name").map(text_of);
        match node.kind() {
            "identifier" => *escapes.entry(text_of(node)).or_default() += 1,
            "function_declaration" if node.child(0).is_some_and(|it| it.kind() == "local") => {
                local_functions.extend(name);
                name.into_iter().for_each(|name| *escapes.entry(name).or_default() -= 1);
                runs_later = runs_later.or(Some(false));
            }
            "function_declaration" | "function_definition" => {
                runs_later = runs_later.or(Some(true))
            }
            "function_call" => {
                name.into_iter().for_each(|name| *escapes.entry(name).or_default() -= 1);
                match callback(node, text).filter(|_| runs_later == Some(true)) {
                    Some(given) if given.kind() == "function_definition" => {
                        found.push(given.start_byte()..given.start_byte() + "function".len());
                    }
                    Some(given) if given.kind() == "identifier" => {
                        *escapes.entry(text_of(given)).or_default() -= 1;
                        named.push(given);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        pending.extend(children(node).into_iter().map(|child| (child, runs_later)));
    }
    named.retain(|name| local_functions.contains(text_of(*name)) && escapes[text_of(*name)] == 0);
    found.extend(named.iter().map(Node::byte_range));
    found
}

/// The function that a call of `Timer.Start`, `Add` or `Bind` is given.
fn callback<'t>(call: Node<'t>, text: &str) -> Option<Node<'t>> {
    let text_of = |node: Node<'_>| text.get(node.byte_range());
    let callee = call.child_by_field_name("name")?;
    match children(call.child_by_field_name("arguments")?)[..] {
        [options] if text_of(callee)? == "Timer.Start" => {
            let is_callback = |field: &Node<'_>| {
                field.child_by_field_name("name").and_then(text_of) == Some("callback")
            };
            children(options).into_iter().find(is_callback)?.child_by_field_name("value")
        }
        [_, function] => matches!(text_of(callee.child_by_field_name("method")?)?, "Add" | "Bind")
            .then_some(function),
        _ => None,
    }
}
