//! A class with one member of each kind, for tests that try everything.

use std::collections::{BTreeMap, HashSet};
use std::future::poll_fn;
use std::mem::replace;
use std::rc::Rc;
use std::task::Poll;

use overlua::mlua::{Function, MultiValue, UserData};
use overlua::prelude::*;
use overlua::{AsyncThis, Completer, Latent, Userdata};

use crate::host::Actor;

#[derive(Reflect, Default)]
pub struct Point {
    x: f32,
    y: f32,
}

#[derive(Reflect, Default)]
pub enum Order {
    #[default]
    Rest,
    Walk {
        to: Point,
    },
    Chase(Option<Handle<Actor>>),
}

#[derive(Reflect, Default)]
pub struct Item {
    name: String,
    at: Point,
    parts: Vec<Item>,
}

#[interface]
trait Fed {
    fn feed(&mut self, amount: i32) -> i32;
}

/// Opaque types, the second derived from the first.
struct Crate(Vec<String>);
struct Cart(Crate);

struct Token(i32);

impl UserData for Token {}

#[derive(Class, Default)]
#[class(implements(Fed))]
pub struct Zoo {
    #[base]
    actor: Actor,
    #[property]
    pos: Point,
    #[property]
    order: Order,
    #[property]
    bag: Vec<Item>,
    #[property]
    numbers: Vec<u8>,
    #[property(readonly)]
    corners: [Point; 2],
    #[property]
    places: BTreeMap<String, Point>,
    #[property]
    marks: HashSet<i64>,
    #[property]
    friends: Vec<Handle>,
    #[property]
    pub on_hit: Event<(i32, String)>,
    #[property]
    pick: Delegate<(Point,), i32>,
    #[property]
    fed: Option<Handle<Fed>>,
    #[property]
    load: Option<Opaque<Crate>>,
    request: Option<Completer<Point>>,
}

#[functions]
impl Zoo {
    #[getter]
    fn centre(&self) -> Point {
        Point { x: self.pos.x, y: self.pos.y }
    }

    #[setter]
    fn set_centre(&mut self, centre: Point) {
        self.pos = centre;
    }

    #[function]
    fn consult(mut this: This<Self>, question: Delegate<(i32,), i32>) -> Result<i32> {
        question.execute(this.world(), (1,))
    }

    #[overridable]
    pub fn carry(&mut self, name: &str, to: &mut Point) -> (String, Vec<u8>) {
        to.x += self.pos.x;
        self.bag.truncate(3);
        self.bag.push(Item { name: name.into(), ..Item::default() });
        (name.into(), vec![1, 2])
    }

    #[function]
    pub fn ring(mut this: This<Self>) -> Result<()> {
        this.on_hit
            .clone()
            .broadcast(this.world(), (1, "a ring that is too long to be interned by Lua".into()))
    }

    #[function]
    fn shrink(&mut self) {
        self.bag.pop();
        self.places.pop_first();
        self.order = Order::Rest;
    }

    #[function]
    fn ask(mut this: This<Self>) -> Result<i32> {
        this.pick.clone().execute(this.world(), (Point::default(),))
    }

    #[overridable]
    fn feed(&mut self, amount: i32) -> i32 {
        amount / 2
    }

    /// Drops the request before it, which fails the task that waits for that one.
    #[function]
    fn fetch(&mut self) -> Latent<Point> {
        let (latent, completer) = Latent::pending();
        self.request = Some(completer);
        latent
    }

    #[function]
    pub fn deliver(&mut self) {
        if let Some(request) = self.request.take() {
            request.complete(Point::default());
        }
    }

    #[function]
    async fn stroll(this: AsyncThis<Self>) -> Result<Handle<Zoo>> {
        let mut has_waited = false;
        poll_fn(|context| {
            context.waker().wake_by_ref();
            if replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        this.with(|mut this| this.ring().map(|()| this.handle()))
    }
}

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.register::<Zoo>().map(drop)
}

#[overlua::overridable(group = "gate", hide(visits))]
pub fn admit(visits: &mut u32, to: &mut Point) -> Result<u32, String> {
    *visits += 1;
    *to = Point::default();
    if visits.is_multiple_of(2) { Err("full".into()) } else { Ok(*visits) }
}

#[overlua::overridable(group = "gate")]
pub fn toll(count: u8) -> Result<u32, String> {
    admit(&mut count.into(), &mut Point::default())
}

/// The class, a group, and one export of each kind.
pub fn register_with_exports(registry: &mut Registry) -> Result<()> {
    let base = OpaqueType::<Crate>::new("Crate")
        .field("count", |this| this.0.len())
        .field_mut("labels", |this| this.0.clone(), |this, labels| this.0 = labels)
        .method_mut("pour", &["other"], |this, (other,): (Opaque<Crate>,)| {
            this.0.extend(other.borrow_mut()?.0.pop());
            Ok(())
        })
        .function("shared", &[], |_, ()| Ok(Rc::new(Crate(Vec::new()))));
    let derived = OpaqueType::<Cart>::new("Cart")
        .base(|this| &this.0, |this| &mut this.0)
        .function("new", &[], |_, ()| Ok(Opaque::new(Cart(Crate(vec!["label".into()])))));
    let exports = Exports::new()
        .constant("LIMIT", 3)
        .function("worth", &["token"], |_, (token,): (Userdata<Token>,)| Ok(token.borrow()?.0))
        .glue("mint", &[], &[], |_, ()| Ok(Token(1)))
        .glue("apply", &[], &[], |_, (f, rest): (Function, MultiValue)| f.call::<MultiValue>(rest));
    registry.register_group("gate")?;
    register(registry.export_type(base)?.export_type(derived)?.export(exports)?)
}
