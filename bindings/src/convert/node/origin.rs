//! Where a view's value is, in terms from which a load can make the view again.

use std::rc::Rc;

use overlua_reflect::__private::Reflected;
use overlua_reflect::{Handle, World};

use super::{Node, Place};
use crate::convert::Key;

/// What a node stands for.
pub(crate) enum Origin<'a> {
    /// A property of an object, which may be dead.
    Property(Handle, usize),
    /// A value of its own.
    Copy(&'a dyn Reflected),
    Part(&'a Rc<Node>, Key),
    /// Nothing any longer, since Rust has moved the value.
    Lost,
}

impl Node {
    pub(crate) fn origin<'a>(&'a self, world: &'a World) -> Origin<'a> {
        match (self.root(world), self.place(world), self.get(world)) {
            (Ok((&Place::Property(object, property), _)), ..) if !world.is_alive(object) => {
                Origin::Property(object, property)
            }
            (_, Err(_), _) | (_, _, Err(_)) => Origin::Lost,
            (_, Ok(&Place::Property(object, property)), _) => Origin::Property(object, property),
            (_, Ok(Place::Part(parent, key)), _) => {
                Origin::Part(parent, parent.unlabelled(key).into_owned())
            }
            (_, Ok(Place::Owned(_) | Place::Computed(_)), Ok(value)) => Origin::Copy(value),
        }
    }

    /// A node whose every use fails as out of date.
    pub(crate) fn lost(world: &World) -> Rc<Self> {
        let nothing = Self::new(world, Place::Owned(Box::new(Vec::<bool>::new())), false);
        Self::new(world, Place::Part(nothing, Key::Item(0)), false)
    }
}
