use overlua::prelude::*;

#[interface]
trait WithBody {
    fn weight(&self) -> i32 {
        1
    }
}

#[interface]
trait WithoutReceiver {
    fn weight() -> i32;
}

#[interface]
trait WithConstant {
    const WEIGHT: i32;
}

#[interface]
trait Generic<T> {}

#[interface]
trait WithSupertrait: Clone {}

#[interface]
trait WithDefault {
    fn weight(&self, #[default(1)] scale: i32);
}

#[derive(Class)]
#[class(implements = "Heavy")]
struct Unlisted;

#[derive(Class)]
#[class(implements(String))]
struct NoInterface;

#[derive(Class)]
struct Mute {
    #[property(readonly, notify)]
    level: i32,
}

fn main() {}
