//! Access by name, for tools and other languages.

use std::rc::Rc;

use super::members::Reach;
use super::{Handle, World};
use crate::dispatch::{Callee, ReturnFrame, Table};
use crate::error::{ErrorExt, Result};
use crate::registry::Kind;
use crate::types::{Arguments, IntoValue, Listed, Reader, Reflect, Single};

fn split(name: &str) -> (&str, Reach) {
    name.strip_suffix("__Overridden").map_or((name, Reach::Top), |name| (name, Reach::Native))
}

impl World {
    /// Reads a property, converted to `V`. It may be one that a script has declared.
    pub fn get_property<V: Reflect>(&self, object: Handle<impl Kind>, name: &str) -> Result<V> {
        let object = object.erase();
        let index = self.property_index(object, name)?;
        self.with_property(object, index, |data| V::read(data, &Reader::new(self)))?
            .map_err(|error| error.within(self.property_path(object, index)))
    }

    /// Writes a property. If the value does not convert exactly, the old one stays.
    pub fn set_property(
        &mut self,
        object: Handle<impl Kind>,
        name: &str,
        value: impl IntoValue,
    ) -> Result<()> {
        let index = self.property_index(object.erase(), name)?;
        self.assign(object.erase(), index, &Single(value.to_data()))
    }

    /// Calls a function with a tuple of arguments, and reaches the same layer as any other caller.
    /// The name `f__Overridden` runs the native body of `f`. A name that the Rust class lacks
    /// reaches the method that the object's scripts have under it.
    pub fn call<R: Reflect>(
        &mut self,
        object: Handle<impl Kind>,
        name: &str,
        arguments: impl Arguments,
    ) -> Result<R> {
        let object = object.erase();
        let (function, reach) = split(name);
        let index = match self.class_of(object)?.function(function) {
            Ok(function) => function.index(),
            Err(missing) => {
                return ReturnFrame::run(&Listed(&arguments), |frame| {
                    let hooks = self.hooks.clone();
                    let outcome =
                        hooks.iter().find_map(|hooks| hooks.call_method(self, object, name, frame));
                    outcome.unwrap_or(Err(missing))
                });
            }
        };
        let table = self.find(object).map(|found| found.table());
        self.call_checked(table, index, reach, &arguments, &|world, frame| {
            world.invoke(object, index, reach, frame)
        })
    }

    /// Like [`call`](Self::call), for a function that has no receiver.
    pub fn call_static<R: Reflect>(
        &mut self,
        class: &str,
        name: &str,
        arguments: impl Arguments,
    ) -> Result<R> {
        let (name, reach) = split(name);
        let class = self.registry.class(class)?;
        let (class, index) = (class.index(), class.function(name)?.index());
        self.call_checked(
            Some(self.class_table(class)),
            index,
            reach,
            &arguments,
            &|world, frame| world.invoke_static(class, index, reach, frame),
        )
    }

    /// An override takes whatever it is given, so its values pass through the function's types. A
    /// native body converts its own. `table` is that of the object or class, unless it is dead.
    fn call_checked<R: Reflect>(
        &mut self,
        table: Option<Rc<Table>>,
        index: usize,
        reach: Reach,
        arguments: &impl Arguments,
        callee: Callee<'_>,
    ) -> Result<R> {
        let overridden = table.as_ref().filter(|_| reach == Reach::Top).and_then(|table| {
            let function = table.class().function_at(index);
            let slot = function.slot()?;
            let is_overridden = match function.has_receiver() {
                true => table.is_overridden(slot),
                false => self.class_table(function.declaring_index()).is_overridden(slot),
            };
            Some((function, function.relay.filter(|_| is_overridden)?))
        });
        ReturnFrame::run(&Listed(arguments), |frame| match overridden {
            Some((function, relay)) => relay(self, function, frame, callee),
            None => callee(self, frame),
        })
    }
}
