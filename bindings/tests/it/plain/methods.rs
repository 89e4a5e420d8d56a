//! Methods of plain structs.

use overlua::prelude::*;

use super::{host, patch};
use crate::host::Host;

#[derive(Reflect, Debug, PartialEq)]
struct Basket {
    items: Vec<i32>,
    #[reflect(skip)]
    owner: String,
}

#[overlua::overridable]
impl Basket {
    #[overridable]
    fn of(item: i32) -> Self {
        Self { items: vec![item], owner: "Ann".into() }
    }

    #[overridable]
    fn total(&self) -> i32 {
        self.items.iter().sum()
    }

    #[overlua::overridable]
    fn put(&mut self, item: i32) -> i32 {
        self.items.push(item);
        self.total()
    }

    #[overridable]
    fn without_last(mut self) -> Self {
        self.items.pop();
        self
    }

    #[cfg(false)]
    #[overridable]
    fn absent(&self) {}

    fn count(&self) -> usize {
        self.items.len()
    }
}

#[derive(Reflect)]
struct Till {
    cash: i32,
}

#[overlua::overridable]
impl Till {
    #[overridable(hide(self))]
    fn take(&mut self, amount: i32) -> i32 {
        self.cash += amount;
        self.cash
    }
}

#[test]
fn self_is_the_first_value() {
    let mut host = host(&["Basket"]);
    let members = "
        function M:total() return M.Super.total(self) + #self.items end
        function M:put(item) self.items[1] = 100 return M.Super.put(self, item * 2) end
        function M:without_last() return M.Super.without_last(M.Super.without_last(self)) end
        function M.of(item) return M.Super.of(item + 1) end";
    patch(&mut host, "Basket", "fix", members);
    host.world.enter(|| {
        let mut basket = Basket::of(1);
        assert_eq!((basket.total(), basket.put(5)), (3, 112));
        assert_eq!(basket, Basket { items: vec![100, 10], owner: "Ann".into() });
        assert_eq!(basket.without_last().count(), 0);
    });
}

#[test]
fn the_group_joins_its_reflected_type_in_either_order() {
    let type_first = |registry: &mut Registry| {
        registry.register_type::<Basket>()?.register_group("Basket").map(drop)
    };
    for mut host in [host(&["Basket"]), Host::with(type_first, &[])] {
        patch(&mut host, "Basket", "fix", "function M:total() return -M.Super.total(self) end");
        let text = "
            local basket = Native.Basket { items = { 1 } }
            return basket:put(2), basket:total(), #basket.items, Native.Basket.of(9):total()";
        assert_eq!(host.eval::<(i32, i32, i32, i32)>(text), (-3, -3, 2, -9));
    }
}

#[test]
fn self_can_be_hidden() {
    let group_first = |registry: &mut Registry| {
        registry.register_group("Till")?.register_type::<Till>().map(drop)
    };
    let mut host = Host::with(group_first, &[]);
    patch(&mut host, "Till", "fix", "function M.take(amount) return M.Super.take(amount * 2) end");
    let mut till = Till { cash: 1 };
    assert_eq!((host.world.enter(|| till.take(5)), till.cash), (11, 11));
}
