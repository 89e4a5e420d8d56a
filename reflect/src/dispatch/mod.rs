//! Dispatch: the tables that objects point at, and calls through them, typed or dynamic.

mod batch;
mod frame;
mod params;
mod table;
mod typed;

pub use batch::{Batch, BatchReceiver, Turns};
pub use frame::{Depth, Frame, Handler, Reply, ReturnFrame};
pub use params::{Mut, Params, Ref, Slice, Str, Val, call_with, read_arguments};
pub use table::Table;
pub use typed::{Answer, Body, Give, Receiver, Slot, StaticSlot, call_dynamic, dispatch_static};

pub(crate) use frame::no_reply;
pub(crate) use params::{Left, Param};
pub(crate) use table::{Entry, Erased};
pub(crate) use typed::{Callee, Relay, Signature, TypedFrame, relay};

/// Calls a macro once for each tuple length from zero to twelve.
macro_rules! for_each_arity {
    ($apply:ident) => {
        $apply!();
        $apply!(A 0);
        $apply!(A 0, B 1);
        $apply!(A 0, B 1, C 2);
        $apply!(A 0, B 1, C 2, D 3);
        $apply!(A 0, B 1, C 2, D 3, E 4);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10);
        $apply!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11);
    };
}
pub(crate) use for_each_arity;
