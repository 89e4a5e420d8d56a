//! Refuses any choice of Lua for `overlua` but exactly one.
//!
//! The build script of `mlua-sys` refuses the same, with a list of backends that Overlua does not
//! have, and Cargo stops at the first failure. It starts the job with the most dependents first,
//! and this crate is the only one of Overlua's whose build script has more than that one.

#[cfg(all(
    feature = "_needs-lua",
    not(any(feature = "_lua54", feature = "_lua55", feature = "_luajit")),
))]
compile_error!("overlua needs a Lua: enable one of its features `lua54`, `lua55` and `luajit`");

#[cfg(any(
    all(feature = "_lua54", feature = "_lua55"),
    all(feature = "_lua54", feature = "_luajit"),
    all(feature = "_lua55", feature = "_luajit"),
))]
compile_error!(
    "overlua takes only one of the features `lua54`, `lua55` and `luajit`; `lua54` is the \
     default, so another needs `default-features = false` or `--no-default-features`"
);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
