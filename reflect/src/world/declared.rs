//! The properties that scripts declare, and the defaults that they give.
//!
//! A dispatch table has the [`Declarations`] of its layers. The values are in a side table, so an
//! object without them pays nothing. A declared property's index is past those of all Rust
//! properties, and whatever takes an index takes one of these too.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::object::{Object, flag};
use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::registry::PropertyInfo;
use crate::types::{Convert, Data, Reader, Reflect, Reflected, Values};

/// The lowest index of a declared property.
pub const FIRST_DECLARED: usize = 1 << 24;

/// A property that a script has declared.
pub struct DeclaredProperty {
    /// Declarations with one name, owner and type share it, and so stand for the same value.
    pub index: Rc<usize>,
    /// Its name.
    pub name: Rc<str>,
    /// The mod that declares it, or `None` for the host.
    pub owner: Option<Rc<str>>,
    /// Its type as scripts spell it.
    pub type_name: String,
    /// Converts into its type. For an event it makes a new one, whatever it is given.
    pub convert: Convert,
    /// An event is read-only, and is neither copied nor given a default.
    pub is_event: bool,
    /// What its script says about it, or an empty string.
    pub doc: String,
    /// Whether saves leave it out.
    pub is_transient: bool,
    /// The name that it had before.
    pub alias: Option<String>,
}

impl DeclaredProperty {
    /// One of its names as a save has it, after that of its mod.
    pub fn qualify(&self, name: &str) -> String {
        self.owner.as_ref().map_or_else(|| name.to_owned(), |owner| format!("{owner}:{name}"))
    }
}

/// What the layers of one dispatch table declare.
#[derive(Clone, Default)]
pub struct Declarations {
    /// By rising index, each with the value that it starts with.
    pub properties: Vec<(Rc<DeclaredProperty>, Rc<dyn Reflected>)>,
    /// Rust's properties by index, each with the value that takes the place of its `Default`.
    pub defaults: Vec<(usize, Rc<dyn Reflected>)>,
    /// For each of those values that a mod has given: its index, the mod, and its size in bytes.
    pub sizes: Vec<(usize, Rc<str>, usize)>,
}

/// One object's value of one declared property.
pub struct DeclaredValue {
    index: usize,
    stored: Stored,
    property: Rc<DeclaredProperty>,
}

enum Stored {
    Int(i64),
    Float(f64),
    Bool(bool),
    Other(Box<dyn Reflected>),
}

impl Stored {
    fn scalar(value: &dyn Reflected) -> Option<Self> {
        (value.downcast_ref().copied().map(Self::Int))
            .or_else(|| value.downcast_ref().copied().map(Self::Float))
            .or_else(|| value.downcast_ref().copied().map(Self::Bool))
    }

    fn new(value: Box<dyn Reflected>) -> Self {
        Self::scalar(&*value).unwrap_or(Self::Other(value))
    }
}

impl DeclaredValue {
    /// Its declaration.
    pub fn property(&self) -> &Rc<DeclaredProperty> {
        &self.property
    }

    /// The index that reaches it as a property of its object.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The value.
    pub fn value(&self) -> &dyn Reflected {
        match &self.stored {
            Stored::Int(value) => value,
            Stored::Float(value) => value,
            Stored::Bool(value) => value,
            Stored::Other(value) => &**value,
        }
    }

    pub(super) fn set(&mut self, value: Box<dyn Reflected>) {
        self.stored = Stored::new(value);
    }

    pub(super) fn value_mut(&mut self) -> &mut dyn Reflected {
        match &mut self.stored {
            Stored::Int(value) => value,
            Stored::Float(value) => value,
            Stored::Bool(value) => value,
            Stored::Other(value) => &mut **value,
        }
    }
}

const PAGE: usize = 256;

/// The values of one object, by rising index.
type Row = Box<[DeclaredValue]>;

/// The declared values of one world's objects.
#[derive(Default)]
pub(super) struct DeclaredValues {
    /// By slot. A run of slots in which no object has had any value has no page.
    pages: Vec<Option<Box<[Row; PAGE]>>>,
    /// During a reload, the values whose properties have left their objects, and may return.
    set_aside: Option<FxHashMap<Handle, Vec<DeclaredValue>>>,
    /// How many values have been made from defaults, with those of Rust's properties.
    made: u64,
}

/// One module's properties have consecutive indexes, so the first guess is mostly right.
#[inline(always)]
fn position(row: &[DeclaredValue], index: usize) -> Option<usize> {
    #[inline(never)]
    fn search(row: &[DeclaredValue], index: usize) -> Option<usize> {
        row.binary_search_by_key(&index, |value| value.index).ok()
    }

    let guess = index.wrapping_sub(row.first()?.index);
    match row.get(guess) {
        Some(value) if value.index == index => Some(guess),
        _ => search(row, index),
    }
}

impl DeclaredValues {
    #[inline(always)]
    fn row(&self, slot: u32) -> Option<&Row> {
        Some(&self.pages.get(slot as usize / PAGE)?.as_ref()?[slot as usize % PAGE])
    }

    #[inline(always)]
    fn row_mut(&mut self, slot: u32) -> Option<&mut Row> {
        Some(&mut self.pages.get_mut(slot as usize / PAGE)?.as_mut()?[slot as usize % PAGE])
    }

    fn put(&mut self, slot: u32, row: Row) {
        let page = slot as usize / PAGE;
        self.pages.resize_with(self.pages.len().max(page + 1), || None);
        let empty = || Box::new(std::array::from_fn(|_| Row::default()));
        self.pages[page].get_or_insert_with(empty)[slot as usize % PAGE] = row;
    }

    pub(super) fn take(&mut self, slot: u32) -> Row {
        self.row_mut(slot).map(std::mem::take).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn get(&self, slot: u32, index: usize) -> Option<&DeclaredValue> {
        let row = self.row(slot)?;
        row.get(position(row, index)?)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, slot: u32, index: usize) -> Option<&mut DeclaredValue> {
        let row = self.row_mut(slot)?;
        row.get_mut(position(row, index)?)
    }

    #[inline(always)]
    pub(super) fn scalar(&self, slot: u32, index: usize) -> Option<Data<'static>> {
        match self.get(slot, index)?.stored {
            Stored::Int(value) => Some(Data::Int(value)),
            Stored::Float(value) => Some(Data::Float(value)),
            Stored::Bool(value) => Some(Data::Bool(value)),
            Stored::Other(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn set_scalar(&mut self, slot: u32, index: usize, data: Data<'_>) -> bool {
        match self.get_mut(slot, index).map(|value| &mut value.stored) {
            Some(Stored::Int(value)) => value.set_scalar(data),
            Some(Stored::Float(value)) => value.set_scalar(data),
            Some(Stored::Bool(value)) => value.set_scalar(data),
            _ => false,
        }
    }
}

#[cold]
pub(super) fn gone() -> Error {
    Error::new(
        ErrorKind::NotFound,
        "the property has left its object, with the module that declared it",
    )
}

impl World {
    /// The declared properties of an object with their values. A dead one has none.
    pub(crate) fn declared_values(&self, handle: Handle) -> &[DeclaredValue] {
        let row = self.find(handle).and_then(|object| self.declared.row(object.slot()));
        row.map_or(&[], |row| row)
    }

    pub(super) fn declared_value(&self, handle: Handle, index: usize) -> Result<&DeclaredValue> {
        self.declared.get(self.object(handle)?.slot(), index).ok_or_else(gone)
    }

    /// The index of an object's property, which is Rust's or a script's.
    pub(crate) fn property_index(&self, handle: Handle, name: &str) -> Result<usize> {
        let declared = self.declared_values(handle);
        if let Some(value) = declared.iter().find(|value| *value.property.name == *name) {
            return Ok(value.index);
        }
        let class = self.class_of(handle)?;
        class.property_index(name).or_else(|error| {
            // A dead object no longer knows what scripts have declared on it.
            if self.declared.made > 0 {
                self.object(handle)?;
            }
            if declared.is_empty() {
                return Err(error);
            }
            let names = class.properties().map(|property| property.name());
            let hint = did_you_mean(
                name,
                declared
                    .iter()
                    .map(|v| &*v.property.name)
                    .chain(names.map(|name| -> &str { name })),
            );
            let class = self.catalog().name(self.catalog().of(handle)?);
            Err(Error::new(ErrorKind::NotFound, format!("{class} has no property `{name}`{hint}")))
        })
    }

    /// The name of an object's property.
    pub(crate) fn property_name(&self, handle: Handle, index: usize) -> &str {
        if index >= FIRST_DECLARED {
            return self.declared_value(handle, index).map_or("?", |value| &value.property.name);
        }
        self.rust_property(handle, index).map_or("?", |property| property.name())
    }

    /// An object's property, unless a script has declared it.
    #[inline]
    pub(crate) fn rust_property(&self, handle: Handle, index: usize) -> Option<&PropertyInfo> {
        let class = self.class_of(handle).ok()?;
        (index < FIRST_DECLARED).then(|| class.property_at(index))
    }

    #[inline(never)]
    pub(super) fn assign_declared(
        &mut self,
        handle: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()> {
        let property = &self.declared_value(handle, index)?.property;
        if property.is_event {
            let message = format!("{} is read-only", self.property_path(handle, index));
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let new = values.get(0, self).and_then(|data| (property.convert)(data, &Reader::new(self)));
        let new = new.map_err(|error| self.about_property(error, handle, index))?;
        self.declared.get_mut(handle.slot(), index).ok_or_else(gone)?.stored = Stored::new(new);
        Ok(())
    }

    /// Gives a new object what its table declares. Rust's properties take their defaults only if
    /// its value is the class's `Default`.
    #[inline(never)]
    pub(super) fn apply_declarations(&mut self, object: &Object, is_default: bool) -> Result<()> {
        let handle = object.handle(self.id);
        let Some(declarations) = object.table().declarations() else { return Ok(()) };
        for (index, value) in declarations.defaults.iter().filter(|_| is_default) {
            self.declared.made += 1;
            self.property_mut(handle, *index)?.exchange(&mut *value.boxed_copy());
        }
        self.follow_declarations(handle, &mut |_, _| {});
        Ok(())
    }

    /// Gives an object the declared properties of its table, and no others. One that has changed its
    /// type keeps a value that converts. `lost` hears of each value that does not.
    pub(crate) fn follow_declarations(
        &mut self,
        handle: Handle,
        lost: &mut dyn FnMut(&DeclaredProperty, Error),
    ) {
        let Some(object) = self.find(handle).cloned() else { return };
        let declarations = object.table().declarations();
        let wanted = declarations.as_ref().map_or(&[][..], |all| &all.properties);
        if wanted.is_empty() && !object.has(flag::DECLARED) {
            return;
        }
        let mut spare = self
            .declared
            .set_aside
            .as_mut()
            .and_then(|all| all.remove(&handle))
            .unwrap_or_default();
        spare.extend(self.declared.take(handle.slot()));
        let mut row = Vec::with_capacity(wanted.len());
        for (property, first) in wanted {
            let index = *property.index;
            let stored = match spare.iter().position(|value| value.index == index) {
                Some(at) => spare.remove(at).stored,
                None => {
                    self.declared.made += 1;
                    self.first_value(property, &**first, &spare, lost)
                }
            };
            row.push(DeclaredValue { index, stored, property: property.clone() });
        }
        object.set(flag::DECLARED, !row.is_empty());
        self.declared.put(handle.slot(), row.into());
        if let Some(all) = self.declared.set_aside.as_mut().filter(|_| !spare.is_empty()) {
            all.insert(handle, spare);
        }
    }

    fn first_value(
        &self,
        property: &DeclaredProperty,
        first: &dyn Reflected,
        earlier: &[DeclaredValue],
        lost: &mut dyn FnMut(&DeclaredProperty, Error),
    ) -> Stored {
        let convert = |data| (property.convert)(data, &Reader::unmetered(self));
        let is_its = |old: &&DeclaredValue| {
            old.property.owner == property.owner
                && (old.property.name == property.name
                    || property.alias.as_deref() == Some(&*old.property.name))
        };
        match earlier.iter().find(is_its) {
            Some(old) if old.property.is_event && old.property.type_name == property.type_name => {
                return Stored::Other(old.value().boxed_copy());
            }
            Some(old) if old.property.is_event || property.is_event => {
                lost(
                    property,
                    Error::about_value(format_args!("was `{}`", old.property.type_name)),
                );
            }
            Some(old) => match convert(old.value().as_data()) {
                Ok(value) => return Stored::new(value),
                Err(error) => lost(property, error),
            },
            None => {}
        }
        let event = property.is_event.then(|| convert(Data::Nil).ok()).flatten();
        Stored::scalar(first)
            .unwrap_or_else(|| Stored::Other(event.unwrap_or_else(|| first.boxed_copy())))
    }

    /// Starts or ends a reload, during which a property that returns gets its old value back.
    pub(crate) fn set_declared_values_aside(&mut self, is_reloading: bool) {
        self.declared.set_aside = is_reloading.then(FxHashMap::default);
    }

    /// How many values have been made from the defaults that scripts give.
    pub(crate) fn default_values_made(&self) -> u64 {
        self.declared.made
    }

    /// The stored properties of a Rust class's `Default` by index, if it has one.
    pub(crate) fn default_properties(
        &self,
        class: usize,
    ) -> Option<Vec<Option<Box<dyn Reflected>>>> {
        let info = self.registry.class_at(class);
        // SAFETY: the table is of the class that the function was made for.
        let object = unsafe { info.make_default?(self.store.class_table(class)) };
        // SAFETY: the object is no tombstone, and nothing else can reach it.
        let copy = |index| unsafe { Some(object.property(index, false)?.as_ref().boxed_copy()) };
        Some((0..info.properties().len()).map(copy).collect())
    }

    /// Copies the values of the declared properties that both objects have, apart from events.
    pub(super) fn copy_declared(&mut self, from: Handle, to: Handle) {
        let values = self.declared_values(from).iter().filter(|value| !value.property.is_event);
        for (index, copy) in
            Vec::from_iter(values.map(|value| (value.index, value.value().boxed_copy())))
        {
            if let Some(value) = self.declared.get_mut(to.slot(), index) {
                value.stored = Stored::new(copy);
            }
        }
    }
}
