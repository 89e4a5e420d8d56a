use overlua::prelude::*;

#[derive(Class)]
struct Actor;

#[functions]
impl Actor {
    #[overridable]
    fn by_value(self) {}
}

#[functions]
impl Actor {
    #[function]
    fn generic<T>(&self, value: T) {}
}

#[functions]
impl Actor {
    #[overridable]
    fn world(&self) {}
}

#[functions]
impl Actor {
    #[overridable]
    fn borrowed(&self) -> &str {
        ""
    }
}

#[functions]
impl Actor {
    #[function]
    fn leaf_with_world(&self, world: &mut World) {}
}

#[functions]
impl Actor {
    #[overrides]
    fn no_base(&self) {}
}

#[functions]
impl Actor {
    #[function]
    #[overridable]
    fn twice(&self) {}
}

fn main() {}
