//! Tables that a file has made both a member of its module and a part of its `State`.
//!
//! In `M.State.weapon = M.weapons.sword`, the table is a definition, which a save names. In
//! `M.bag = M.State.bag` it is state, and a name would lose its contents. Only the game tells them
//! apart: such a table goes by name until it, or a table within it, has changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::c_int;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use mlua::Value;
use overlua_reflect::__private::Data;
use overlua_reflect::Result;
use rustc_hash::FxHashSet;

use super::{DEEPEST, Files, PATHS, STATE, children};
use crate::binding::Module;
use crate::convert::{Reference, ValueStack};

/// By the number of each member that has changed, the addresses of it and of the tables within it.
pub(crate) type ChangedMembers = BTreeMap<i64, Vec<usize>>;

pub(super) struct Watched {
    /// The number of the outermost member on the way from `State` to this table.
    root: i64,
    /// Of its entries when the file ended.
    digest: u64,
}

impl Files {
    /// Shows `visit` each table within a `State` once, with its number and that of the outermost
    /// member on the way to it. It goes into those for which `visit` returns true.
    pub(super) fn walk_state(
        &self,
        stack: ValueStack<'_>,
        state: &Value,
        mut visit: impl FnMut(&Value, Option<i64>, Option<i64>) -> Result<bool>,
    ) -> Result<()> {
        if !state.is_table() {
            return Ok(());
        }
        let vm = stack.vm();
        let mut seen = FxHashSet::from_iter([state.to_pointer()]);
        let mut pending = VecDeque::from([(vm.anchor(state)?, None, 1)]);
        while let Some((table, root, depth)) = pending.pop_front() {
            for (_, anchor) in children(stack, &table)? {
                let child: Value = vm.fetch(&anchor)?;
                if !child.is_table() || !seen.insert(child.to_pointer()) {
                    continue;
                }
                let number = self.number(vm, &child)?;
                let root = root.or(number);
                if visit(&child, number, root)? && depth < DEEPEST {
                    pending.push_back((anchor, root, depth + 1));
                }
            }
        }
        Ok(())
    }

    /// Notes the contents of the module's members that its `State` holds.
    pub(super) fn watch_state(
        &self,
        stack: ValueStack<'_>,
        module: &Module,
        state: &Value,
    ) -> Result<()> {
        let first = module.id() as i64 * PATHS;
        self.walk_state(stack, state, |table, number, root| {
            let Some((number, root)) = number.zip(root) else { return Ok(true) };
            let is_member = (first + 1..first + PATHS).contains(&number);
            if is_member {
                let _mark = stack.mark();
                stack.push_value(table)?;
                let watched = Watched { root, digest: digest(stack, stack.top())? };
                self.change(module, |record| {
                    record.in_state.insert(table.to_pointer().addr(), watched)
                });
            }
            Ok(is_member)
        })
    }

    pub(crate) fn changed_in_state(&self, stack: ValueStack<'_>) -> Result<ChangedMembers> {
        let mut members = ChangedMembers::new();
        let records = self.records.borrow();
        if records.values().all(|record| record.in_state.is_empty()) {
            return Ok(members);
        }
        let mut changed = BTreeSet::new();
        let _mark = stack.mark();
        stack.push_anchor(self.index(stack.vm())?)?;
        stack.each_entry(stack.top(), |key| {
            let number = stack.number(key + 1).map_or(STATE, |number| number as i64);
            if stack.reference(key) == Some(Reference::Table)
                && let Some(record) = records.get(&((number / PATHS) as u64))
                && let Some(watched) = record.in_state.get(&stack.address(key))
            {
                members.entry(watched.root).or_default().push(stack.address(key));
                if digest(stack, key)? != watched.digest {
                    changed.insert(watched.root);
                }
            }
            Ok(())
        })?;
        members.retain(|root, _| changed.contains(root));
        Ok(members)
    }
}

/// A hash of the entries of the table at an index, in whatever order.
fn digest(stack: ValueStack<'_>, table: c_int) -> Result<u64> {
    let hasher = FixedState::default();
    let hash = |index: c_int| {
        let plain = stack.with_plain(index, |data| match data {
            Data::Bool(value) => Some(hasher.hash_one((0, value))),
            Data::Int(value) => Some(hasher.hash_one((1, value))),
            Data::Float(value) => Some(hasher.hash_one((2, value.to_bits()))),
            Data::Bytes(bytes) => Some(hasher.hash_one((3, bytes))),
            _ => None,
        });
        plain.flatten().unwrap_or_else(|| match stack.reference(index) {
            // A reload puts new functions into a class, which is no change by the game.
            Some(Reference::Function) => 0,
            _ => stack.address(index) as u64,
        })
    };
    let mut sum = 0_u64;
    stack.each_entry(table, |key| {
        sum = sum.wrapping_add(hasher.hash_one((hash(key), hash(key + 1))));
        Ok(())
    })?;
    Ok(sum)
}
