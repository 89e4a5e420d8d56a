//! A user's library, whose class another crate extends.

#![forbid(unsafe_code)]
#![deny(warnings)]

use overlua::prelude::*;

/// Anything that fights.
#[derive(Class, Default)]
pub struct Actor {
    #[property]
    pub health: i32,
    #[property(readonly)]
    pub name: String,
}

#[functions]
impl Actor {
    #[overridable]
    pub fn armor(&self) -> i32 {
        1
    }

    /// Loses health, less armor.
    #[overridable]
    pub fn take_damage(mut this: This<Self>, amount: i32) -> Result<i32> {
        let dealt = (amount - this.armor()?).max(0);
        this.health -= dealt;
        Ok(dealt)
    }

    #[function]
    pub fn heal(&mut self, amount: i32) {
        self.health += amount
    }

    #[overridable]
    pub fn bounty(level: i32) -> i32 {
        level * 10
    }
}

/// What an order costs. A program in another crate hotfixes it.
#[overlua::overridable(group = "shop", hide(runs))]
pub fn price(runs: &mut u32, quantity: i32) -> Result<i32, String> {
    *runs += 1;
    if quantity == 0 { Err("the cart is empty".into()) } else { Ok(quantity * 250) }
}
