//! What the code of a Lua file reaches for and assigns to, at any depth.
//!
//! Names are judged for the whole file, and not block by block: one that the file binds or tests
//! anywhere is taken to be in good hands everywhere. That can miss a mistake, but invents none.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use super::outline::Word;

/// A condition that mentions one of these asks what this Lua has.
const PROBES: [&str; 5] = ["pcall", "xpcall", "_VERSION", "jit", "package"];

#[derive(Default)]
pub(super) struct Survey {
    /// Where each module name starts whose `require` is a fallback, or is tried under `pcall`.
    pub(super) fallbacks: HashSet<usize>,
    /// The names that the file puts in `package.preload` or `package.loaded`.
    pub(super) provided: HashSet<String>,
    /// The globals and the fields of globals that it assigns, as `a` or `a.b`.
    pub(super) defined: HashSet<String>,
    /// Whether `Class` is a local of its own, as with a class library.
    pub(super) binds_class: bool,
    /// Each `a` or `a.b` that it calls or indexes without a test, if `a` is no local.
    pub(super) reached: Vec<Word>,
    /// Each field that it assigns on a required module, with that module's name.
    pub(super) assigned: Vec<(String, Word)>,
}

impl Survey {
    pub(super) fn read(root: Node<'_>, text: &str) -> Self {
        let mut walk = Walk { text, ..Walk::default() };
        // Without recursion, since a chain of operators nests as deep as it is long. The order is
        // that of the text, so the result of a `pcall` is known before the test of it.
        let mut pending = vec![(root, false)];
        while let Some((node, is_guarded)) = pending.pop() {
            let children = children(node);
            let guarded_from = walk.visit(node, &children, is_guarded);
            let is_guarded = |index| is_guarded || guarded_from.is_some_and(|from| index >= from);
            pending.extend(children.into_iter().enumerate().rev().map(|(i, n)| (n, is_guarded(i))));
        }
        walk.finish()
    }
}

#[derive(Default)]
struct Walk<'a> {
    text: &'a str,
    survey: Survey,
    /// The locals and parameters, but for those of the form `local io = io`.
    locals: HashSet<&'a str>,
    /// What stands in a condition, or beside `and`, `or`, `not` or a comparison.
    tested: HashSet<&'a str>,
    /// The names that hold the results of a `pcall`.
    outcomes: HashSet<&'a str>,
    /// The module that a name holds. `None` if it is also given anything else.
    modules: HashMap<&'a str, Option<&'a str>>,
    /// Each field that is assigned on a name, with that name.
    fields: Vec<(&'a str, Word)>,
}

impl<'a> Walk<'a> {
    /// Gives the first of the children that run only as a fallback or under `pcall`.
    fn visit(&mut self, node: Node<'_>, children: &[Node<'_>], is_guarded: bool) -> Option<usize> {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "function_call" => {
                let callee = field("name")?;
                if !is_guarded {
                    self.reach(callee);
                } else if let Some(module) = self.required(node) {
                    self.survey.fallbacks.insert(module.start_byte());
                }
                if self.text(callee) == "type" {
                    self.test(field("arguments")?.named_child(0)?);
                }
                return self.is_protected_call(node).then_some(1);
            }
            "dot_index_expression" | "method_index_expression" | "bracket_index_expression" => {
                field("table").filter(|_| !is_guarded).into_iter().for_each(|n| self.reach(n));
            }
            "binary_expression" | "unary_expression" => {
                let operator = field("operator")?.kind();
                if ["and", "or", "not", "==", "~="].contains(&operator) {
                    children.iter().for_each(|&operand| self.test(operand));
                }
                return (operator == "or" || operator == "and" && self.is_probe(children[0]))
                    .then_some(1);
            }
            "if_statement" | "elseif_statement" => {
                let condition = field("condition")?;
                self.test(condition);
                let block = field("consequence");
                let fills_in = block.is_some_and(|block| self.fills_in(condition, block));
                return (fills_in || self.is_probe(condition)).then_some(1);
            }
            "variable_declaration" => {
                let declared = *children.first()?;
                let is_assignment = declared.kind() == "assignment_statement";
                let pairs = pairs(if is_assignment { declared } else { node });
                for (name, value) in pairs {
                    if value.is_none_or(|value| self.text(value) != self.text(name)) {
                        self.locals.insert(self.text(name));
                    }
                }
            }
            "assignment_statement" => {
                let pairs = pairs(node);
                let has_pcall =
                    pairs.iter().any(|(_, v)| v.is_some_and(|v| self.is_protected_call(v)));
                for (target, value) in pairs {
                    self.outcomes.extend(has_pcall.then(|| self.text(target)));
                    self.assign(target, value);
                }
            }
            "function_declaration" => {
                let name = field("name")?;
                if node.child(0)?.kind() == "local" {
                    self.locals.insert(self.text(name));
                }
                self.assign(name, Some(node));
            }
            "parameters" => children.iter().for_each(|&name| self.bind(name)),
            "for_numeric_clause" => self.bind(field("name")?),
            "for_generic_clause" => pairs(node).into_iter().for_each(|(name, _)| self.bind(name)),
            _ => {}
        }
        None
    }

    fn finish(mut self) -> Survey {
        let is_safe = |path: &str| {
            let name = path.split('.').next().unwrap_or(path);
            self.locals.contains(name) || self.tested.contains(name) || self.tested.contains(path)
        };
        self.survey.reached.retain(|path| !is_safe(&path.text));
        self.survey.defined.retain(|name| !self.locals.contains(name.as_str()));
        self.survey.binds_class = self.locals.contains("Class");
        let module_of = |name| Some((*self.modules.get(name)?)?.to_owned());
        let assigned =
            self.fields.into_iter().filter_map(|(name, key)| Some((module_of(name)?, key)));
        self.survey.assigned.extend(assigned);
        self.survey
    }

    fn text(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn word(&self, node: Node<'_>) -> Word {
        Word { text: self.text(node).into(), span: node.byte_range() }
    }

    fn reach(&mut self, node: Node<'_>) {
        self.survey.reached.extend(is_path(node).then(|| self.word(node)));
    }

    fn test(&mut self, node: Node<'_>) {
        self.tested.extend(is_path(node).then(|| self.text(node)));
    }

    fn bind(&mut self, name: Node<'_>) {
        self.locals.insert(self.text(name));
        self.modules.insert(self.text(name), None);
    }

    fn assign(&mut self, target: Node<'_>, value: Option<Node<'_>>) -> Option<()> {
        if is_path(target) && value.is_none_or(|value| self.text(value) != self.text(target)) {
            self.survey.defined.insert(self.text(target).trim_start_matches("_G.").into());
        }
        let Some(table) = target.child_by_field_name("table") else {
            let module = value.and_then(|value| self.required(value)).map(|name| self.text(name));
            let held = self.modules.entry(self.text(target)).or_insert(module);
            *held = held.filter(|_| *held == module);
            return None;
        };
        let key = target.child_by_field_name("field").or(target.child_by_field_name("method"))?;
        let is_computed = target.kind() == "bracket_index_expression";
        let key = self.word(if is_computed { string_content(key)? } else { key });
        if matches!(self.text(table), "package.preload" | "package.loaded") {
            self.survey.provided.insert(key.text);
        } else if let Some(module) = self.required(table) {
            self.survey.assigned.push((self.text(module).into(), key));
        } else if table.kind() == "identifier" {
            self.fields.push((self.text(table), key));
        }
        None
    }

    fn callee(&self, call: Node<'_>) -> Option<&'a str> {
        let name = call.child_by_field_name("name").filter(|_| call.kind() == "function_call");
        name.map(|name| self.text(name))
    }

    fn is_protected_call(&self, node: Node<'_>) -> bool {
        matches!(self.callee(node), Some("pcall" | "xpcall"))
    }

    /// The module's name in a call of `require` with a literal.
    fn required<'t>(&self, call: Node<'t>) -> Option<Node<'t>> {
        self.callee(call).filter(|&name| name == "require")?;
        string_content(*children(call.child_by_field_name("arguments")?).first()?)
    }

    /// The names and other words at the start of a condition. The bound keeps a long chain of
    /// operators, each of which is asked about, from costing its square.
    fn words(&self, condition: Node<'_>) -> impl Iterator<Item = &'a str> + use<'a> {
        let text = self.text(condition);
        text[..text.floor_char_boundary(200)].split(|c: char| !c.is_alphanumeric() && c != '_')
    }

    fn is_probe(&self, condition: Node<'_>) -> bool {
        self.words(condition).any(|word| PROBES.contains(&word) || self.outcomes.contains(word))
    }

    /// Whether a block starts by requiring what its condition has tested, as in
    /// `if not bit then bit = require "bit32" end`.
    fn fills_in(&self, condition: Node<'_>, block: Node<'_>) -> bool {
        let first = children(block).into_iter().next();
        let pairs = first.filter(|first| first.kind() == "assignment_statement").map(pairs);
        pairs.into_iter().flatten().any(|(target, value)| {
            value.is_some_and(|value| self.required(value).is_some())
                && self.words(condition).any(|word| word == self.text(target))
        })
    }
}

/// Whether it has the form `a` or `a.b`.
fn is_path(node: Node<'_>) -> bool {
    let table = node.child_by_field_name("table").filter(|_| node.kind() == "dot_index_expression");
    table.unwrap_or(node).kind() == "identifier"
}

fn string_content(node: Node<'_>) -> Option<Node<'_>> {
    node.child_by_field_name("content").filter(|_| node.kind() == "string")
}

/// Each name in the first list of a node, with the value at its place in the second.
fn pairs(node: Node<'_>) -> Vec<(Node<'_>, Option<Node<'_>>)> {
    let mut lists = children(node).into_iter().map(children);
    let targets = lists.next().unwrap_or_default().into_iter();
    let mut values = lists.next().unwrap_or_default().into_iter();
    targets
        .filter(|target| target.kind() != "attribute")
        .map(|name| (name, values.next()))
        .collect()
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}
