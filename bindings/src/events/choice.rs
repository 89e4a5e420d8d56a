//! Which listeners an `Add` repeats, and which a `Remove` means.

use std::rc::Rc;

use super::listener::ScriptListener;
use crate::scope::{Callback, Method};

/// How a listener of the same owner compares with a callback.
#[derive(Clone, Copy)]
struct Likeness {
    is_same_function: bool,
    is_same_method: bool,
    is_same_adder: bool,
}

impl Likeness {
    fn of(listener: &ScriptListener, callback: &Callback) -> Self {
        let method = listener.subscription.method();
        let both = method.as_ref().zip(callback.method.as_ref());
        Self {
            // One that is no method has been found by the address of the given function.
            is_same_function: method.is_none()
                || listener.function().as_ref() == Some(&callback.function),
            is_same_method: both.is_some_and(|(one, other)| one.is_named_like(other)),
            is_same_adder: both.is_some_and(|(one, other)| one.adder == other.adder),
        }
    }

    /// Whether the same code has added it as `self.f`, under other layers.
    fn is_earlier_version(self, callback: &Callback) -> bool {
        callback.is_topmost && self.is_same_method && self.is_same_adder
    }
}

/// Whether one of `listeners` already stands for the callback. That one then lasts for as long as a
/// second would have.
pub(super) fn absorb(listeners: &[Rc<ScriptListener>], callback: &Callback) -> bool {
    let Some(same) = listeners.iter().find(|listener| {
        let likeness = Likeness::of(listener, callback);
        likeness.is_same_function || likeness.is_earlier_version(callback)
    }) else {
        return false;
    };
    if let (Some(known), Some(new)) = (same.subscription.method(), &callback.method)
        && known.is_adders_own()
        && new.adder != known.adder
    {
        if known.is_reflected {
            same.subscription.set_script(None);
        }
        same.subscription.set_method(Method { adder: new.adder, ..known });
    }
    true
}

/// Keeps those of `listeners` that a `Remove` of the callback means. Several layers may each listen
/// with a helper of one name, so a layer's own listener comes first, and then the very function.
pub(super) fn keep_meant(listeners: &mut Vec<Rc<ScriptListener>>, callback: &Callback) {
    let is_layers = callback.method.as_ref().is_some_and(|method| method.adder.is_some());
    let has_own = listeners.iter().any(|listener| {
        let likeness = Likeness::of(listener, callback);
        likeness.is_same_function && likeness.is_same_adder
    });
    let rank = |listener: &Rc<ScriptListener>| match Likeness::of(listener, callback) {
        likeness if is_layers && !has_own && likeness.is_earlier_version(callback) => Some(0),
        Likeness { is_same_function: true, .. } => Some(1),
        Likeness { is_same_method: true, .. } => Some(2),
        _ => None,
    };
    let best = listeners.iter().filter_map(rank).min();
    listeners.retain(|listener| best.is_some() && rank(listener) == best);
}
