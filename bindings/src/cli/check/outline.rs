//! What a Lua file defines and names, read from its syntax alone.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tree_sitter::{Node, Parser};

use super::declaration::Declaration;
use super::survey::Survey;

/// A name, and the bytes where it is written.
#[derive(Clone)]
pub(super) struct Word {
    pub(super) text: String,
    pub(super) span: Range<usize>,
}

#[derive(Default)]
pub(super) struct Outline {
    /// The call of `Class`.
    pub(super) class_call: Option<Range<usize>>,
    /// The table that the call is given.
    pub(super) declaration: Option<Declaration>,
    /// Whether the file ends with a `return`.
    pub(super) returns: bool,
    /// The name and the bases in the `---@class name : bases` line above the module's table.
    pub(super) annotated_name: Option<String>,
    pub(super) annotated: Vec<String>,
    pub(super) members: Vec<Member>,
    pub(super) mentions: Vec<Mention>,
    pub(super) survey: Survey,
    /// The functions that are given to timers and events, and that no save can hold.
    #[cfg(feature = "save")]
    pub(super) unsaved: Vec<std::ops::Range<usize>>,
}

/// A field of the table that the file returns.
pub(super) struct Member {
    pub(super) name: Word,
    pub(super) value: Definition,
}

pub(super) enum Definition {
    Function(Function),
    /// A literal that is not a function.
    Data,
    /// Only running the file would tell.
    Unknown,
}

pub(super) struct Function {
    pub(super) has_colon: bool,
    pub(super) params: Vec<Word>,
    pub(super) uses_self: bool,
    /// The ways in which it can pass its call on.
    pub(super) uses_super: bool,
    pub(super) uses_overridden: bool,
}

/// A module that the file names in a literal string.
pub(super) struct Mention {
    pub(super) module: Word,
    pub(super) role: Role,
}

#[derive(PartialEq)]
pub(super) enum Role {
    Required,
    Parent,
    /// Given to an object, whose class is known if it is spawned there.
    Layer(Option<String>),
}

impl Outline {
    pub(super) fn read(text: &str) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_lua::LANGUAGE.into()).ok()?;
        let tree = parser.parse(text, None)?;
        let (reader, mut outline) = (Reader(text), Self::default());
        for call in descendants(tree.root_node()).filter(|node| node.kind() == "function_call") {
            if reader.field(call, "name") == "Class" {
                outline.class_call = Some(call.byte_range());
                let arguments = call.child_by_field_name("arguments").map(children);
                let first = arguments.and_then(|all| all.first().copied());
                outline.declaration = first.and_then(|table| Declaration::read(table, text));
            }
            outline.mentions.extend(reader.mention(call));
        }
        outline.survey = Survey::read(tree.root_node(), text);
        #[cfg(feature = "save")]
        outline.unsaved.extend(super::unsaved::find(tree.root_node(), text));
        let statements = children(tree.root_node());
        let top = Top::new(&reader, &statements);
        let returned = statements.iter().find(|node| node.kind() == "return_statement");
        outline.returns = returned.is_some();
        match returned.and_then(|node| children(*children(*node).first()?).first().copied()) {
            Some(table) if table.kind() == "identifier" => {
                for &statement in &statements {
                    reader.statement(statement, reader.text(table), &top, &mut outline);
                }
            }
            Some(table) => outline.members = reader.constructor(table, &top),
            None => {}
        }
        Some(outline)
    }
}

struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn text(&self, node: Node<'_>) -> &str {
        self.0.get(node.byte_range()).unwrap_or_default()
    }

    fn field(&self, node: Node<'_>, name: &str) -> &str {
        node.child_by_field_name(name).map_or("", |child| self.text(child))
    }

    fn word(&self, node: Node<'_>) -> Word {
        Word { text: self.text(node).into(), span: node.byte_range() }
    }

    /// The value of a string literal without escapes.
    fn string(&self, node: Node<'_>) -> Option<Word> {
        let content = node.child_by_field_name("content").filter(|_| node.kind() == "string")?;
        Some(self.word(content)).filter(|word| !word.text.contains('\\'))
    }

    fn mention(&self, call: Node<'_>) -> Option<Mention> {
        let arguments = children(call.child_by_field_name("arguments")?);
        let (callee, first) = (call.child_by_field_name("name")?, *arguments.first()?);
        let (module, role) = match self.text(callee) {
            "require" => (first, Role::Required),
            "Class" => (first, Role::Parent),
            "Spawn" => {
                let fields = children(*arguments.get(1)?);
                let module = fields.iter().find(|&&field| self.field(field, "name") == "module")?;
                let native =
                    self.text(first).strip_prefix("Native.").map(|name| format!("host:{name}"));
                let class = native.or_else(|| Some(self.string(first)?.text));
                (module.child_by_field_name("value")?, Role::Layer(class))
            }
            _ if self.field(callee, "method") == "AddLayer" => (first, Role::Layer(None)),
            _ => return None,
        };
        Some(Mention { module: self.string(module)?, role })
    }

    /// Notes what a statement at the top of the file adds to the table named `table`.
    fn statement(&self, statement: Node<'_>, table: &str, top: &Top<'_>, outline: &mut Outline) {
        let mut define = |target: Node<'_>, value: Node<'_>| {
            let key = target.child_by_field_name("method").or(target.child_by_field_name("field"));
            let name = match key.filter(|_| self.field(target, "table") == table) {
                Some(key) if target.kind() == "bracket_index_expression" => self.string(key),
                key => key.map(|key| self.word(key)),
            };
            let has_colon = target.kind() == "method_index_expression";
            let member = name.map(|name| Member { name, value: self.value(value, has_colon, top) });
            outline.members.extend(member);
            if self.text(target) == table {
                outline.members = self.constructor(value, top);
                (outline.annotated_name, outline.annotated) = self.annotation(statement);
            }
        };
        match statement.child_by_field_name("name") {
            Some(name) if statement.kind() == "function_declaration" => define(name, statement),
            _ => assignments(statement).for_each(|(target, value)| define(target, value)),
        }
    }

    fn annotation(&self, statement: Node<'_>) -> (Option<String>, Vec<String>) {
        let above = self.0[..statement.start_byte()].trim_end().lines().rev();
        let mut comments = above.map_while(|line| line.trim_start().strip_prefix("--"));
        let class = comments.find_map(|text| text.trim_matches(['-', ' ']).strip_prefix("@class"));
        let class = class.unwrap_or_default();
        let (name, bases) = class.split_once(':').unwrap_or((class, ""));
        let word =
            |text: &str| text.split_whitespace().find(|it| !it.starts_with('(')).map(Into::into);
        (word(name), bases.split(',').filter_map(word).collect())
    }

    fn constructor(&self, table: Node<'_>, top: &Top<'_>) -> Vec<Member> {
        let fields = children(table).into_iter().filter(|node| node.kind() == "field");
        let members = fields.filter_map(|field| {
            let key = field.child_by_field_name("name")?;
            let is_computed = self.text(field).starts_with('[');
            let name = if is_computed { self.string(key)? } else { self.word(key) };
            Some(Member {
                name,
                value: self.value(field.child_by_field_name("value")?, false, top),
            })
        });
        members.collect()
    }

    fn value(&self, value: Node<'_>, has_colon: bool, top: &Top<'_>) -> Definition {
        match value.kind() {
            "function_declaration" | "function_definition" => {
                let params = value.child_by_field_name("parameters").map(children);
                let params = params.into_iter().flatten().filter(|p| p.kind() == "identifier");
                let uses = |name| {
                    descendants(value).any(|n| n.kind() == "identifier" && self.text(n) == name)
                };
                Definition::Function(Function {
                    has_colon,
                    params: params.map(|param| self.word(param)).collect(),
                    uses_self: uses("self"),
                    uses_super: uses("Super") || self.uses_alias(value, top),
                    uses_overridden: uses("Overridden"),
                })
            }
            "identifier" => {
                let declared = top.functions.get(self.text(value));
                declared.map_or(Definition::Unknown, |&function| self.value(function, false, top))
            }
            "number" | "string" | "true" | "false" | "table_constructor" => Definition::Data,
            _ => Definition::Unknown,
        }
    }

    /// Whether a function uses a name from the top of the file that leads to `Super`.
    fn uses_alias(&self, function: Node<'_>, top: &Top<'_>) -> bool {
        let body = function.child_by_field_name("body").filter(|_| !top.aliases.is_empty());
        body.into_iter().flat_map(descendants).any(|node| {
            (node.kind() == "identifier" || node.kind().ends_with("index_expression"))
                && top.aliases.contains(self.text(node))
        })
    }
}

/// What the statements at the top of a file declare.
#[derive(Default)]
struct Top<'a> {
    /// The last function of each name.
    functions: HashMap<&'a str, Node<'a>>,
    /// What is assigned or declared by a statement that has `Super` in it.
    aliases: HashSet<&'a str>,
}

impl<'a> Top<'a> {
    fn new(reader: &'a Reader<'_>, statements: &[Node<'a>]) -> Self {
        let mut top = Self::default();
        for &statement in statements {
            if statement.kind() == "function_declaration" {
                top.functions.insert(reader.field(statement, "name"), statement);
            }
            if reader.text(statement).contains("Super") {
                let name = statement.child_by_field_name("name");
                let targets = assignments(statement).map(|(target, _)| target);
                let names = targets.chain(name.filter(|name| name.kind() == "identifier"));
                top.aliases.extend(names.map(|name| reader.text(name)));
            }
        }
        top
    }
}

/// Each target of a plain or `local` assignment, with its value.
fn assignments(statement: Node<'_>) -> impl Iterator<Item = (Node<'_>, Node<'_>)> {
    let inner = children(statement).first().copied();
    let assignment = [Some(statement), inner].into_iter().flatten();
    let is_plain = matches!(statement.kind(), "assignment_statement" | "variable_declaration");
    let mut assignment =
        assignment.filter(|node| is_plain && node.kind() == "assignment_statement");
    let mut lists = assignment.next().map(children).unwrap_or_default().into_iter().map(children);
    let (targets, values) = (lists.next().unwrap_or_default(), lists.next().unwrap_or_default());
    targets.into_iter().filter(|target| target.kind() != "attribute").zip(values)
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

/// Without recursion, since a chain of operators nests as deep as it is long.
fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut pending = vec![node];
    std::iter::from_fn(move || {
        let next = pending.pop()?;
        pending.extend(children(next));
        Some(next)
    })
}
