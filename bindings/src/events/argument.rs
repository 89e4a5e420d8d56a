//! Events and delegates as the arguments of a call from Lua.

use std::rc::Rc;

use overlua_reflect::__private::{Channel, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Result, World};

use crate::calls::Call;
use crate::convert::{EventKind, EventProxy};

/// The event that an argument is. Keeping the result would keep the event alive.
pub(crate) fn event_argument(
    call: &Call<'_>,
    position: usize,
    subject: &str,
    world: &World,
) -> Result<Rc<Channel>> {
    let found = proxy_argument(call, position, EventKind::Event, world);
    match found.map_err(|error| error.within(subject))? {
        Some((_, channel)) => Ok(channel),
        None => Err(dropped(EventKind::Event)),
    }
}

/// The event or delegate that an argument is, or `None` if Rust has dropped it. The error does not
/// name the argument, so the caller adds that.
#[inline]
pub(super) fn proxy_argument(
    call: &Call<'_>,
    position: usize,
    kind: EventKind,
    world: &World,
) -> Result<Option<(Rc<EventProxy>, Rc<Channel>)>> {
    let proxies = call.converter().events();
    if let Some(index) = call.index(position) {
        let address = call.stack().address(index);
        if let Some(proxy) = proxies.at(address).filter(|proxy| proxy.kind() == kind) {
            return Ok(proxy.channel().map(|channel| (proxy, channel)));
        }
        if call.stack().has_metatable(index, proxies.metatable(kind))? {
            return Ok(None);
        }
    }
    let expected = if kind == EventKind::Event { "an event" } else { "a delegate" };
    Err(call.get(position, world)?.mismatch(expected, world))
}

/// The error for using an event or a delegate that Rust has dropped.
#[cold]
pub(super) fn dropped(kind: EventKind) -> Error {
    let what = if kind == EventKind::Event { "event" } else { "delegate" };
    let message = format!("the {what} is gone: its holder has been destroyed or has dropped it");
    Error::new(ErrorKind::Disposed, message)
}
