//! The functions and tables that one version of a module leads to.

use std::ffi::c_void;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use overlua_reflect::Result;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::binding::{Binder, Module};
use crate::vm::backend::HIDDEN_PREFIX;
use crate::vm::{Anchor, OrError, Part, Vm};

pub(super) type Address = *const c_void;

/// How many tables deep, from the module or from a file local, a function is still looked for.
pub(super) const DEEPEST: usize = 4;

/// A graph of what a module's table leads to, through fields and file locals. Two runs of a file
/// make different values, but give the edges between them the same names.
pub(super) struct Outline(IndexMap<Address, Node, FxBuildHasher>);

pub(super) struct Node {
    pub(super) value: Anchor,
    pub(super) kind: Kind,
    /// The places in the outline of the values that it holds.
    pub(super) edges: IndexMap<Edge, usize, FxBuildHasher>,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Table,
    /// A function that is written in the module's file.
    OwnFunction,
    ForeignFunction,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Edge {
    Field(String),
    /// An index, and the length of the list. An item that comes or goes may shift the others, so
    /// lists of different lengths have no edge in common.
    Item(mlua::Integer, usize),
    Local(String),
    Metatable,
}

impl Outline {
    /// The place of the module's table.
    pub(super) const ROOT: usize = 0;

    /// It leaves out objects, globals, the module's `State`, and the tables in `modules`.
    pub(super) fn of(
        binder: &Binder,
        module: &Module,
        table: &Table,
        modules: &FxHashSet<Address>,
    ) -> Result<Self> {
        let vm = binder.vm();
        let chunk = module.script().chunk();
        let state = module.state()?.to_pointer();
        let globals = module.script().scope().map(|scope| scope.globals().to_pointer());
        let is_outside = |table: &Table| {
            let address = table.to_pointer();
            address == state
                || Some(address) == globals
                || modules.contains(&address)
                || binder.converter().objects().is_live(table)
        };
        let mut outline = Self(IndexMap::default());
        outline.add(vm, Value::Table(table.clone()), Kind::Table, 0)?;
        let mut place = Self::ROOT;
        while let Some((_, node)) = outline.0.get_index(place) {
            let (value, kind, depth) = (vm.fetch(&node.value)?, node.kind, node.depth);
            let depth = if kind == Kind::Table { depth + 1 } else { 1 };
            let mut follow = |edge: Edge, next: Value| -> Result<()> {
                let to = match (outline.0.get_index_of(&next.to_pointer()), &next) {
                    (Some(known), Value::Table(_) | Value::Function(_)) => known,
                    (_, Value::Function(function)) if is_written_in(function, &chunk) => {
                        outline.add(vm, next, Kind::OwnFunction, depth)?
                    }
                    (_, Value::Function(_)) => {
                        outline.add(vm, next, Kind::ForeignFunction, depth)?
                    }
                    (_, Value::Table(table)) if depth <= DEEPEST && !is_outside(table) => {
                        outline.add(vm, next, Kind::Table, depth)?
                    }
                    _ => return Ok(()),
                };
                outline.0[place].edges.insert(edge, to);
                Ok(())
            };
            match value {
                Value::Table(table) => follow_table(vm, &table, follow)?,
                Value::Function(function) if kind == Kind::OwnFunction => {
                    let locals = vm.upvalues(&function)?.into_iter();
                    for (name, next) in locals.filter(|(name, _)| !name.starts_with(HIDDEN_PREFIX))
                    {
                        if name != "_ENV" {
                            follow(Edge::Local(name), next)?;
                        }
                    }
                }
                _ => {}
            }
            place += 1;
        }
        Ok(outline)
    }

    fn add(&mut self, vm: &Vm, value: Value, kind: Kind, depth: usize) -> Result<usize> {
        let address = value.to_pointer();
        let node = Node { value: vm.anchor(value)?, kind, edges: IndexMap::default(), depth };
        Ok(self.0.insert_full(address, node).0)
    }

    pub(super) fn node(&self, place: usize) -> &Node {
        &self.0[place]
    }

    /// Each value's address and node, in the order of their places.
    pub(super) fn nodes(&self) -> impl ExactSizeIterator<Item = (Address, &Node)> {
        self.0.iter().map(|(address, node)| (*address, node))
    }

    pub(super) fn address(&self, place: usize) -> Address {
        *self.0.get_index(place).expect("a place comes from its outline").0
    }

    pub(super) fn place_of(&self, address: Address) -> Option<usize> {
        self.0.get_index_of(&address)
    }

    /// The fields of a table that have names, and the nodes of their values.
    fn fields<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a str, &'a Node)> {
        node.edges.iter().filter_map(|(edge, to)| match edge {
            Edge::Field(name) => Some((name.as_str(), self.node(*to))),
            _ => None,
        })
    }

    /// Whether a table has methods that the file has written: in itself, or in a table under a name
    /// such as `__index`, where class libraries keep them.
    pub(super) fn has_own_methods(&self, node: &Node) -> bool {
        let has_any = |node| self.fields(node).any(|(_, held)| held.kind == Kind::OwnFunction);
        has_any(node) || self.fields(node).any(|(name, held)| is_meta(name) && has_any(held))
    }

    /// Whether a table is a class that has no methods so far.
    pub(super) fn is_empty_class(&self, node: &Node) -> bool {
        let is_method = |(name, held): (&str, &Node)| !is_meta(name) && held.kind != Kind::Table;
        self.fields(node).any(|(name, held)| name == "__index" && std::ptr::eq(held, node))
            && !self.fields(node).any(is_method)
    }

    /// Whether a table has a field such as `__index`, which data would not have.
    pub(super) fn has_metafield(&self, node: &Node) -> bool {
        self.fields(node).any(|(name, _)| is_meta(name))
    }
}

fn is_meta(name: &str) -> bool {
    name.starts_with("__")
}

pub(super) fn is_written_in(function: &Function, chunk: &str) -> bool {
    function.info().source.as_deref() == Some(chunk)
}

fn follow_table(
    vm: &Vm,
    table: &Table,
    mut follow: impl FnMut(Edge, Value) -> Result<()>,
) -> Result<()> {
    let length = table.raw_len();
    for pair in table.pairs::<Value, Value>() {
        match pair.or_error()? {
            (_, value) if !value.is_table() && !value.is_function() => {}
            (Value::String(name), value) => follow(Edge::Field(name.to_string_lossy()), value)?,
            (Value::Integer(index), value) => follow(Edge::Item(index, length), value)?,
            _ => {}
        }
    }
    let Some(metatable) = vm.metatable(table)? else { return Ok(()) };
    if metatable.raw_get::<Value>("__metatable").or_error()?.is_nil() {
        follow(Edge::Metatable, Value::Table(metatable))?;
    }
    Ok(())
}
