//! The host's calls for the classes that scripts add.

use overlua_reflect::__private::{Data, ErrorExt, Reader, Reflected, WorldInternals};
use overlua_reflect::{ClassOf, Error, ErrorKind, Handle, Kind, Reflect, Result, Value, World};

use super::Scripts;
use crate::binding::content::{define, install, remove_classes};
use crate::scope::Transaction;

/// A class of Rust's or of a script's, as [`Scripts::classes`] has found it.
#[derive(Clone, Debug)]
pub struct ClassListing {
    class: ClassOf,
    base: Option<ClassOf>,
    module: Option<String>,
    owner: Option<String>,
    doc: String,
    defaults: Vec<(String, Value)>,
}

impl ClassListing {
    /// The class, to spawn it or to store it.
    pub fn class(&self) -> ClassOf {
        self.class
    }

    /// The class's name. For a mod's class it starts with the mod's, as in `vampires:Vampire`.
    pub fn name(&self) -> &'static str {
        self.class.name()
    }

    /// The class that this one extends, if any.
    pub fn base(&self) -> Option<ClassOf> {
        self.base
    }

    /// The module that defines the class, or `None` for a Rust class.
    pub fn module(&self) -> Option<&str> {
        self.module.as_deref()
    }

    /// The mod that defines the class, or `None` for the host.
    pub fn mod_name(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// The class's doc comment or its script's `doc`, or an empty string.
    pub fn doc(&self) -> &str {
        &self.doc
    }

    /// The values that an object spawned by name has before any `Initialize`: Rust's properties in
    /// their order, and then the declared ones by name. It leaves out events, computed and opaque
    /// properties, and those of a Rust class that has no `Default`.
    pub fn defaults(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.defaults.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value that [`defaults`](Self::defaults) lists for the property with this name.
    pub fn default_value(&self, property: &str) -> Option<&Value> {
        self.defaults().find(|(name, _)| *name == property).map(|(_, value)| value)
    }
}

fn class_value(world: &World, class: usize) -> Result<ClassOf> {
    ClassOf::read(Data::Class(class), &Reader::new(world))
}

impl Scripts {
    /// Makes a module that starts with `Class{ name = …, extends = … }` a class of this world. A
    /// script class that it extends, or names in a type, must be loaded first. Loading it again does
    /// nothing.
    ///
    /// ```
    /// use overlua::prelude::*;
    /// use overlua::{MemorySource, Value};
    /// # #[derive(overlua::Class, Default)]
    /// # struct Actor { #[property] health: i32 }
    /// # let mut registry = overlua::Registry::new();
    /// # registry.register::<Actor>()?;
    /// # let mut world = overlua::World::new(registry);
    ///
    /// let text = r#"
    ///     local M = Class{
    ///       name = "Vampire", extends = Native.Actor,
    ///       defaults = { health = 40 }, properties = { blood = "integer" },
    ///     }
    ///     function M:drink(amount) self.blood = self.blood + amount return self.blood end
    ///     return M
    /// "#;
    /// let files = MemorySource::new().with("vampire.lua", text);
    /// let scripts = Scripts::builder().source(files).attach(&mut world)?;
    /// scripts.load_class(&mut world, "vampire")?;
    ///
    /// let listed = scripts.classes(&world, "Actor")?;
    /// assert_eq!(listed[1].default_value("health"), Some(&Value::Int(40)));
    /// let vampire = world.spawn_by_name("Vampire", Spawn::new())?;
    /// assert_eq!(world.call::<i32>(vampire, "drink", (3,))?, 3);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    ///
    /// # Errors
    /// The module is missing, is broken, is a mod's, or does not fit. There is then no new class.
    pub fn load_class(&self, world: &mut World, module: &str) -> Result<ClassOf> {
        let (binder, scopes) = (self.binder(), self.binder().scopes());
        Transaction::begin(scopes).run(scopes, world, |world, transaction| {
            let module = self.parts.loader.require_in(transaction, world, scopes.host(), module)?;
            if let Some(owner) = module.script().owner() {
                let message = format!(
                    "`{}` belongs to the mod `{owner}`, which lists its classes under `classes`",
                    module.name()
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            let definition = define(binder, world, &[module])?.remove(0);
            let class = definition.class;
            if definition.replaces.is_none() {
                transaction.on_failure(move |world| remove_classes(binder, world, &[class]));
            }
            install(binder, world, &definition)?;
            self.vm().check(world).and_then(|()| class_value(world, class))
        })
    }

    /// Takes away a class that [`load_class`](Self::load_class) has added, with its patches and the
    /// classes that extend it. Their objects become the nearest class that remains.
    ///
    /// # Errors
    /// There is no such class of the host's, or a `Deinitialize` fails, which does not keep the class.
    pub fn unload_class(&self, world: &mut World, name: &str) -> Result<()> {
        self.vm().check(world)?;
        let class = world.catalog().find(name)?;
        if self.binder().content().module_of(class).is_none_or(|it| it.script().owner().is_some()) {
            let message = format!("{name} is not a class of the host's scripts");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        remove_classes(self.binder(), world, &[class])
    }

    /// The class of an object, which may be a script's. [`World::class_of`] gives its Rust class,
    /// and so does this for a dead object.
    pub fn class_of(&self, world: &World, object: Handle<impl Kind>) -> Result<ClassOf> {
        self.vm().check(world)?;
        class_value(world, world.catalog().of(object.erase())?)
    }

    /// Lists the class named `base` and all that derive from it, without spawning any: Rust's in the
    /// registry's order, and then the scripts' in the order of loading.
    pub fn classes(&self, world: &World, base: &str) -> Result<Vec<ClassListing>> {
        self.vm().check(world)?;
        let catalog = world.catalog();
        let list = |class| {
            let module = self.binder().content().module_of(class);
            let declaration = module.as_ref().and_then(|module| module.declaration());
            Ok(ClassListing {
                class: class_value(world, class)?,
                base: catalog.base(class).map(|base| class_value(world, base)).transpose()?,
                owner: module.as_ref().and_then(|module| module.script().owner()).map(Into::into),
                module: module.map(|module| module.name().into()),
                doc: declaration
                    .map_or_else(|| catalog.native(class).doc().into(), |it| it.notes.doc.clone()),
                defaults: defaults_of(world, class),
            })
        };
        catalog.under(catalog.find(base)?).into_iter().map(list).collect()
    }
}

fn defaults_of(world: &World, class: usize) -> Vec<(String, Value)> {
    let native = world.catalog().native(class);
    let declarations = world.class_table(class).declarations().unwrap_or_default();
    let own = world.default_properties(native.index()).unwrap_or_default();
    let rust = native.properties().zip(&own).enumerate().filter_map(|(index, (property, own))| {
        let given = declarations.defaults.iter().find(|(other, _)| *other == index);
        Some((property.name(), given.map(|(_, value)| &**value).or(own.as_deref())?))
    });
    let mut declared =
        Vec::from_iter(declarations.properties.iter().map(|(it, value)| (&*it.name, &**value)));
    declared.sort_by_key(|(name, _)| *name);
    let copy = |(name, value): (&str, &dyn Reflected)| {
        Some((name.to_owned(), Value::read(value.as_data(), &Reader::unmetered(world)).ok()?))
    };
    rust.filter_map(copy).chain(declared.into_iter().filter_map(copy)).collect()
}
