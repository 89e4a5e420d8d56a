use overlua::prelude::*;

#[derive(Class)]
struct Root;

#[derive(Class)]
enum NotAStruct {}

#[derive(Class)]
struct Generic<T>(T);

#[derive(Class)]
#[repr(C, packed)]
struct Packed(u8);

#[derive(Class)]
#[class(modul = "a")]
struct UnknownOption;

#[derive(Class)]
struct TwoBases {
    #[base]
    first: Root,
    #[base]
    second: Root,
}

#[derive(Class)]
struct Unnamed(#[property] i32);

#[derive(Class)]
struct UnknownFlag {
    #[property(read_only)]
    value: i32,
}

fn main() {}
