//! The rows of the ratio table.

#[cfg(feature = "many-classes")]
mod classes;
mod debugger;
mod declared;
mod from_lua;
mod from_rust;
mod game_loop;
mod plain;
mod scale;

pub(crate) use game_loop::FRAME;

use crate::measure::Row;

/// How many objects a row works on in turn, as a game does, unless it names a larger number.
const PARTY: u64 = 250;

/// How many objects the rows with a large world have.
const CROWD: u64 = 10_000;

/// The rows that set Overlua against other ways to do the work.
pub fn against_peers() -> impl Iterator<Item = &'static Row> {
    [from_rust::ROWS, from_lua::ROWS, game_loop::ROWS].into_iter().flatten()
}

/// The rows that set a large or limited case against a small or free one, as the peer.
pub fn against_itself() -> impl Iterator<Item = &'static Row> {
    scale::ROWS.iter().chain(declared::ROWS).chain(plain::ROWS).chain([&debugger::ROW])
}

/// Every row, in the report's order.
pub fn all() -> impl Iterator<Item = &'static Row> {
    against_peers().chain(against_itself())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_contender_of_every_row_does_the_rows_work() {
        for row in super::all() {
            for &(who, build) in row.contenders {
                let mut contender = build().unwrap();
                for rounds in [1, 2] {
                    row.time(who, &mut contender, rounds).unwrap();
                }
            }
        }
    }
}
