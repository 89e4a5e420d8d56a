//! Refuses any choice of Lua but exactly one. This stands here and not in the library, which is
//! never compiled once `mlua-sys` has failed with a list of backends that Overlua does not have.

#[cfg(not(any(feature = "lua54", feature = "lua55", feature = "luajit")))]
compile_error!("overlua needs a Lua: enable one of its features `lua54`, `lua55` and `luajit`");

#[cfg(any(
    all(feature = "lua54", feature = "lua55"),
    all(feature = "lua54", feature = "luajit"),
    all(feature = "lua55", feature = "luajit"),
))]
compile_error!(
    "overlua takes only one of the features `lua54`, `lua55` and `luajit`; `lua54` is the \
     default, so another needs `default-features = false` or `--no-default-features`"
);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
