use overlua::prelude::*;

#[derive(Class)]
struct Actor {
    health: i32,
}

#[functions]
impl Actor {
    #[overridable]
    fn armor(&self) -> i32 {
        1
    }

    #[overridable]
    fn take_damage(mut this: This<Self>, amount: i32) -> Result<()> {
        let health = &mut this.health;
        *health -= amount - this.armor()?;
        Ok(())
    }
}

fn main() {}
