//! What a listener or a timer remembers when it is given a method of its owner.

use std::rc::Rc;

use mlua::Function;
use overlua_reflect::{Handle, Result, World};

/// A method of a subscription's owner. The numbers are the ids of scripts.
#[derive(Clone)]
pub(crate) struct Method {
    /// More than one if a module has the function under several names.
    pub(crate) names: Rc<[Box<str>]>,
    /// Whether the callback calls the top layer of a reflected function. If not, it is the helper.
    pub(crate) is_reflected: bool,
    /// The layer that the function comes from, or `None` for the native body.
    pub(crate) layer: Option<u64>,
    /// The layer of the owner that has added it, or `None` if other code has.
    pub(crate) adder: Option<u64>,
}

impl Method {
    /// Whether both are versions of one method.
    pub(crate) fn is_named_like(&self, other: &Self) -> bool {
        self.names.iter().any(|name| other.names.contains(name))
    }

    /// Whether a layer has added its own function, so that both leave together.
    pub(crate) fn is_adders_own(&self) -> bool {
        self.adder.is_some() && self.adder == self.layer
    }
}

/// The function that a script has given for a listener or a timer, as it is to be kept.
pub(crate) struct Callback {
    pub(crate) function: Function,
    pub(crate) method: Option<Method>,
    /// Whether it is the topmost version of its method, which `self.f` gives.
    pub(crate) is_topmost: bool,
}

impl Callback {
    /// A function that is no method of the owner.
    pub(crate) fn plain(function: Function) -> Self {
        Self { function, method: None, is_topmost: false }
    }
}

/// Tells which of an object's methods a function is. The binder does this.
pub(crate) trait MethodLookup {
    /// For a new listener or timer of a live owner.
    fn callback(&self, world: &World, owner: Handle, function: Function) -> Result<Callback>;

    /// For finding a listener. The function may also be a version that the owner no longer has.
    fn any_version(&self, world: &mut World, owner: Handle, function: Function)
    -> Result<Callback>;

    /// The file and line of a method's topmost version, unless that is the native body.
    fn place(&self, world: &World, owner: Handle, name: &str) -> Option<String>;
}
