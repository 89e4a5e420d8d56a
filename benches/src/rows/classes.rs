//! A call in a registry of many classes.

use overlua::prelude::*;
use overlua::{ClassBuilder, Describe};

use super::scale::{pair, round_trips};
use crate::Outcome;
use crate::game::Game;
use crate::measure::{Contender, Row, Who};

/// One of many classes that only take up room.
struct Filler<const ROW: u8, const COLUMN: u8>;

impl<const ROW: u8, const COLUMN: u8> Describe for Filler<ROW, COLUMN> {
    const CLASS_NAME: &'static str = {
        let name = &const { [b'F', b'a' + ROW / 10, b'0' + ROW % 10, b'a' + COLUMN] };
        match str::from_utf8(name) {
            Ok(name) => name,
            Err(_) => panic!("the name is ASCII"),
        }
    };

    fn members(_: &mut ClassBuilder<Self>) {}
}

type Register = fn(&mut Registry) -> Result<()>;

/// Registers twenty classes.
fn twenty<const ROW: u8>(registry: &mut Registry) -> Result<()> {
    macro_rules! columns {
        ($($column:literal)*) => { $(registry.register::<Filler<ROW, $column>>()?;)* };
    }
    columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);
    Ok(())
}

#[cfg(not(debug_assertions))]
macro_rules! twenties {
    ($($tens:literal)*) => { &[$(twenties!($tens: 0 1 2 3 4 5 6 7 8 9)),*] };
    ($tens:literal: $($ones:literal)*) => { &[$(twenty::<{ $tens * 10 + $ones }>),*] };
}

/// A debug build only checks that the row runs, and is spared compiling 2,000 classes.
const MANY: &[&[Register]] = cfg_select! {
    debug_assertions => { &[&[twenty::<0>, twenty::<1>]] }
    _ => { twenties!(0 1 2 3 4 5 6 7 8 9) }
};

fn among_classes(groups: &[&[Register]]) -> Outcome<Contender> {
    let mut registry = Registry::new();
    groups.iter().copied().flatten().try_for_each(|register| register(&mut registry))?;
    round_trips(Game::with(registry, Scripts::builder())?, 1000)
}

pub const ROW: Row = Row {
    contenders: &[
        (Who::Overlua, || among_classes(MANY)),
        (Who::Other, || among_classes(&[&[twenty::<0>]])),
    ],
    ..pair("classes", "Round trip among 2,000 classes, and 20")
};
