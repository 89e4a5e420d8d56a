mod collection;
mod footprint;
mod listeners;
mod model;
mod ownership;
mod views;

use std::rc::Rc;

use overlua::prelude::*;
use overlua::{Boxed, Event};

use crate::host::Host;

#[derive(Class, Default)]
#[class(lifetime = managed)]
pub struct Node {
    #[property]
    next: Option<Handle<Node>>,
    #[property(weak)]
    seen: Option<Handle<Node>>,
    #[property]
    part: Option<Shared<Node>>,
    #[property]
    ping: Event<()>,
    #[property]
    pack: Pack,
    _alive: Rc<()>,
}

#[derive(Reflect, Default)]
pub struct Pack {
    friends: Vec<Handle<Node>>,
    parts: Vec<Shared<Node>>,
}

#[derive(Class, Default)]
#[class(host_only)]
struct Player;

/// Counts its endings, checks that it is whole during them, and hands out its private table.
const WATCHED: &str = "local M = Class()
    function M:Deinitialize()
      ended = (ended or 0) + 1
      if self.check then self:check() end
    end
    function M:data() return M.Data(self) end
    return M";

fn host() -> Host {
    let register = |registry: &mut Registry| {
        registry.register::<Node>()?.register::<Player>()?.register::<Boxed<i32>>().map(drop)
    };
    let mut host = Host::with(register, &[("watched", WATCHED)]);
    host.exec("function node() return Spawn(Native.Node, { module = 'watched' }) end");
    host
}
