//! Rust closures as a layer.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use overlua_reflect::__private::{
    Data, ErrorExt, Frame, Handler, Params, Reader, Spread, Values, WorldInternals, read_arguments,
};
use overlua_reflect::{
    Class, ClassInfo, Error, ErrorKind, FunctionInfo, Handle, Passing, Reflect, Result, This,
    Tuple, World,
};

use crate::layers::{Layer, Layers, Target};
use crate::source::LayerSource;
use crate::stack::{Attachment, LayerKind};

/// A patch for the class `T` whose functions are Rust closures.
///
/// A closure gets its arguments as one tuple of owned values: `String` for `&str`, and `V` for
/// `&V` or `&mut V`. What it leaves in the place of a `&mut V` is written back. Names and types
/// are checked when the layer is installed.
///
/// ```
/// # mod overlua { pub use {overlua_override::*, overlua_reflect::*}; }
/// use overlua::{Class, Result, RustLayer, functions};
///
/// #[derive(Class)]
/// struct Shop;
///
/// #[functions]
/// impl Shop {
///     #[overridable]
///     fn price(&self, count: i32) -> i32 { count * 10 }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Shop>()?;
/// # let mut world = overlua::World::new(registry);
/// let shop = world.spawn(Shop)?;
/// RustLayer::<Shop>::new("one free")
///     .method("price", |mut this, (count,): &mut (i32,), next| -> Result<i32> {
///         next.call(this.world(), &mut (*count - 1,))
///     })
///     .install(&mut world)?;
/// assert_eq!(world.get_mut(shop)?.price(3)?, 20);
/// # Ok::<(), overlua::Error>(())
/// ```
#[must_use]
pub struct RustLayer<T> {
    name: String,
    priority: i32,
    definitions: Vec<Definition>,
    class: PhantomData<fn(T)>,
}

type Run =
    dyn Fn(&mut World, Target, &dyn LayerSource, &FunctionInfo, &mut dyn Frame) -> Result<()>;

struct Definition {
    name: String,
    receiver: bool,
    fits: fn(&FunctionInfo) -> bool,
    run: Rc<Run>,
}

/// The layers below a Rust closure, and at last the native body.
pub struct Next<'a, A, R> {
    target: Target,
    source: &'a dyn LayerSource,
    function: &'a FunctionInfo,
    signature: PhantomData<fn(A) -> R>,
}

impl<A: Tuple, R: Reflect> Next<'_, A, R> {
    /// Calls the next layer down. It may change the `&mut` parameters among `arguments`.
    pub fn call(&self, world: &mut World, arguments: &mut A) -> Result<R> {
        let mut frame = NextFrame { arguments, function: self.function, result: None };
        Layers::call_below(world, self.target, self.source, self.function.index(), &mut frame)?;
        frame.result.ok_or_else(|| Error::new(ErrorKind::Invalid, "the next layer gave no result"))
    }
}

struct NextFrame<'a, A, R> {
    arguments: &'a mut A,
    function: &'a FunctionInfo,
    result: Option<R>,
}

impl<A: Tuple, R> Values for NextFrame<'_, A, R> {
    fn count(&self) -> usize {
        A::WIDTH
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(self.arguments.spread(index))
    }
}

impl<A: Tuple, R: Reflect> Frame for NextFrame<'_, A, R> {
    fn reply(
        &mut self,
        world: &mut World,
        results: &dyn Values,
        changed: &dyn Values,
    ) -> Result<()> {
        let reader = Reader::new(world);
        let result = R::gather(results, &reader)?;
        if self.function.writes_back() {
            let mut updated = self.arguments.duplicate();
            for (index, param) in self.function.params().iter().enumerate() {
                if param.passing() == Passing::Mut {
                    updated.set(index, changed.get(index, world)?, &reader)?;
                }
            }
            *self.arguments = updated;
        }
        self.result = Some(result);
        Ok(())
    }
}

impl<T: Class> RustLayer<T> {
    /// An empty patch, with the name that errors and listings give it.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), priority: 0, definitions: Vec::new(), class: PhantomData }
    }

    /// Among patches, the higher priority runs first. The default is zero.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Overrides a function that is called on an object.
    pub fn method<A: Tuple, R: Reflect>(
        self,
        name: &str,
        body: impl Fn(This<'_, T>, &mut A, Next<'_, A, R>) -> Result<R> + 'static,
    ) -> Self {
        self.define(name, true, move |world, arguments, next: Next<'_, A, R>| match next.target {
            Target::Object(object) => {
                body(world.get_mut(world.downcast(object)?)?, arguments, next)
            }
            Target::Class(_) => next.call(world, arguments),
        })
    }

    /// Overrides a function that has no receiver, and that `T` itself declares.
    pub fn function<A: Tuple, R: Reflect>(
        self,
        name: &str,
        body: impl Fn(&mut World, &mut A, Next<'_, A, R>) -> Result<R> + 'static,
    ) -> Self {
        self.define(name, false, body)
    }

    fn define<A: Tuple, R: Reflect>(
        mut self,
        name: &str,
        receiver: bool,
        body: impl Fn(&mut World, &mut A, Next<'_, A, R>) -> Result<R> + 'static,
    ) -> Self {
        let run: Rc<Run> = Rc::new(move |world, target, source, function, frame| {
            let mut held = read_arguments::<A::Params>(frame, function, world)?;
            let mut arguments: A = <A::Params>::lend(&mut held);
            let next = Next { target, source, function, signature: PhantomData };
            let result = body(world, &mut arguments, next)?;
            frame.reply(world, &Spread(&result), &Spread(&arguments))
        });
        let fits = FunctionInfo::has_signature::<A::Params, R>;
        self.definitions.push(Definition { name: name.into(), receiver, fits, run });
        self
    }

    /// Patches the class `T` and its subclasses.
    pub fn install(self, world: &mut World) -> Result<Layer> {
        let class = world.registry().class_of::<T>()?.index();
        self.install_on(world, Target::Class(class))
    }

    /// Patches one object.
    pub fn install_on_object(self, world: &mut World, object: Handle<T>) -> Result<Layer> {
        self.install_on(world, Target::Object(object.erase()))
    }

    fn install_on(self, world: &mut World, target: Target) -> Result<Layer> {
        let class = world.registry().class_of::<T>()?;
        for index in 0..self.definitions.len() {
            self.check(index, class, target).map_err(|error| error.in_layer(&self.name))?;
        }
        let source = Rc::new(Closures { name: self.name, definitions: self.definitions });
        let attachment = Attachment::new(source, LayerKind::Patch, self.priority);
        Layers::of(world).attach(world, target, attachment, None)
    }

    fn check(&self, index: usize, class: &ClassInfo, target: Target) -> Result<()> {
        let definition = &self.definitions[index];
        let function = class.function(&definition.name)?;
        let reason = if !function.is_overridable() {
            "is not overridable; mark it `#[overridable]`".into()
        } else if self.definitions[..index].iter().any(|other| other.name == definition.name) {
            "is defined twice in this layer".into()
        } else if function.has_receiver() != definition.receiver {
            let fix = if definition.receiver { "function" } else { "method" };
            format!("must be overridden with `RustLayer::{fix}`")
        } else if !definition.receiver && target != Target::Class(function.declaring_index()) {
            format!("has no receiver, so only a patch on {} overrides it", function.declared_by())
        } else if !(definition.fits)(function) {
            let params: String = function.params().iter().map(|p| p.type_name() + ", ").collect();
            let (params, results) = (params.trim_end(), function.result_type_names().join(", "));
            format!("takes ({params}) and returns ({results}), which the closure does not")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Invalid, format!("{function} {reason}")))
    }
}

struct Closures {
    name: String,
    definitions: Vec<Definition>,
}

impl LayerSource for Closures {
    fn name(&self) -> &str {
        &self.name
    }

    fn handler(self: Rc<Self>, function: &FunctionInfo) -> Option<Rc<dyn Handler>> {
        let run = self.definitions.iter().find(|d| d.name == function.name())?.run.clone();
        Some(Rc::new(ClosureHandler { source: self, run, function: function.clone() }))
    }
}

struct ClosureHandler {
    source: Rc<Closures>,
    run: Rc<Run>,
    function: FunctionInfo,
}

impl Handler for ClosureHandler {
    fn call(&self, world: &mut World, object: Option<Handle>, frame: &mut dyn Frame) -> Result<()> {
        let target = object.map_or(Target::Class(self.function.declaring_index()), Target::Object);
        let depth = world.depth().clone();
        let run = |_counted| (self.run)(world, target, &*self.source, &self.function, frame);
        depth.enter().and_then(run).map_err(|error| error.in_layer(&self.source.name))
    }
}

impl<T> fmt::Debug for RustLayer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RustLayer").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<A, R> fmt::Debug for Next<'_, A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Next({} below {})", self.function, self.source.name())
    }
}
