//! Lua functions where Rust takes a delegate.

use super::*;

type Price = Delegate<(i32,), i32>;

#[derive(Class, Default)]
struct Till {
    kept: Option<Price>,
    #[property]
    fixed: Price,
}

#[functions]
impl Till {
    #[overridable]
    fn total(mut this: This<Self>, price: Price) -> Result<i32> {
        Ok(price.execute(this.world(), (1,))? + price.execute(this.world(), (2,))?)
    }

    #[function]
    fn keep(&mut self, price: Option<Price>) {
        self.kept = price;
    }
}

fn till() -> (Host, Handle<Till>) {
    let doubled = crate::host::module("function M:total(price) return price(10) * 2 end");
    let mut host = Host::with(|r| r.register::<Till>().map(drop), &[("doubled", &doubled)]);
    let till = host.spawn("t");
    (host, till)
}

#[test]
fn the_function_gets_just_the_arguments() {
    let (mut host, _) = till();
    host.exec("assert(t:total(function(n, ...) return n * 10 + select('#', ...) end) == 30)");
    host.exec("t.fixed:Bind(nil, function(_, n) return n end) assert(t:total(t.fixed) == 3)");
    host.fails("t:total(function() return 'free' end)", &["must be an i32"]);
    host.fails("t:total(function() error('closed') end)", &["closed"]);
    host.fails("t:total(coroutine.create(print))", &["must be a Delegate<(i32,), i32>"]);
}

#[test]
fn the_function_and_its_objects_last_as_long_as_the_delegate() {
    let (mut host, till) = till();
    host.exec(
        "weak = setmetatable({}, { __mode = 'v' })
         local clerk = Spawn('Actor', { lifetime = 'managed', properties = { health = 5 } })
         local function price(n) return n + clerk.health end
         weak.price = price
         t:keep(price)",
    );
    host.exec("collectgarbage()");
    host.world.collect().unwrap();
    let kept = host.world.get(till).unwrap().kept.clone().unwrap();
    assert_eq!(kept.execute(&mut host.world, (1,)).unwrap(), 6);
    drop(kept);
    host.exec("t:keep(nil) collectgarbage() collectgarbage() assert(weak.price == nil)");
}

#[test]
fn an_override_calls_a_function_and_a_delegate_alike() {
    let (mut host, till) = till();
    host.patch::<Till>("doubled");
    host.exec("assert(t:total(function(n) return n + 1 end) == 22)");
    let price = Price::new();
    price.bind(|_, (n,)| Ok(n + 2));
    assert_eq!(host.world.get_mut(till).unwrap().total(price).unwrap(), 24);
}
