//! The report's rows as Criterion benches, for profiling one contender at a time.

use std::time::Duration;

use criterion::Criterion;
use overlua_benches::{Outcome, rows};

fn main() -> Outcome<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for row in rows::all() {
        let mut group = criterion.benchmark_group(row.key);
        for &(who, build) in row.contenders {
            // Built on first use, so that a filter spares the others' set-up.
            let mut contender = None;
            group.bench_function(who.key(), |bencher| {
                let contender = contender.get_or_insert_with(|| build().expect("the set-up works"));
                bencher.iter_custom(|count| -> Duration {
                    row.time(who, contender, count).expect("the contender does the row's work")
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
