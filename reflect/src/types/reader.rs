//! The context of one conversion, and the limits on its depth and size.

use std::cell::Cell;
use std::fmt;

use super::data::{Data, Keys};
use super::description::Type;
use super::parts::{Parts, Step, data_of};
use super::reflect::Reflect;
use crate::error::{Error, ErrorExt, Result};
use crate::world::World;

/// How many tables, structs and containers may lie within each other.
pub const MAX_NESTING: usize = 128;

/// What one conversion may read. A table that is reached along many paths is paid for each time,
/// which bounds the work and the memory that a small Lua value can cost.
const BUDGET: usize = 1 << 24;
const TABLE_COST: usize = 16;
const BYTES_PER_UNIT: usize = 16;
/// How many steps of the path an error about a limit shows.
const STEPS_SHOWN: usize = 4;

/// Visits one key and its value.
pub type Visit<'v> = &'v mut dyn FnMut(Data<'_>, Data<'_>) -> Result<()>;

/// What a conversion may consult while it reads a value.
pub struct Reader<'w> {
    world: &'w World,
    depth: Cell<usize>,
    budget: Cell<usize>,
    over_limit: Cell<bool>,
    is_loading: bool,
}

impl<'w> Reader<'w> {
    /// Starts a conversion.
    #[inline]
    pub fn new(world: &'w World) -> Self {
        Self::at_depth(world, 0)
    }

    /// Starts a conversion whose result will lie `depth` levels within another value.
    #[inline]
    pub fn at_depth(world: &'w World, depth: usize) -> Self {
        Self {
            world,
            depth: depth.into(),
            budget: BUDGET.into(),
            over_limit: false.into(),
            is_loading: false,
        }
    }

    /// Starts a copy of data that Rust holds. That shares nothing, so only its depth is limited.
    #[inline]
    pub fn unmetered(world: &'w World) -> Self {
        Self { budget: usize::MAX.into(), ..Self::new(world) }
    }

    /// Like [`unmetered`](Self::unmetered), for a value from a save. That has text in the place of
    /// a number which no [`Value`](super::Value) holds exactly.
    pub fn loading(world: &'w World) -> Self {
        Self { is_loading: true, ..Self::unmetered(world) }
    }

    /// Whether this reads a save.
    pub(super) fn is_loading(&self) -> bool {
        self.is_loading
    }

    /// The text in `data`, if this reads a save.
    pub(super) fn saved_text<'d>(&self, data: Data<'d>) -> Option<&'d str> {
        match data {
            Data::Bytes(bytes) if self.is_loading => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The world that handles are checked against.
    #[inline]
    pub fn world(&self) -> &'w World {
        self.world
    }

    /// About how much memory the values take that an [`unmetered`](Self::unmetered) reader has seen.
    #[inline]
    pub fn bytes_seen(&self) -> usize {
        (usize::MAX - self.budget.get()).saturating_mul(BYTES_PER_UNIT / 2)
    }

    /// The error for a value that is not a `T`.
    #[cold]
    pub fn mismatch<T: Reflect>(&self, data: Data<'_>) -> Error {
        data.mismatch(T::type_of().with_article(), self.world)
    }

    /// Pays for `count` values.
    #[inline]
    pub fn charge(&self, count: usize) -> Result<()> {
        let left = self.budget.get().checked_sub(count).ok_or_else(|| {
            self.refuse(format_args!(
                "makes the value too large: the limit is {BUDGET} values or {} tables, \
                 and a table counts each time it appears",
                BUDGET / TABLE_COST
            ))
        })?;
        self.budget.set(left);
        Ok(())
    }

    #[inline]
    fn charge_for(&self, data: Data<'_>) -> Result<()> {
        self.charge(
            1 + if let Data::Bytes(bytes) = data { bytes.len() / BYTES_PER_UNIT } else { 0 },
        )
    }

    #[cold]
    fn refuse(&self, predicate: fmt::Arguments<'_>) -> Error {
        self.over_limit.set(true);
        Error::about_value(predicate)
    }

    /// Runs `read` one level deeper.
    #[inline]
    pub fn nested<R>(&self, read: impl FnOnce() -> Result<R>) -> Result<R> {
        let depth = self.depth.get();
        if depth >= MAX_NESTING {
            return Err(
                self.refuse(format_args!("contains itself, or nests more than {MAX_NESTING} deep"))
            );
        }
        self.charge(TABLE_COST)?;
        self.depth.set(depth + 1);
        let result = read();
        self.depth.set(depth);
        result
    }

    /// Adds a step to the path in an error. The path to a limit is cut short.
    #[cold]
    pub fn within(&self, error: Error, step: Step<'_>) -> Error {
        match self.over_limit.get() && self.depth.get() > STEPS_SHOWN {
            true => error,
            false => error.within(step.spell(self.world)),
        }
    }

    /// Visits the keys and values of a table, or of a Rust value as if it were one.
    #[inline]
    pub fn entries(&self, data: Data<'_>, expected: fn() -> Type, visit: Visit<'_>) -> Result<()> {
        self.entries_for(Keys::All, data, expected, visit)
    }

    /// Like [`entries`](Self::entries). Of what a table inherits, it visits only `keys`.
    pub fn entries_for(
        &self,
        keys: Keys<'_>,
        data: Data<'_>,
        expected: fn() -> Type,
        visit: Visit<'_>,
    ) -> Result<()> {
        let mismatch = || data.mismatch(expected().with_article(), self.world);
        let mut paid = |key: Data<'_>, value: Data<'_>| {
            self.charge_for(value)?;
            if let Data::Bytes(bytes) = key {
                self.charge(bytes.len() / BYTES_PER_UNIT)?;
            }
            visit(key, value)
        };
        match data {
            Data::Table(table) => {
                self.nested(|| table.source.each_visible(table.index, keys, self, &mut paid))
            }
            Data::Rust(value) => match value.as_parts() {
                Parts::None => Err(mismatch()),
                Parts::Plain(plain) => {
                    let value = plain.to_value()?;
                    self.nested(|| value.each(&mut paid).ok_or_else(mismatch)?)
                }
                parts => self.nested(|| parts.each(&mut paid)),
            },
            Data::Slice(items) => self.entries(items.to_list().as_data(), expected, visit),
            _ => self.entries(data.pointee(self.world).ok_or_else(mismatch)?, expected, visit),
        }
    }

    /// Checks that a Rust value may be copied as it is: it keeps to the limits, and its handles
    /// are of this world.
    pub fn admit(&self, data: Data<'_>) -> Result<()> {
        match data {
            Data::Object(handle) => self.world.class_of(handle).map(drop),
            Data::Rust(value) => match value.as_parts() {
                Parts::None | Parts::Plain(_) => Ok(()),
                Parts::List(list) if list.holds_scalars() => {
                    self.nested(|| self.charge(list.len()))
                }
                Parts::Record(record) => self.nested(|| {
                    let outline = record.outline();
                    (0..outline.len).try_for_each(|index| match data_of(record.field(index)) {
                        Data::Int(_) | Data::Float(_) | Data::Bool(_) => self.charge(1),
                        field => self.admit(field).map_err(|e| self.within(e, outline.step(index))),
                    })
                }),
                parts => self.nested(|| {
                    parts.each(&mut |key, value| {
                        (self.admit(key).and_then(|()| self.admit(value)))
                            .map_err(|error| self.within(error, Step::Key(key)))
                    })
                }),
            },
            scalar => self.charge_for(scalar),
        }
    }

    /// A copy of the value, if it is a Rust value of this very type.
    #[inline]
    pub fn copy_of<T: Reflect>(&self, data: Data<'_>) -> Option<Result<T>> {
        let Data::Rust(value) = data else { return None };
        let value = value.downcast_ref::<T>()?;
        Some(self.admit(data).map(|()| value.duplicate()))
    }
}
