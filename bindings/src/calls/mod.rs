//! The functions that Lua calls: Overlua's own, and the host's reflected ones.

mod builtin;
mod options;
mod read_only;
mod reflected;
mod write_back;

pub(crate) use builtin::{Call, builtin, define, no_receiver};
pub(crate) use options::named_fields;
pub(crate) use read_only::{lazy_table, read_only, read_only_with};
pub(crate) use reflected::{call_direct, call_general, call_native, call_with_frame};
pub(crate) use write_back::{changes_in_place, check_in_place, write_in_place};
