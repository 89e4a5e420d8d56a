mod counted;
mod managed;
mod observers;
mod ownership;
mod reports;

use std::cell::RefCell;
use std::rc::Rc;

use overlua_reflect::{AnyClass, Boxed, Class, Handle, Registry, Shared, World};

#[derive(Class, Default)]
struct Node {
    #[property(readonly)]
    name: String,
    #[property]
    next: Option<Handle<Node>>,
    #[property]
    pair: (Option<Handle>, i32),
    #[property(weak)]
    seen: Option<Handle<Node>>,
    #[property]
    part: Option<Shared<Node>>,
    alive: Rc<()>,
}

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Loose {
    #[base]
    node: Node,
}

#[derive(Class, Default)]
struct Looser {
    #[base]
    loose: Loose,
}

fn world() -> World {
    let mut registry = Registry::new();
    registry.register::<Looser>().unwrap().register::<Boxed<i32>>().unwrap();
    registry.register::<Boxed<Handle<Node>>>().unwrap();
    World::new(registry)
}

fn loose(world: &mut World, next: Option<Handle<Node>>) -> Handle<Node> {
    world.spawn(Loose { node: Node { next, ..Node::default() } }).unwrap().upcast()
}

/// The objects that end from now on, in order.
fn endings(world: &mut World) -> Rc<RefCell<Vec<Handle>>> {
    let log = Rc::new(RefCell::new(Vec::new()));
    let writer = log.clone();
    world.observe_destroy::<AnyClass>(move |_, object| writer.borrow_mut().push(object));
    log
}
