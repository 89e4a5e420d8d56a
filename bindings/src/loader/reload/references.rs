//! The places where a file has put its tables.

use std::collections::VecDeque;

use mlua::{Function, Table, Value};
use overlua_reflect::Result;
use rustc_hash::FxHashSet;

use super::outline::{Address, DEEPEST, is_written_in};
use crate::binding::{Binder, Module};
use crate::vm::{Anchor, OrError, Part, Vm};

/// A place that holds a table.
pub(super) struct Reference {
    holder: Anchor,
    slot: Slot,
    /// The address of the table that it held when it was found.
    pub(super) target: Address,
}

enum Slot {
    /// The value under this key.
    Field(Anchor),
    /// This key.
    Key(Anchor),
    Metatable,
    Upvalue(u8),
}

impl Reference {
    pub(super) fn set(&self, vm: &Vm, to: &Table) -> Result<()> {
        let table = || vm.fetch::<Table>(&self.holder);
        match &self.slot {
            Slot::Field(key) => table()?.raw_set(vm.fetch::<Value>(key)?, to).or_error(),
            Slot::Key(key) => {
                let (table, key) = (table()?, vm.fetch::<Value>(key)?);
                table.raw_set(to, table.raw_get::<Value>(&key).or_error()?).or_error()?;
                table.raw_set(key, Value::Nil).or_error()
            }
            Slot::Metatable => table()?.set_metatable(Some(to.clone())).or_error(),
            Slot::Upvalue(position) => {
                vm.set_upvalue(&vm.fetch(&self.holder)?, *position, &Value::Table(to.clone()))
            }
        }
    }
}

/// How much of a value a [`Search`] reads.
#[derive(Clone, Copy)]
enum Extent {
    /// All of it, and this many levels of the tables in it.
    Whole(usize),
    /// Only the fields that the file names, for this many levels. This is for the globals and for
    /// other modules, which may lead to all of the game.
    Named(usize),
}

/// A search for the references to some tables, in what a module's file can have written to.
pub(super) struct Search<'a> {
    binder: &'a Binder,
    chunk: String,
    /// The words of the file, and the module's name.
    words: FxHashSet<&'a str>,
    modules: &'a FxHashSet<Address>,
    is_wanted: &'a dyn Fn(Address) -> bool,
    seen: FxHashSet<Address>,
    pending: VecDeque<(Anchor, Extent)>,
    found: Vec<Reference>,
}

impl<'a> Search<'a> {
    /// Starts at the globals of `module`, whose file has this text.
    pub(super) fn new(
        binder: &'a Binder,
        module: &'a Module,
        text: &'a [u8],
        modules: &'a FxHashSet<Address>,
        is_wanted: &'a dyn Fn(Address) -> bool,
    ) -> Result<Self> {
        let words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
        let words = words.filter(|word| word.first().is_some_and(|first| !first.is_ascii_digit()));
        let words = words.filter_map(|word| str::from_utf8(word).ok());
        let mut search = Self {
            binder,
            chunk: module.script().chunk(),
            words: words.chain(module.name().rsplit(':').next()).collect(),
            modules,
            is_wanted,
            seen: FxHashSet::default(),
            pending: VecDeque::new(),
            found: Vec::new(),
        };
        if let Some(scope) = module.script().scope() {
            search.visit(Value::Table(scope.globals().clone()), Extent::Named(2))?;
        }
        Ok(search)
    }

    /// Also starts at the module's own table.
    pub(super) fn include_module(&mut self, table: &Table) -> Result<()> {
        self.seen.insert(table.to_pointer());
        self.pending.push_back((self.binder.vm().anchor(table)?, Extent::Whole(2 * DEEPEST)));
        Ok(())
    }

    /// Also starts at a value that the file has made.
    pub(super) fn include(&mut self, value: Value) -> Result<()> {
        self.visit(value, Extent::Whole(2 * DEEPEST))
    }

    pub(super) fn run(mut self) -> Result<Vec<Reference>> {
        while let Some((value, extent)) = self.pending.pop_front() {
            match (self.binder.vm().fetch(&value)?, extent) {
                (Value::Function(function), _) => self.read_function(&function)?,
                (Value::Table(table), Extent::Whole(levels)) => self.read_table(&table, levels)?,
                (Value::Table(table), Extent::Named(levels)) => self.read_named(&table, levels)?,
                _ => {}
            }
        }
        Ok(self.found)
    }

    fn visit(&mut self, value: Value, extent: Extent) -> Result<()> {
        let address = value.to_pointer();
        let extent = match &value {
            Value::Function(_) => extent,
            Value::Table(table) if self.binder.converter().objects().is_live(table) => {
                return Ok(());
            }
            Value::Table(_) if self.modules.contains(&address) => Extent::Named(1),
            Value::Table(_) => extent,
            _ => return Ok(()),
        };
        if self.seen.insert(address) {
            self.pending.push_back((self.binder.vm().anchor(value)?, extent));
        }
        Ok(())
    }

    fn note(
        &mut self,
        holder: impl mlua::IntoLua,
        held: &Value,
        slot: impl FnOnce(&Vm) -> Result<Slot>,
    ) -> Result<()> {
        let (vm, target) = (self.binder.vm(), held.to_pointer());
        if held.is_table() && (self.is_wanted)(target) {
            self.found.push(Reference { holder: vm.anchor(holder)?, slot: slot(vm)?, target });
        }
        Ok(())
    }

    /// A library's function may hold one of the file's tables, but leads no further.
    fn read_function(&mut self, function: &Function) -> Result<()> {
        let is_own = is_written_in(function, &self.chunk);
        for (position, (_, value)) in (1..=u8::MAX).zip(self.binder.vm().upvalues(function)?) {
            self.note(function, &value, |_| Ok(Slot::Upvalue(position)))?;
            if is_own {
                self.include(value)?;
            }
        }
        Ok(())
    }

    fn read_table(&mut self, table: &Table, levels: usize) -> Result<()> {
        let deeper = |this: &mut Self, value| match levels.checked_sub(1) {
            Some(levels) => this.visit(value, Extent::Whole(levels)),
            None => Ok(()),
        };
        for pair in table.pairs::<Value, Value>() {
            let (key, value) = pair.or_error()?;
            self.note(table, &value, |vm| vm.anchor(&key).map(Slot::Field))?;
            self.note(table, &key, |vm| vm.anchor(&key).map(Slot::Key))?;
            deeper(self, value)?;
        }
        let metatable = self.binder.vm().metatable(table)?.map_or(Value::Nil, Value::Table);
        self.note(table, &metatable, |_| Ok(Slot::Metatable))?;
        deeper(self, metatable)
    }

    fn read_named(&mut self, table: &Table, levels: usize) -> Result<()> {
        for word in Vec::from_iter(self.words.iter().copied()) {
            let value: Value = table.raw_get(word).or_error()?;
            self.note(table, &value, |vm| vm.anchor(word).map(Slot::Field))?;
            match &value {
                Value::Function(_) => self.visit(value, Extent::Named(0))?,
                _ if levels == 0 || (self.is_wanted)(value.to_pointer()) => {}
                _ => self.visit(value, Extent::Named(levels - 1))?,
            }
        }
        Ok(())
    }
}
