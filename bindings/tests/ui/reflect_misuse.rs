use overlua::prelude::*;

#[derive(Reflect)]
struct Generic<T>(T);

#[derive(Reflect)]
#[reflect(operators(eq))]
struct UnknownOperator(i32);

#[derive(Reflect)]
#[reflect(transparent)]
struct TwoFields(i32, i32);

#[derive(Reflect)]
struct UnknownOption {
    #[reflect(optional)]
    size: i32,
}

#[derive(Reflect)]
struct Unmarked;

#[methods]
impl Unmarked {
    fn size(&self) {}
}

#[derive(Reflect)]
struct Overridable;

#[methods]
impl Overridable {
    #[overridable]
    fn size(&self) {}
}

#[derive(Reflect)]
struct Sliced;

#[methods]
impl Sliced {
    #[function]
    fn fill(&self, _items: &mut [i32]) {}
}

#[derive(Reflect)]
#[reflect(name = "two words")]
struct Misnamed;

#[derive(Reflect)]
#[reflect(transparent, name = "Unseen")]
struct Renamed(i32);

#[derive(Reflect)]
struct Marked;

#[methods]
impl Marked {
    #[function(name = "length")]
    fn size(&self) {}
}

fn main() {}
