use overlua::prelude::*;

#[derive(Class)]
struct Quest {
    #[property]
    next: Root<Quest>,
}

#[derive(Class)]
#[class(lifetime = "managed")]
struct Item;

fn main() {}
