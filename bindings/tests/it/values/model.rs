//! Random operations on views and on plain tables, which must end with the same contents.

use super::*;

#[test]
fn views_keep_the_same_contents_as_plain_tables() {
    let (mut host, _) = hero(&[]);
    host.exec(include_str!("model.lua"));
    for seed in 1..=40 {
        let changes: i32 = host.eval(&format!("return Run(h, {seed}, 150)"));
        assert!(changes > 50, "seed {seed} changed the contents only {changes} times");
    }
}
