//! What the client can look at while the game is stopped: frames, and variables in them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Thread, Value};
use overlua_reflect::{Handle, Result, World};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::values::{self, MOST_ENTRIES};
use super::{Program, invalid};
use crate::vm::{Anchor, Frame, Variable};

/// Something that the client has a number for, until the game goes on.
enum Node {
    /// A call without a script's variables, such as a Rust body's.
    Native,
    Frame(Rc<Frame>),
    Locals(Rc<Frame>),
    Upvalues(Rc<Frame>),
    /// A value, and the frame in which new values for its parts are evaluated.
    Value(Anchor, Option<Rc<Frame>>),
    Layers(Handle),
}

/// One stop of the game.
pub(super) struct Stop {
    /// The thread that was running.
    pub(super) thread: Thread,
    nodes: RefCell<FxHashMap<u32, Rc<Node>>>,
    /// The last number, of this stop or an earlier one. So an old number never finds a new node.
    pub(super) last_number: Cell<u32>,
}

fn leaf(name: &str, text: &str) -> Json {
    json!({ "name": name, "value": text, "variablesReference": 0 })
}

impl Stop {
    pub(super) fn new(thread: Thread, last_number: u32) -> Self {
        Self { thread, nodes: RefCell::default(), last_number: Cell::new(last_number) }
    }

    fn add(&self, node: Node) -> u32 {
        let number = self.last_number.get() % i32::MAX.unsigned_abs() + 1;
        self.last_number.set(number);
        self.nodes.borrow_mut().insert(number, Rc::new(node));
        number
    }

    fn node(&self, number: u32) -> Result<Rc<Node>> {
        let node = self.nodes.borrow().get(&number).cloned();
        node.ok_or_else(|| invalid(format!("nothing has the number {number} in this stop")))
    }

    /// Gives a frame its number. `None` stands for a native one.
    pub(super) fn add_frame(&self, frame: Option<Frame>) -> u32 {
        self.add(frame.map_or(Node::Native, |frame| Node::Frame(Rc::new(frame))))
    }

    pub(super) fn frame(&self, number: u32) -> Result<Option<Rc<Frame>>> {
        match &*self.node(number)? {
            Node::Frame(frame) => Ok(Some(frame.clone())),
            Node::Native => Ok(None),
            _ => Err(invalid(format!("{number} is not the number of a frame"))),
        }
    }

    pub(super) fn scopes(&self, program: &Program, number: u32) -> Result<Json> {
        let Some(frame) = self.frame(number)? else { return Ok(json!([])) };
        let globals = program.vm().anchor(program.globals_of(Some(&frame))?)?;
        let scope = |name, node, is_expensive| json!({ "name": name, "variablesReference": self.add(node), "expensive": is_expensive });
        Ok(json!([
            scope("Locals", Node::Locals(frame.clone()), false),
            scope("Upvalues", Node::Upvalues(frame.clone()), false),
            scope("Globals", Node::Value(globals, Some(frame)), true),
        ]))
    }

    /// A value's text, and the number of its parts or zero.
    pub(super) fn show(
        &self,
        program: &Program,
        world: &mut World,
        value: &Value,
        frame: Option<&Rc<Frame>>,
    ) -> Result<(String, u32)> {
        let summary = program.row_summary(world, value);
        if !summary.has_parts {
            return Ok((summary.text, 0));
        }
        Ok((summary.text, self.add(Node::Value(program.vm().anchor(value)?, frame.cloned()))))
    }

    pub(super) fn variables(
        &self,
        program: &Program,
        world: &mut World,
        number: u32,
    ) -> Result<Vec<Json>> {
        let node = self.node(number)?;
        let row = |world: &mut World, name: &str, value: Result<Value>, frame| match value
            .and_then(|value| self.show(program, world, &value, frame))
        {
            Ok((text, parts)) => {
                json!({ "name": name, "value": text, "variablesReference": parts })
            }
            Err(error) => leaf(name, &format!("<{}>", error.message())),
        };
        match &*node {
            Node::Locals(frame) | Node::Upvalues(frame) => {
                let rows = named(program, &node, frame)?.into_iter().map(|(name, variable)| {
                    row(world, &name, frame.get(program.vm(), variable), Some(frame))
                });
                Ok(rows.collect())
            }
            Node::Value(anchor, frame) => {
                let value: Value = program.vm().fetch(anchor)?;
                let object = program.object_of(world, &value);
                let properties = object.map(|object| program.properties(world, object, &value));
                let properties = properties.transpose()?.unwrap_or_default();
                let (entries, has_more) = program.entries(world, &value)?;
                let mut rows: Vec<Json> = (properties.into_iter().chain(entries))
                    .map(|entry| row(world, &entry.name, entry.value, frame.as_ref()))
                    .collect();
                if has_more {
                    rows.push(leaf("(more)", &format!("only {MOST_ENTRIES} entries are listed")));
                }
                if let Some(object) = object {
                    let layers = self.add(Node::Layers(object));
                    rows.push(
                        json!({ "name": "(layers)", "value": "", "variablesReference": layers }),
                    );
                }
                Ok(rows)
            }
            Node::Layers(object) => {
                let layers = values::layers(world, *object)?;
                Ok(layers.iter().map(|(function, layers)| leaf(function, layers)).collect())
            }
            Node::Native | Node::Frame(_) => Err(invalid(format!("{number} is a frame's number"))),
        }
    }

    /// Sets a variable to what `text` evaluates to, and shows what it then holds.
    pub(super) fn set_variable(
        &self,
        program: &Program,
        world: &mut World,
        number: u32,
        name: &str,
        text: &str,
    ) -> Result<(String, u32)> {
        let node = self.node(number)?;
        let missing = || invalid(format!("there is no variable `{name}` to set here"));
        let first = |mut values: mlua::MultiValue| values.pop_front().unwrap_or(Value::Nil);
        let expression = format!("({text}\n)");
        match &*node {
            Node::Locals(frame) | Node::Upvalues(frame) => {
                let mut variables = named(program, &node, frame)?.into_iter();
                let (_, variable) = variables.find(|(own, _)| own == name).ok_or_else(missing)?;
                let value = first(program.evaluate(world, Some(frame), &expression)?);
                frame.set(program.vm(), variable, &value)?;
                self.show(program, world, &value, Some(frame))
            }
            Node::Value(anchor, frame) => {
                let container: Value = program.vm().fetch(anchor)?;
                let mut entries = program.entries(world, &container)?.0;
                if let Some(object) = program.object_of(world, &container) {
                    entries.extend(program.properties(world, object, &container)?);
                }
                let entry = entries.iter().find(|entry| entry.name == name).ok_or_else(missing)?;
                let value = first(program.evaluate(world, frame.as_ref(), &expression)?);
                program.drive(world, "set", (&container, &entry.key, value))?;
                let value = first(program.drive(world, "get", (&container, &entry.key))?);
                self.show(program, world, &value, frame.as_ref())
            }
            _ => Err(missing()),
        }
    }
}

/// The locals or the upvalues of a frame, each under a name of its own.
fn named(program: &Program, node: &Node, frame: &Frame) -> Result<Vec<(String, Variable)>> {
    let is_locals = matches!(node, Node::Locals(_));
    let mut all = if is_locals { frame.locals()? } else { frame.upvalues(program.vm())? };
    all.retain(|(name, _)| name != "_ENV" && !name.starts_with("__overlua"));
    for at in 0..all.len() {
        let later = all[at + 1..].iter().filter(|(name, _)| *name == all[at].0).count();
        if later > 0 {
            all[at].0 += &format!(" (shadowed {later})");
        }
    }
    if is_locals {
        let varargs = frame.varargs()?.into_iter().zip(1..=MOST_ENTRIES);
        all.extend(varargs.map(|(variable, position)| (format!("...[{position}]"), variable)));
    }
    Ok(all)
}
