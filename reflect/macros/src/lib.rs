//! Overlua's derive and attribute macros. Each parses its input into a model, then emits code
//! that reaches the runtime through one hidden module.

mod attributes;
mod class;
mod functions;
mod interface;
mod reflect;
mod runtime;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes a struct a class.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[class(module = "a.b")]` | Binds a Lua module to the class. |
/// | `#[class(name = "Name")]` | The name for scripts, if not the struct's. |
/// | `#[class(host_only)]` | Scripts cannot spawn, destroy or reparent its objects. |
/// | `#[class(implements(A, B))]` | It has the functions of these interfaces. |
/// | `#[base]` on a field | The class derives from the field's class, and derefs to it. |
/// | `#[property]` on a field | Scripts and tools can read and write it. |
/// | `#[property(readonly)]` | They can only read it. |
/// | `#[property(notify)]` | `on_<property>_changed(self, old)` runs after they change it. |
#[proc_macro_derive(Class, attributes(class, base, property))]
pub fn derive_class(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    match class::ClassModel::parse(&input) {
        Ok(model) => class::emit(&model).into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Reflects the marked items of a class's `impl` block. A class has one such block or none.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[function]` | Scripts and tools can call it. |
/// | `#[overridable]` | They can call it, and layers can take its place for every caller. |
/// | `#[overrides(Base)]` | The native body of a function that `Base` declares overridable. |
/// | `#[constant]` on a `const` | Scripts can read it. |
/// | `#[default(value)]` on a parameter | Stands in when a script leaves the argument out. |
///
/// A function takes `&self`, `&mut self`, `this: This<Self>`, or no receiver; without one it may
/// take `&mut World` first. Calls to overridable methods, and to functions that take `This`, are on
/// a generated trait named after the class, such as `ActorFunctions`.
#[proc_macro_attribute]
pub fn functions(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let block = parse_macro_input!(input);
    match functions::Block::parse(arguments.into(), block) {
        Ok(model) => functions::emit(&model).into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Makes a trait an interface: a named set of functions that unrelated classes implement.
///
/// A class names it in `#[class(implements(…))]`, and has each function as `#[overridable]`, with
/// the same parameters and result. Registering the class checks that.
///
/// The trait's name becomes a kind of handle, such as `Handle<Flammable>`. Its calls take the world
/// first, and are on a generated trait named after it, such as `FlammableFunctions`.
#[proc_macro_attribute]
pub fn interface(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let item = parse_macro_input!(input);
    match interface::Interface::parse(arguments.into(), item) {
        Ok(model) => interface::emit(&model).into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Lets a struct or an enum be a property, a parameter or a result. It needs no `Clone`.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[reflect(name = "Name")]` | The name for scripts, if not the type's. |
/// | `#[reflect(operators(add, mul(f32), rmul(f32), neg, ord))]` | Gives scripts `Self + Self`, `Self * f32`, `f32 * Self`, `-Self`, and `<` and `<=`. `sub`, `div` and `rem` work like `add`. |
/// | `#[reflect(display)]` | `tostring` uses its `Display`. |
/// | `#[reflect(default)]` on a struct | Its `Default` supplies the fields that a table leaves out. |
/// | `#[reflect(transparent)]` | A struct with one field crosses as that field. |
/// | `#[reflect(default)]`, `#[reflect(default = value)]` on a field | A table may leave it out. |
/// | `#[reflect(skip)]` on a field | Scripts do not see it. Its type needs `Clone` and `Default`. |
#[proc_macro_derive(Reflect, attributes(reflect))]
pub fn derive_reflect(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    match reflect::TypeModel::parse(&input) {
        Ok(model) => reflect::emit(&model).into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Reflects the marked items in the `impl` block of a struct or enum that derives `Reflect`. A
/// type has one such block or none.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[function]` | Scripts can call it. `Native.Name(…)` calls the one named `new`. |
/// | `#[constant]` on a `const` | Scripts can read it. |
/// | `#[default(value)]` on a parameter | Stands in when a script leaves the argument out. |
///
/// A function takes `&self`, `&mut self`, `self`, or no receiver; without one it may take
/// `&mut World` first. `&mut self` changes the value in place, and `self` is a copy.
#[proc_macro_attribute]
pub fn methods(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let block = parse_macro_input!(input);
    match reflect::Methods::parse(arguments.into(), block) {
        Ok(model) => model.emit().into(),
        Err(error) => error.into_compile_error().into(),
    }
}
