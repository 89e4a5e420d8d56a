//! `&mut` structs and containers, which a call changes in the caller's own value.

use mlua::Value;
use overlua_reflect::__private::{Data, ErrorExt, Reader, Reflected, Values, WorldInternals};
use overlua_reflect::{Error, FunctionInfo, ParamInfo, Passing, Result, World};

use crate::convert::{Node, StackValues, push_plain};
use crate::vm::OrError;

/// Whether a parameter comes back in the value that was passed, and not as a further result.
#[inline]
pub(crate) fn changes_in_place(param: &ParamInfo) -> bool {
    param.passing() == Passing::Mut && param.value_type().has_parts()
}

fn in_place(function: &FunctionInfo) -> impl Iterator<Item = usize> {
    let params = function.params().iter().enumerate();
    params.filter(|(_, param)| changes_in_place(param)).map(|(index, _)| index)
}

/// Refuses, before the call, a view that could not take the changes.
#[inline(never)]
pub(crate) fn check_in_place(
    arguments: &StackValues<'_>,
    function: &FunctionInfo,
    world: &mut World,
) -> Result<()> {
    in_place(function).try_for_each(|index| match arguments.view(index) {
        Some(node) => node
            .refresh(world)
            .and_then(|()| node.writable(world).map(drop))
            .map_err(|e| function.argument_error(index, e)),
        None => Ok(()),
    })
}

enum Change {
    View(std::rc::Rc<Node>, Box<dyn Reflected>),
    Table { target: mlua::Table, contents: mlua::Table },
}

/// Stores what a function left in its `&mut` parameters: all of them, or none.
pub(crate) fn write_in_place(
    arguments: &StackValues<'_>,
    function: &FunctionInfo,
    changed: &dyn Values,
    world: &mut World,
) -> Result<()> {
    let prepare = |index| -> Result<Option<Change>> {
        let (stack, data) = (arguments.stack(), changed.get(index, world)?);
        if let Some(node) = arguments.view(index) {
            node.writable(world)?;
            let reader = Reader::at_depth(world, node.depth(world)?);
            let value = node.get(world)?.converter()(data, &reader)?;
            return Ok(Some(Change::View(node, value)));
        }
        let Data::Table(_) = arguments.get(index, world)? else { return Ok(None) };
        let _mark = stack.mark();
        push_plain(stack, data, &Reader::unmetered(world))?;
        Ok(match (arguments.value(index)?, stack.value(stack.top())?) {
            (Value::Table(target), Value::Table(contents)) => {
                Some(Change::Table { target, contents })
            }
            _ => None,
        })
    };
    let mut changes = Vec::new();
    for index in in_place(function) {
        let name = function.params()[index].name();
        changes.extend(prepare(index).map_err(|error| error.within(format_args!("`{name}`")))?);
    }
    let mut notices: Vec<overlua_reflect::__private::Change> = Vec::new();
    for change in &changes {
        if let Change::View(node, _) = change
            && let Some(notice) = node.before_change(world)?
            && !notices.iter().any(|earlier| earlier.is_of_same_property(&notice))
        {
            notices.push(notice);
        }
    }
    changes.into_iter().try_for_each(|change| match change {
        Change::View(node, mut value) => {
            // An earlier change may have moved it, if one argument is a part of another.
            node.refresh(world)?;
            node.get(world)?;
            node.get_mut(world)?.exchange(&mut *value);
            node.commit(world)
        }
        Change::Table { target, contents } => {
            target.clear().or_error()?;
            contents.for_each(|key: Value, value: Value| target.raw_set(key, value)).or_error()
        }
    })?;
    let failures = notices.into_iter().filter_map(|notice| world.after_change(Some(notice)).err());
    Error::gather(failures.collect())
}
