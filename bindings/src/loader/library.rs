//! What `require("overlua")` gives.
//!
//! Overlua adds no further globals, since those could collide with a script's own. Each folder adds
//! its names here instead, and each scope gets a table of its own, whose members know that scope.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Table, Value};
use overlua_reflect::Result;

use crate::convert::Converter;
use crate::scope::Scope;
use crate::vm::{OrError, Part};

/// The name under which scripts require the library. A module of that name wins.
pub(crate) const LIBRARY_NAME: &str = "overlua";

type Make = Rc<dyn Fn(&Converter, &Rc<Scope>) -> Result<Value>>;

/// The members of the library.
#[derive(Default)]
pub(crate) struct Library {
    members: RefCell<Vec<(&'static str, Make)>>,
    /// The host's exports. They win over `members`, so that a new member breaks no host.
    exports: RefCell<Vec<(&'static str, Make)>>,
}

impl Library {
    /// Adds a member, before any script runs. `make` is called once for each scope that requires
    /// the library. The scope keeps the result, which must therefore hold the scope only weakly.
    pub(crate) fn add(
        &self,
        name: &'static str,
        make: impl Fn(&Converter, &Rc<Scope>) -> Result<Value> + 'static,
    ) {
        self.members.borrow_mut().push((name, Rc::new(make)));
    }

    /// Like [`add`](Self::add), for a function that the host has exported.
    pub(crate) fn add_export(
        &self,
        name: &'static str,
        make: impl Fn(&Converter, &Rc<Scope>) -> Result<Value> + 'static,
    ) {
        self.exports.borrow_mut().push((name, Rc::new(make)));
    }

    /// The library as the scripts of `scope` get it.
    pub(crate) fn of(&self, converter: &Converter, scope: &Rc<Scope>) -> Result<Table> {
        scope.library(|| {
            let table = converter.vm().table()?;
            let members = [&self.members.borrow()[..], &self.exports.borrow()[..]].concat();
            for (name, make) in members {
                let member = converter.vm().hook().unsampled(|| make(converter, scope))?;
                table.raw_set(name, member).or_error()?;
            }
            Ok(table)
        })
    }

    pub(super) fn clear(&self) {
        self.members.take();
        self.exports.take();
    }
}
