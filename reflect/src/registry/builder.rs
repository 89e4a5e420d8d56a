//! Classes described without macros.

use std::marker::PhantomData;
use std::sync::Arc;

use super::class::{Class, Inherits, NoBase};
use super::function::{Declared, DynamicBody, FunctionInfo};
use super::property::PropertyInfo;
use super::spec::{Build, ClassSpec};
use crate::dispatch::call_with;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::hosted::{Reflection, Storage, hosted_property};
use crate::types::{Reflect, Tuple};
use crate::world::{Handle, Lifetime, This, World};

/// Makes a type a [`Class`] without macros.
///
/// Such a class has no base, and at most 64 overridable functions, which Rust calls by name with
/// [`World::call`]. Derived classes can use it as their base.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{ClassBuilder, Describe};
///
/// struct Door { open: bool }
///
/// impl Describe for Door {
///     const CLASS_NAME: &'static str = "Door";
///
///     fn members(class: &mut ClassBuilder<Self>) {
///         class.property("open", |door| &door.open, |door| &mut door.open).readonly();
///         class.method("knock", &["times"], |_, (times,): (u32,)| Ok(times > 2)).overridable();
///     }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Door>()?;
/// # let mut world = overlua::World::new(registry);
/// let door = world.spawn(Door { open: false })?;
/// assert!(world.call::<bool>(door, "knock", (3,))?);
/// # Ok::<(), overlua::Error>(())
/// ```
pub trait Describe: Sized + 'static {
    /// The name that scripts and tools know the class by.
    const CLASS_NAME: &'static str;

    /// Declares the members.
    fn members(class: &mut ClassBuilder<Self>);
}

// SAFETY: the builder adds only members that are written for `T`, and no typed slots.
#[diagnostic::do_not_recommend]
unsafe impl<T: Describe> Class for T {
    const NAME: &'static str = T::CLASS_NAME;
    type Base = NoBase;
    const DEPTH: usize = 0;
    const FIRST_SLOT: usize = 0;
    const SLOTS: usize = 64;

    fn describe() -> ClassSpec {
        let spec = ClassSpec::new::<T>();
        let mut builder = ClassBuilder { spec, last: Last::Class, class: PhantomData };
        T::members(&mut builder);
        builder.spec
    }
}

// SAFETY: a class is itself.
#[diagnostic::do_not_recommend]
unsafe impl<T: Describe> Inherits<T> for T {}

/// Declares the members of a [`Describe`] class.
///
/// [`doc`](Self::doc), [`readonly`](Self::readonly) and [`overridable`](Self::overridable) apply
/// to the member declared just before them.
pub struct ClassBuilder<T> {
    spec: ClassSpec,
    last: Last,
    class: PhantomData<fn(T) -> T>,
}

#[derive(Clone, Copy)]
enum Last {
    Class,
    Property(usize),
    Function(usize),
}

impl<T: Class> ClassBuilder<T> {
    /// The description of `T` with further members, and a slot for each overridable function.
    pub(super) fn extended(members: impl FnOnce(&mut Self)) -> ClassSpec {
        let mut builder = Self { spec: T::describe(), last: Last::Class, class: PhantomData };
        let own = builder.spec.functions.len();
        members(&mut builder);
        let added = builder.spec.functions[own..].iter().filter(|f| f.is_overridable());
        builder.spec.slots.end += added.count();
        builder.spec
    }

    /// Binds a module to the class, like `#[class(module = "…")]`.
    pub fn module(&mut self, module: &'static str) -> &mut Self {
        self.spec.module = Some(module);
        self
    }

    /// Keeps scripts from spawning, destroying and reparenting its objects.
    pub fn host_only(&mut self) -> &mut Self {
        self.spec.host_only = true;
        self
    }

    /// Sets the lifetime that its objects get, like `#[class(lifetime = …)]`.
    pub fn lifetime(&mut self, lifetime: Lifetime) -> &mut Self {
        self.spec.lifetime = Some(lifetime);
        self
    }

    pub(crate) fn rename(&mut self, name: &'static str) -> &mut Self {
        self.spec.name = name;
        self
    }

    pub(crate) fn build_with(&mut self, build: Build) {
        self.spec.build = Some(build);
    }

    /// Declares that it has the functions of an interface, like `#[class(implements(…))]`.
    pub fn implements<I: super::Interface>(&mut self) -> &mut Self {
        self.spec.implements::<I>();
        self
    }

    /// Lets the class be spawned by name and from scripts.
    pub fn spawnable(&mut self) -> &mut Self
    where
        T: Default,
    {
        self.spec.default::<T>();
        self
    }

    /// Declares a property. Both accessors should lead to the same field.
    pub fn property<V: Reflect>(
        &mut self,
        name: &'static str,
        get: fn(&T) -> &V,
        get_mut: fn(&mut T) -> &mut V,
    ) -> &mut Self {
        self.last = Last::Property(self.spec.properties.len());
        self.spec.properties.push(PropertyInfo::with_accessors(name, get, get_mut));
        self
    }

    /// Declares a property whose values are in `storage`, with a type of the host's own reflection.
    /// Scripts read nil where an object lacks the value, and assign nil to take it away. See
    /// [`hosted`](crate::hosted).
    pub fn hosted<R: Reflection>(
        &mut self,
        name: &'static str,
        of: R::Type,
        storage: impl Storage<Reflection = R, Class = T>,
    ) -> &mut Self {
        self.last = Last::Property(self.spec.properties.len());
        self.spec.properties.push(PropertyInfo::in_storage(name, hosted_property(of, storage)));
        self
    }

    /// Declares a function that is called on an object, with the names of its parameters.
    pub fn method<A: Tuple, R: Reflect>(
        &mut self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(This<'_, T>, A) -> Result<R> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(name, params, true, move |world, object, args| {
            let missing = || Error::new(ErrorKind::Invalid, format!("{name} needs an object"));
            let object = world.downcast::<T>(object.ok_or_else(missing)?)?;
            body(world.get_mut(object)?, args)
        })
    }

    /// Declares a function that has no receiver, with the names of its parameters.
    pub fn function<A: Tuple, R: Reflect>(
        &mut self,
        name: &'static str,
        params: &[&'static str],
        body: impl Fn(&mut World, A) -> Result<R> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(name, params, false, move |world, _, args| body(world, args))
    }

    fn add<A: Tuple, R: Reflect>(
        &mut self,
        name: &'static str,
        params: &[&'static str],
        receiver: bool,
        body: impl Fn(&mut World, Option<Handle>, A) -> Result<R> + Send + Sync + 'static,
    ) -> &mut Self {
        let body: DynamicBody = Arc::new(move |world, object, function, frame| {
            call_with::<A::Params, R>(world, function, frame, |world, args| {
                body(world, object, args)
            })
        });
        let declared =
            Declared { name, doc: "", params, defaults: &[], receiver, overridable: false };
        self.last = Last::Function(self.spec.functions.len());
        self.spec.functions.push(FunctionInfo::dynamic_body::<A::Params, R>(declared, body));
        self
    }

    /// Documents the last member, or the class if there is none yet.
    pub fn doc(&mut self, doc: &'static str) -> &mut Self {
        match self.last {
            Last::Class => self.spec.doc = doc,
            Last::Property(index) => self.spec.properties[index].set_doc(doc),
            Last::Function(index) => self.spec.functions[index].set_doc(doc),
        }
        self
    }

    /// Leaves the last property out of saves, or the class's objects if there is no member yet.
    ///
    /// # Panics
    /// The last member is a function.
    #[track_caller]
    pub fn transient(&mut self) -> &mut Self {
        match self.last {
            Last::Class => self.spec.transient = true,
            Last::Property(index) => _ = self.spec.properties[index].set_transient(),
            Last::Function(_) => panic!("`transient` must follow `property`, or come first"),
        }
        self
    }

    /// Adds a name that the last property has had in earlier saves, or the class if there is no
    /// member yet.
    ///
    /// # Panics
    /// The last member is a function.
    #[track_caller]
    pub fn alias(&mut self, old: &'static str) -> &mut Self {
        match self.last {
            Last::Class => self.spec.aliases.push(old),
            Last::Property(index) => _ = self.spec.properties[index].add_alias(old),
            Last::Function(_) => panic!("`alias` must follow `property`, or come first"),
        }
        self
    }

    /// Makes the last property read-only.
    ///
    /// # Panics
    /// The last member is not a property.
    #[track_caller]
    pub fn readonly(&mut self) -> &mut Self {
        let Last::Property(index) = self.last else { panic!("`readonly` must follow `property`") };
        self.spec.properties[index].set_readonly();
        self
    }

    /// Keeps the handles in the last property from holding managed objects.
    ///
    /// # Panics
    /// The last member is not a property.
    #[track_caller]
    pub fn weak(&mut self) -> &mut Self {
        let Last::Property(index) = self.last else { panic!("`weak` must follow `property`") };
        self.spec.properties[index].set_weak();
        self
    }

    /// Like `#[property(notify)]` on the last property, with the name of the function that hears
    /// of its changes.
    ///
    /// # Panics
    /// The last member is not a property.
    #[track_caller]
    pub fn notify(&mut self, function: &'static str) -> &mut Self {
        let Last::Property(index) = self.last else { panic!("`notify` must follow `property`") };
        self.spec.properties[index].set_notify(function);
        self
    }

    /// Makes the last function overridable.
    ///
    /// # Panics
    /// The last member is not a function.
    #[track_caller]
    pub fn overridable(&mut self) -> &mut Self {
        let Last::Function(index) = self.last else {
            panic!("`overridable` must follow `method` or `function`")
        };
        self.spec.functions[index].set_overridable();
        self
    }
}

impl<T: Class> std::fmt::Debug for ClassBuilder<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ClassBuilder<{}>", T::NAME)
    }
}
