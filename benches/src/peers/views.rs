//! A struct, a list and an event for the peers, as views that write through.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Function, Lua, MetaMethod, UserData, UserDataFields, UserDataMethods};

use super::handwritten::Kept;

/// A [`Kept`] that can be cloned.
#[cfg(feature = "luajit")]
type Owner = Rc<Kept>;
#[cfg(not(feature = "luajit"))]
type Owner = Kept;

/// What an actor shares with its views.
pub struct Parts {
    pub x: Cell<i32>,
    pub y: Cell<i32>,
    pub bag: RefCell<Vec<i32>>,
    /// Each listener with its owner. A broadcast keeps the list that it started with.
    listeners: RefCell<Rc<Vec<(Owner, Function)>>>,
}

impl Default for Parts {
    fn default() -> Self {
        Self { x: 4.into(), y: 0.into(), bag: RefCell::default(), listeners: RefCell::default() }
    }
}

impl Parts {
    /// Runs every listener, and gives the first failure.
    pub fn broadcast(&self, amount: i32) -> mlua::Result<()> {
        let (listeners, mut outcome) = (self.listeners.borrow().clone(), Ok(()));
        for (owner, listener) in &*listeners {
            let owner: &Kept = owner;
            if let Err(error) = listener.call::<()>((owner, amount)) {
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }
}

pub struct Position(pub Rc<Parts>);

impl UserData for Position {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, this| Ok(this.0.x.get()));
        fields.add_field_method_get("y", |_, this| Ok(this.0.y.get()));
        fields.add_field_method_set("x", |_, this, x| {
            this.0.x.set(x);
            Ok(())
        });
        fields.add_field_method_set("y", |_, this, y| {
            this.0.y.set(y);
            Ok(())
        });
    }
}

pub struct Bag(pub Rc<Parts>);

impl UserData for Bag {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Len, |_, this, ()| Ok(this.0.bag.borrow().len()));
        methods.add_meta_method(MetaMethod::Index, |_, this, place: usize| {
            Ok(this.0.bag.borrow().get(place.wrapping_sub(1)).copied())
        });
    }
}

/// One handle for a function, however many owners listen with it.
fn shared(lua: &Lua, function: Function) -> Function {
    let mut known = lua.remove_app_data::<Vec<Function>>().unwrap_or_default();
    let found = known.iter().find(|other| **other == function).cloned();
    known.extend(found.is_none().then(|| function.clone()));
    lua.set_app_data(known);
    found.unwrap_or(function)
}

pub struct OnHit(pub Rc<Parts>);

impl UserData for OnHit {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("Add", |lua, this, (owner, listener): (Kept, Function)| {
            let entry = (Owner::from(owner), shared(lua, listener));
            Rc::make_mut(&mut this.0.listeners.borrow_mut()).push(entry);
            Ok(())
        });
        methods.add_method("Broadcast", |_, this, amount| this.0.broadcast(amount));
    }
}
