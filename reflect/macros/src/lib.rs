//! Overlua's derive and attribute macros. Each parses its input into a model, then emits code
//! that reaches the runtime through one hidden module.

mod attributes;
mod class;
mod functions;
mod interface;
mod plain;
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
/// | `#[class(lifetime = managed)]` | What ends its objects: `owned` (the default), `counted` or `managed`. |
/// | `#[class(implements(A, B))]` | It has the functions of these interfaces. |
/// | `#[base]` on a field | The class derives from the field's class, and derefs to it. |
/// | `#[property]` on a field | Scripts and tools can read and write it. |
/// | `#[property(readonly)]` | They can only read it. |
/// | `#[property(weak)]` | The handles in it do not keep managed objects alive. |
/// | `#[property(notify)]` | `on_<property>_changed(self, old)` runs after they change it. |
/// | `#[property(serde)]` | It crosses as `Serde<T>` does, and the field keeps its type. |
/// | `#[save]`, `#[save(serde)]` on a field | Saves have it, though it is no property. |
/// | `transient` in `#[class]` or `#[property]` | Saves leave it out. |
/// | `alias = "old"` in `#[class]`, `#[property]` or `#[save]` | Its name in earlier saves. |
///
/// Scripts can spawn a class that implements `Default`.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Registry, World};
///
/// #[derive(Class, Default)]
/// struct Actor {
///     #[property]
///     health: i32,
///     path_cache: Vec<u32>, // scripts do not see it
/// }
///
/// #[derive(Class, Default)]
/// struct Goblin {
///     #[base]
///     actor: Actor,
///     #[property(readonly)]
///     clan: String,
/// }
///
/// let mut registry = Registry::new();
/// registry.register::<Goblin>()?;
/// let mut world = World::new(registry);
/// let goblin = world.spawn(Goblin::default())?;
/// world.set_property(goblin, "health", 30)?;
/// assert_eq!(world.get(goblin)?.health, 30);
/// assert!(world.set_property(goblin, "clan", "Redfang").is_err());
/// # Ok::<(), overlua::Error>(())
/// ```
#[proc_macro_derive(Class, attributes(class, base, property, save))]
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
/// | `#[getter]` on `fn speed(&self)` | Scripts and tools can read the property `speed`. |
/// | `#[setter]` on `fn set_speed(&mut self, v)` | They can write it too. It may take `This`. |
/// | `#[constant]` on a `const` | Scripts can read it. |
/// | `#[default(value)]` on a parameter | Stands in when a script leaves the argument out. |
///
/// A function takes `&self`, `&mut self`, `this: This<Self>`, or no receiver; without one it may
/// take `&mut World` first. Calls to overridable methods, and to functions that take `This`, are on
/// a generated trait named after the class, such as `ActorFunctions`.
///
/// A `#[function]` that is an `async fn`, or that returns `Latent<T>`, suspends the script's task
/// that calls it.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Result, This, functions};
///
/// #[derive(Class)]
/// struct Actor {
///     #[property]
///     health: i32,
/// }
///
/// #[functions]
/// impl Actor {
///     #[overridable]
///     fn armor(&self) -> i32 { 1 }
///
///     #[overridable]
///     fn take_damage(mut this: This<Self>, amount: i32) -> Result<i32> {
///         let dealt = amount - this.armor()?; // reaches an override, if there is one
///         this.health -= dealt;
///         Ok(dealt)
///     }
///
///     #[function]
///     fn heal(&mut self, #[default(10)] amount: i32) { self.health += amount }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
/// let hero = world.spawn(Actor { health: 20 })?;
/// assert_eq!(world.get_mut(hero)?.take_damage(5)?, 4);
/// world.call::<()>(hero, "heal", ())?;
/// assert_eq!(world.get(hero)?.health, 26);
/// # Ok::<(), overlua::Error>(())
/// ```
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
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Handle, functions, interface};
///
/// #[interface]
/// trait Flammable {
///     fn ignite(&mut self, heat: i32) -> i32;
/// }
///
/// #[derive(Class)]
/// #[class(implements(Flammable))]
/// struct Barrel;
///
/// #[functions]
/// impl Barrel {
///     #[overridable]
///     fn ignite(&mut self, heat: i32) -> i32 { heat * 3 }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Barrel>()?;
/// # let mut world = overlua::World::new(registry);
/// let barrel = world.spawn(Barrel)?;
/// let target: Handle<Flammable> = world.downcast(barrel)?;
/// assert_eq!(target.ignite(&mut world, 2)?, 6);
/// # Ok::<(), overlua::Error>(())
/// ```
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
/// | `#[reflect(transparent)]` | A struct with one field crosses as that field. It takes no other option. |
/// | `#[reflect(default)]`, `#[reflect(default = value)]` on a field | A table may leave it out. |
/// | `#[reflect(skip)]` on a field | Scripts do not see it. Its type needs `Clone` and `Default`. |
///
/// `#[overlua(…)]` does the same. A type that has it anywhere, even without options, leaves
/// `#[reflect]` to another derive, such as Bevy's.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Reflect};
///
/// #[derive(Reflect, Debug, PartialEq)]
/// enum Team { Red, Blue }
///
/// #[derive(Reflect)]
/// struct Item {
///     weight: u32,
///     #[reflect(default = 1)]
///     count: u32,
/// }
///
/// #[derive(Class)]
/// struct Hero {
///     #[property]
///     team: Team,
///     #[property]
///     bag: Vec<Item>, // in Lua: hero.bag:Add{ weight = 5 }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Hero>()?;
/// # let mut world = overlua::World::new(registry);
/// let hero = world.spawn(Hero { team: Team::Red, bag: Vec::new() })?;
/// world.set_property(hero, "team", "Blue")?;
/// assert_eq!(world.get(hero)?.team, Team::Blue);
/// # Ok::<(), overlua::Error>(())
/// ```
#[proc_macro_derive(Reflect, attributes(reflect, overlua))]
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
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Reflect, Registry, methods};
///
/// #[derive(Reflect)]
/// struct Point { x: i32, y: i32 }
///
/// #[methods]
/// impl Point {
///     #[constant]
///     const ORIGIN: Self = Self { x: 0, y: 0 };
///
///     #[function] // in Lua: Native.Point(3, -4):steps()
///     fn steps(&self) -> i32 { self.x.abs() + self.y.abs() }
/// }
///
/// let mut registry = Registry::new();
/// registry.register_type::<Point>()?;
/// assert!(registry.type_info("Point")?.functions().any(|function| function.name() == "steps"));
/// # Ok::<(), overlua::Error>(())
/// ```
#[proc_macro_attribute]
pub fn methods(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let block = parse_macro_input!(input);
    match reflect::Methods::parse(arguments.into(), block) {
        Ok(model) => model.emit().into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Lets scripts override a free function, or a method of a plain struct. Its signature and its
/// callers stay as they are.
///
/// A call goes to the world that its thread has entered with `World::enter`, or else to the process's
/// `Hotfixes`. While the function has no layer anywhere, a call costs one load and one branch.
///
/// | Option | Meaning |
/// |---|---|
/// | `group = "name"` | The name that patches use. The default is the Rust module's, or for a method the type's. |
/// | `hide(a, self)` | Parameters that scripts do not see. Each is a reference of any type, and `Super` passes it on. |
///
/// For methods, the attribute also goes on the `impl` block. The result is a reflected type, or a
/// `Result` of one with any error type. The function cannot be `async` or generic.
///
/// ```
/// # use overlua_reflect as overlua;
/// struct Db { unit_cents: i64 }
///
/// #[overlua::overridable(group = "shop", hide(db))]
/// fn price(db: &Db, quantity: i64, coupon: Option<&str>) -> std::io::Result<i64> {
///     Ok(db.unit_cents * quantity - if coupon == Some("TEN") { 10 } else { 0 })
/// }
///
/// #[overlua::overridable]
/// impl Db {
///     #[overridable(hide(self))]
///     fn is_cheap(&self) -> bool { self.unit_cents < 100 }
/// }
///
/// assert_eq!(price(&Db { unit_cents: 250 }, 2, None)?, 500);
/// # Ok::<(), std::io::Error>(())
/// ```
#[proc_macro_attribute]
pub fn overridable(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let item = parse_macro_input!(input);
    match plain::Marked::parse(arguments.into(), item) {
        Ok(marked) => plain::emit(marked).into(),
        Err(error) => error.into_compile_error().into(),
    }
}
