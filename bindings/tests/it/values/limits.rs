use std::cell::Cell;

use super::*;

const TOO_DEEP: &str = "contains itself, or nests more than 128 deep";

#[test]
fn a_cyclic_table_is_refused_and_one_that_appears_twice_is_not() {
    let (mut host, hero) = hero(&[]);
    host.exec("local leaf = { kids = {} }; h.tree = { kids = { leaf, leaf } }");
    host.exec("loop = { kids = {} }; loop.kids[1], loop.kids[2] = loop, loop");
    for text in ["h.tree = loop", "h.anything = loop", "h.config = loop", "ToTable(loop)"] {
        host.fails(text, &[TOO_DEEP]);
    }
    assert_eq!(host.world.get(hero).unwrap().tree.kids.len(), 2);
}

#[test]
fn a_small_table_that_stands_for_a_huge_value_is_refused() {
    let (mut host, _) = hero(&[]);
    let shared =
        "local t = { kids = {} }; for _ = 1, 60 do t = { kids = { t, t } } end; h.tree = t";
    host.fails(shared, &["Hero.tree", "too large"]);
    host.fails("h.queue = { [2^40] = 1 }", &["Hero.queue", "too large"]);
}

#[test]
fn a_script_cannot_build_a_deeper_value_step_by_step() {
    let (mut host, _) = hero(&[]);
    host.fails("for _ = 1, 100 do h.tree = { kids = { h.tree } } end", &[TOO_DEEP]);
    let downward = "h.tree = { kids = {} }
        local at = h.tree
        for _ = 1, 100 do at.kids:Add{ kids = {} }; at = at.kids[1] end";
    host.fails(downward, &[TOO_DEEP]);
}

#[test]
fn rust_data_that_is_too_deep_is_not_copied_out() {
    let (mut host, hero) = hero(&[]);
    let deep = (0..500).fold(Tree::default(), |tree, _| Tree { kids: vec![tree] });
    host.world.get_mut(hero).unwrap().tree = deep;
    for text in
        ["Copy(h.tree)", "ToTable(h.tree)", "tostring(h.tree)", "_ = h.tree == h.tree.kids[1]"]
    {
        host.fails(text, &[TOO_DEEP]);
    }
    host.fails("local at = h.tree; while at do at = at.kids[1] end", &["more than 128 deep"]);
    host.exec("h.tree = { kids = {} }");
}

#[test]
fn large_copies_are_freed_while_a_script_makes_them_and_the_rest_with_the_world() {
    thread_local!(static DROPPED: Cell<usize> = const { Cell::new(0) });
    #[derive(Reflect)]
    struct Heavy(Vec<i64>);
    impl Drop for Heavy {
        fn drop(&mut self) {
            DROPPED.set(DROPPED.get() + 1);
        }
    }
    let (mut host, _) = hero(&[]);
    host.scripts.set_global(&mut host.world, "heavy", Heavy(vec![0; 50_000])).unwrap();
    host.exec("for _ = 1, 100 do Copy(heavy) end");
    assert!(DROPPED.get() > 90, "{}", DROPPED.get());
    drop(host.world);
    assert_eq!(DROPPED.get(), 102);
}
