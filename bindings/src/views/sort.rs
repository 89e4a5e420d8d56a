//! `table.sort` on a list. Lua finds the order, and the items then move with their views.

use std::rc::Rc;

use mlua::Function;
use overlua_reflect::__private::Parts;
use overlua_reflect::{Result, World};

use super::access::no_view;
use super::lists::list_mut;
use crate::calls::builtin;
use crate::convert::{Converter, Node};
use crate::vm::Part;

/// Gives the function of `sort.lua`, which makes a `table.sort` for views.
pub(super) fn adapter(converter: &Converter) -> Result<Function> {
    let is_list = builtin(converter, |call, world| {
        let is_list = |node: Rc<Node>| Ok(matches!(node.parts(world)?, Parts::List(_)));
        let found: Result<bool> = call.view(0).map_or(Ok(false), is_list);
        call.give(world, found?)
    })?;
    let rearrange = builtin(converter, |call, world| {
        let node = call.view(0).ok_or_else(no_view)?;
        let order: Vec<usize> = call.argument(1, "table.sort: the order", world)?;
        node.editing(world, |world| rearrange(&node, &order, world))
    })?;
    converter.vm().run_own(include_str!("sort.lua"), (is_list, rearrange))
}

/// `order` has the old position of each item, from one.
fn rearrange(node: &Rc<Node>, order: &[usize], world: &mut World) -> Result<()> {
    let fits = matches!(node.writable(world)?, Parts::List(list) if list.len() == order.len());
    let Some(mut targets) = targets_of(order).filter(|_| fits) else {
        return Err(node.refuse(world, "has changed its length while it was being sorted"));
    };
    if matches!(node.parts(world)?, Parts::List(list) if !list.can_swap_items()) {
        return Err(node.refuse(world, "cannot be sorted, as its items cannot be copied"));
    }
    let list = list_mut(node, world)?;
    let moves = targets.clone();
    for index in 0..targets.len() {
        while targets[index] != index {
            let target = targets[index];
            list.swap_items(index, target);
            targets.swap(index, target);
        }
    }
    node.rearrange(world, &moves);
    Ok(())
}

/// The new index for each old one, if `order` has each position once.
fn targets_of(order: &[usize]) -> Option<Vec<usize>> {
    let mut targets = vec![None; order.len()];
    for (index, position) in order.iter().enumerate() {
        *targets.get_mut(position.checked_sub(1)?)? = Some(index);
    }
    targets.into_iter().collect()
}
