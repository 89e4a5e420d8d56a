//! Which scope has first made each script field of a class. The field's memory counts for it.

use std::cell::RefCell;

use mlua::Value;
use overlua_reflect::__private::{Data, WorldInternals};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::Binder;
use super::assign::MOST_CHECKED;
use crate::scope::Account;
use crate::vm::OrError;

/// The script fields of one class.
#[derive(Default)]
pub(crate) struct FieldMakers(RefCell<Makers>);

/// A number is the index of an account, or zero for the host.
#[derive(Default)]
struct Makers {
    by_name: FxHashMap<Box<[u8]>, usize>,
    /// Once no more names are recorded, who has made the most. The further names count as its own.
    of_the_rest: Option<usize>,
}

impl FieldMakers {
    pub(super) fn add(&self, name: &[u8], maker: Option<&Account>) {
        let mut makers = self.0.borrow_mut();
        makers.by_name.entry(name.into()).or_insert(maker.map_or(0, Account::index));
        if makers.by_name.len() == MOST_CHECKED {
            let mut all: Vec<usize> = makers.by_name.values().copied().collect();
            all.sort_unstable();
            let most = all.chunk_by(usize::eq).max_by_key(|same| same.len());
            makers.of_the_rest = most.map(|same| same[0]);
        }
    }

    pub(super) fn has(&self, name: &[u8]) -> bool {
        self.0.borrow().by_name.contains_key(name)
    }

    /// The fields that mods have made, by name, each with the index of its account.
    #[cfg(feature = "save")]
    pub(crate) fn of_mods(&self) -> Vec<(Box<[u8]>, usize)> {
        let mut all = Vec::from_iter(self.0.borrow().by_name.clone());
        all.retain(|(_, account)| *account != 0);
        all.sort();
        all
    }

    /// Notes who has made a field in the game that a save is of.
    #[cfg(feature = "save")]
    pub(crate) fn restore(&self, name: &[u8], maker: &Account) {
        if self.0.borrow().by_name.len() < MOST_CHECKED {
            self.add(name, Some(maker));
        }
    }

    /// The index of the account that a field counts for.
    pub(crate) fn maker(&self, name: &[u8]) -> Option<usize> {
        let makers = self.0.borrow();
        makers.by_name.get(name).copied().or(makers.of_the_rest)
    }
}

/// Takes the script fields that count for `account` off every object.
pub(crate) fn remove_fields(binder: &Binder, world: &World, account: &Account) -> Result<()> {
    let converter = binder.converter();
    let seen = world.live_objects().filter(|it| converter.objects().anchor_index(it).is_some());
    let objects: Vec<_> = seen.map(|it| (it.handle(world.id()), it.class().index())).collect();
    for (object, class) in objects {
        let Value::Table(table) = converter.to_lua(world, Data::Object(object))? else { continue };
        let makers = binder.classes.field_makers(class);
        let mut names = Vec::new();
        let listed = table.for_each(|key: Value, _: Value| {
            if key.as_string().and_then(|key| makers.maker(&key.as_bytes()))
                == Some(account.index())
            {
                names.extend(key.as_string().map(|key| key.as_bytes().to_vec()));
            }
            Ok(())
        });
        listed.or_error()?;
        for name in names {
            table.raw_set(mlua::BString::from(name), Value::Nil).or_error()?;
        }
    }
    Ok(())
}
