use super::*;
use crate::host::says;

fn overriding(body: &str) -> (Host, Handle<Hero>) {
    let (mut host, hero) = hero(&[("m", &format!("local M = Class()\n{body}\nreturn M"))]);
    host.bind::<Hero>("m");
    (host, hero)
}

#[test]
fn a_native_function_changes_views_and_tables_in_place_and_returns_scalars() {
    let (mut host, hero) = hero(&[]);
    host.exec(
        "local pos, plain, log = h.stats.pos, { speed = 2 }, {}
         local done, cost, extra = h:train(h.stats, 5, h.scores)
         assert(done and cost == 10 and extra == nil and pos.x == 1)
         h:train(plain, 1, log)
         assert(plain.pos.x == 1 and plain.speed == 2 and log[1] == 1)
         assert(not pcall(h.train, h, h.stats, -1, log) and #log == 1)",
    );
    let hero = host.world.get(hero).unwrap();
    assert_eq!((hero.stats.pos.x, &hero.scores[..]), (1, &[5][..]));
}

#[test]
fn an_override_changes_mut_arguments_only_when_it_succeeds() {
    let (mut host, hero) = overriding(
        "function M:train(stats, cost, log)
           stats.title = 'Trained'
           log:Add(cost == 3 and 'bad' or 0)
           assert(cost ~= 2, 'refused')
           return M.Super.train(self, stats, cost, log)
         end",
    );
    let (mut stats, mut log) = (Stats::default(), Vec::new());
    let mut this = host.world.get_mut(hero).unwrap();
    says(this.train(&mut stats, &mut 2, &mut log), &["refused"]);
    says(this.train(&mut stats, &mut 3, &mut log), &["(log)[1] must be an i32"]);
    assert_eq!((&stats, log.len()), (&Stats::default(), 0));
    let mut cost = 4;
    assert!(this.train(&mut stats, &mut cost, &mut log).unwrap());
    assert_eq!((stats.title.as_str(), stats.pos.x, cost, log), ("Trained", 1, 8, vec![0, 4]));
}

#[test]
fn a_borrowed_argument_that_is_kept_past_its_call_is_a_copy() {
    let (mut host, hero) = overriding(
        "function M:weigh(items, stats)
           kept, kept_stats = items, stats
           stats.pos.x = 100
           return M.Super.weigh(self, items, stats)
         end",
    );
    let stats = Stats::default();
    let weight = host.world.get_mut(hero).unwrap().weigh(&[item(1), item(2)], &stats).unwrap();
    assert_eq!((weight, stats.pos.x), (103, 0));
    drop(stats);
    assert_eq!(host.eval::<(u32, i32)>("return kept[2].weight, kept_stats.pos.x"), (2, 100));
}

#[test]
fn a_tuple_is_several_results_and_a_flat_list_is_a_table_with_methods() {
    let (mut host, _) = hero(&[]);
    host.exec(
        "local corner, team = h:ends()
         corner.x = 5
         assert(team == 'Red' and h.corners[2].x == 0)
         list = Native.Hero.range(3)
         assert(type(list) == 'table')
         list:Add(4); list:Insert(1, 0)
         assert(list:Remove(2) == 1 and list:Find(4) == 4 and list:Find(9) == nil)
         Copy(list):Clear()",
    );
    host.fails("list:Remove(5)", &["must be from 1 to 4"]);
    assert_eq!(host.eval::<Vec<u8>>("return list"), [0, 2, 3, 4]);
}

#[test]
fn a_long_list_of_numbers_crosses_exactly() {
    let (mut host, _) = hero(&[]);
    for length in [0, 1, 63, 64, 65, 1024] {
        let list: Vec<i32> = host.eval(&format!("list = Native.Hero.range({length}); return list"));
        assert_eq!(list, Vec::from_iter(1..=length));
    }
    host.fails("list[1000] = 0.5; h.scores = list", &["Hero.scores[1000] must be an i32"]);
    host.fails("list[1000], list.n = 1, 1; h.scores = list", &["has the key \"n\""]);
    host.exec("assert(#h.scores == 0); h.scores = { [3] = 3, [1] = 1, [2] = 2.0 }");
    assert_eq!(host.eval::<Vec<i32>>("return h.scores"), [1, 2, 3]);
}
