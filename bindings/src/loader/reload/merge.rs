//! Moving the tables that a file has just made into those of its old version.
//!
//! Other code holds the old tables, and instances have them as their metatables. So the old tables
//! get the new contents, and take the places of the new ones.

use mlua::{Function, Table, Value};
use overlua_reflect::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::matching::Match;
use super::outline::{Address, DEEPEST, Kind, Node, Outline};
use crate::binding::{Binder, Module};
use crate::vm::{OrError, Part, Vm};

/// The pairs of an old and a new place that are two versions of one class, or of another table of
/// functions. The module's own table is not among them.
pub(super) fn class_pairs(
    binder: &Binder,
    module: &Module,
    (old, new): (&Outline, &Outline),
    matches: &[Match],
) -> Result<Vec<(usize, usize)>> {
    let mut claims: FxHashMap<usize, usize> = FxHashMap::default();
    let pairs = matches.iter().enumerate().filter_map(|(from, found)| match found {
        Match::One(to) if old.node(from).kind == Kind::Table => Some((from, *to)),
        _ => None,
    });
    let mut pairs: Vec<_> = pairs.collect();
    pairs.iter().for_each(|(_, to)| *claims.entry(*to).or_default() += 1);
    pairs.retain(|&(from, to)| {
        // A table that both versions lead to has not been made by either run.
        let is_shared =
            new.place_of(old.address(from)).is_some() || old.place_of(new.address(to)).is_some();
        let is_root = from == Outline::ROOT || to == Outline::ROOT;
        !is_root
            && !is_shared
            && claims[&to] == 1
            && are_classes(old, old.node(from), new, new.node(to))
    });
    let may_be_data = |from: usize| !old.has_metafield(old.node(from));
    if pairs.iter().any(|(from, _)| may_be_data(*from)) {
        let state = tables_in(binder, module.state()?)?;
        pairs.retain(|(from, _)| !(may_be_data(*from) && state.contains(&old.address(*from))));
    }
    Ok(pairs)
}

fn are_classes(old: &Outline, before: &Node, new: &Outline, after: &Node) -> bool {
    match (old.has_own_methods(before), new.has_own_methods(after)) {
        (true, true) => true,
        (true, false) => new.is_empty_class(after),
        (false, true) => old.is_empty_class(before),
        (false, false) => false,
    }
}

/// The addresses of the tables in a module's `State`, which must keep their contents.
fn tables_in(binder: &Binder, state: Value) -> Result<FxHashSet<Address>> {
    let vm = binder.vm();
    let mut seen = FxHashSet::default();
    let mut level = Vec::from_iter(state.as_table().map(|state| vm.anchor(state)).transpose()?);
    for _ in 0..DEEPEST {
        for table in std::mem::take(&mut level) {
            for pair in vm.fetch::<Table>(&table)?.pairs::<Value, Value>() {
                if let (_, Value::Table(held)) = pair.or_error()?
                    && !binder.converter().objects().is_live(&held)
                    && seen.insert(held.to_pointer())
                {
                    level.push(vm.anchor(held)?);
                }
            }
        }
    }
    Ok(seen)
}

/// Moves the contents of tables.
pub(super) struct Mover<'a> {
    vm: &'a Vm,
    /// The function from `forward.lua`.
    forward_to: Function,
}

impl<'a> Mover<'a> {
    pub(super) fn new(vm: &'a Vm) -> Result<Self> {
        Ok(Self { vm, forward_to: vm.run_own(include_str!("forward.lua"), ())? })
    }

    /// Gives `old` the fields and the metatable of `new`, which forwards to it from then on.
    pub(super) fn move_contents(&self, new: &Table, old: &Table) -> Result<()> {
        let forward: Table = self.vm.hook().unsampled(|| self.forward_to.call(old)).or_error()?;
        let was_own_index = is_own_index(old)?;
        old.clear().or_error()?;
        new.for_each(|key: Value, value: Value| old.raw_set(key, value)).or_error()?;
        let metatable = self.vm.metatable(new)?;
        old.set_metatable(metatable.clone()).or_error()?;
        if was_own_index {
            keep_own_index(old)?;
        }
        // A table with a locked metatable may not be the script's to change.
        if let Some(metatable) = metatable
            && !metatable.raw_get::<Value>("__metatable").or_error()?.is_nil()
        {
            return Ok(());
        }
        // Lua reads metamethods raw, so those stay for any instance that still has `new`.
        let drop_field = |key: Value, _: Value| match &key {
            Value::String(name) if name.as_bytes().starts_with(b"__") => Ok(()),
            _ => new.raw_set(key, Value::Nil),
        };
        new.for_each(drop_field).or_error()?;
        new.set_metatable(Some(forward)).or_error()
    }
}

pub(super) fn is_own_index(table: &Table) -> Result<bool> {
    Ok(table.raw_get::<Value>("__index").or_error()?.as_table() == Some(table))
}

/// Many constructors set `self.__index = self`, which the file itself never does. The instances
/// that there are still need it.
pub(super) fn keep_own_index(table: &Table) -> Result<()> {
    if table.raw_get::<Value>("__index").or_error()?.is_nil() {
        table.raw_set("__index", table).or_error()?;
    }
    Ok(())
}
