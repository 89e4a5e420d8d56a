//! Tables that scripts raise as errors, kept while their error passes through Rust.
//!
//! An [`Error`] can go to any thread, so it holds only a ticket, and the table stays here.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::{Arc, Weak};

use mlua::{Table, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind};
use rustc_hash::FxHashMap;

use super::{Anchor, Vm};

/// How many of a table's fields a message shows, and how many bytes of each string.
const MOST_FIELDS: usize = 8;
const MOST_BYTES: usize = 200;

/// How many fields are sorted to find those, so that Lua's order of keys does not pick them.
const MOST_READ: usize = 256;

#[derive(Debug)]
struct Ticket;

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table that a script has raised")
    }
}

impl std::error::Error for Ticket {}

#[derive(Default)]
pub(super) struct RaisedTables {
    /// By the ticket's address, which the weak reference keeps from being used again.
    tables: RefCell<FxHashMap<usize, (Weak<Ticket>, Anchor)>>,
    /// How many tables the last sweep has kept.
    kept: Cell<usize>,
}

impl RaisedTables {
    /// The error for `table`. `text` is what its `__tostring` has said, if it has one.
    pub(super) fn error(&self, vm: &Vm, table: Table, text: Option<String>) -> Error {
        let error = match text {
            Some(text) => super::error_value::from_text(&text),
            None => Error::new(ErrorKind::Script, describe(&table)),
        };
        if self.tables.borrow().len() > 2 * self.kept.get() {
            self.sweep();
        }
        // With no script above to catch it, the table would be kept for nothing.
        let anchor = (!vm.is_outermost()).then(|| vm.anchor(table));
        let Some(Ok(anchor)) = anchor else { return error };
        let ticket = Arc::new(Ticket);
        let address = Arc::as_ptr(&ticket).addr();
        self.tables.borrow_mut().insert(address, (Arc::downgrade(&ticket), anchor));
        error.carrying(ticket)
    }

    /// The table that `error` stands for. An error that holds several failures stands for none.
    pub(super) fn table(&self, vm: &Vm, error: &Error) -> Option<Table> {
        let ticket = error.downcast_ref::<Ticket>().filter(|_| error.failures().len() == 1)?;
        let address = std::ptr::from_ref(ticket).addr();
        // Fetching can run a finalizer, so the map is not borrowed meanwhile.
        let entry = self.tables.borrow_mut().remove(&address)?;
        let table = vm.fetch(&entry.1).ok();
        if entry.0.strong_count() > 1 {
            self.tables.borrow_mut().insert(address, entry);
        }
        table
    }

    /// Lets go of the tables whose errors are gone.
    pub(super) fn sweep(&self) {
        let mut tables = self.tables.take();
        tables.retain(|_, (ticket, _)| ticket.strong_count() > 0);
        self.kept.set(tables.len());
        self.tables.borrow_mut().extend(tables);
    }
}

/// Shows the plain fields among the first that a table has. No metamethod runs.
fn describe(table: &Table) -> String {
    let show = |value: &Value| match value {
        Value::String(text) => {
            let bytes = text.as_bytes();
            Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MOST_BYTES)]).into_owned())
        }
        Value::Boolean(value) => Some(value.to_string()),
        Value::Integer(value) => Some(value.to_string()),
        Value::Number(value) => Some(value.to_string()),
        _ => None,
    };
    let pairs = table.pairs::<Value, Value>().take(MOST_READ).flatten();
    let mut fields: Vec<String> = pairs
        .filter_map(|(key, value)| Some(format!("{} = {}", show(&key)?, show(&value)?)))
        .collect();
    fields.sort();
    fields.truncate(MOST_FIELDS);
    format!("a script raised the table {{{}}}", fields.join(", "))
}
