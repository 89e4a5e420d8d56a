//! The rows of the ratio table.

mod from_lua;
mod from_rust;

use crate::measure::Row;

/// How many objects the rows that visit many have.
const CROWD: u64 = 10_000;

/// Every row, in the report's order.
pub fn all() -> impl Iterator<Item = &'static Row> {
    [from_rust::ROWS, from_lua::ROWS].into_iter().flatten()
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
