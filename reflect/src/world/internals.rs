//! What Overlua's own crates do with a world. As public methods, these would take the place of
//! those of a user's extension trait.

use std::num::NonZeroU32;
use std::rc::Rc;

use super::{
    Catalog, Change, DeclaredProperty, DeclaredValue, Handle, Hooks, Object, ObjectField, Prepare,
    Reach, Spawn, World,
};
use crate::dispatch::{Answer, Depth, Frame, Give, Table};
use crate::error::{Error, Result};
use crate::registry::{ClassInfo, FunctionInfo, PropertyInfo};
use crate::types::{Data, Reflected, Tracer, Values};

macro_rules! expose {
    ($(fn $name:ident $(<$generic:ident: $bound:path>)? (
        $this:ident: $receiver:ty $(, $argument:ident: $ty:ty)*
    ) $(-> $result:ty)?;)*) => {
        /// Each calls the private method of the same name, which has the documentation.
        pub trait WorldInternals {$(
            #[doc(hidden)]
            fn $name $(<$generic: $bound>)? ($this: $receiver $(, $argument: $ty)*) $(-> $result)?;
        )*}

        impl WorldInternals for World {$(
            #[inline(always)]
            fn $name $(<$generic: $bound>)? ($this: $receiver $(, $argument: $ty)*) $(-> $result)? {
                World::$name $(::<$generic>)? ($this $(, $argument)*)
            }
        )*}
    };
}

expose! {
    fn id(self: &Self) -> NonZeroU32;
    fn depth(self: &Self) -> &Depth;
    fn object(self: &Self, handle: Handle) -> Result<&Object>;
    fn live_objects(self: &Self) -> impl Iterator<Item = &Object>;
    fn class_table(self: &Self, class: usize) -> Rc<Table>;
    fn catalog(self: &Self) -> Catalog<'_>;
    fn add_script_class(self: &mut Self, name: &str, base: usize) -> usize;
    fn rebase_script_class(self: &mut Self, class: usize, base: usize);
    fn remove_script_class(self: &mut Self, class: usize);
    fn declared_values(self: &Self, handle: Handle) -> &[DeclaredValue];
    fn property_index(self: &Self, handle: Handle, name: &str) -> Result<usize>;
    fn rust_property(self: &Self, handle: Handle, index: usize) -> Option<&PropertyInfo>;
    fn follow_declarations(self: &mut Self, handle: Handle, lost: &mut dyn FnMut(&DeclaredProperty, Error));
    fn set_declared_values_aside(self: &mut Self, is_reloading: bool);
    fn default_values_made(self: &Self) -> u64;
    fn default_properties(self: &Self, class: usize) -> Option<Vec<Option<Box<dyn Reflected>>>>;
    fn serve_hotfixes(self: &Self);
    fn label(self: &Self, handle: Handle) -> String;
    fn find(self: &Self, handle: Handle) -> Option<&Object>;
    fn property(self: &Self, handle: Handle, index: usize) -> Result<&dyn Reflected>;
    fn property_mut(self: &mut Self, handle: Handle, index: usize) -> Result<&mut dyn Reflected>;
    fn compute(self: &Self, handle: Handle, index: usize) -> Result<Option<Box<dyn Reflected>>>;
    fn assign(self: &mut Self, handle: Handle, index: usize, values: &dyn Values) -> Result<()>;
    fn property_path(self: &Self, handle: Handle, index: usize) -> String;
    fn invoke(self: &mut Self, handle: Handle, index: usize, reach: Reach, frame: &mut dyn Frame) -> Result<()>;
    fn invoke_static(self: &mut Self, class: usize, index: usize, reach: Reach, frame: &mut dyn Frame) -> Result<()>;
    fn field(self: &Self, object: Handle, index: usize) -> Option<ObjectField>;
    fn scalar(self: &Self, handle: Handle, index: usize) -> Option<Data<'_>>;
    fn set_scalar(self: &mut Self, handle: Handle, index: usize, data: Data<'_>) -> bool;
    fn own_property(self: &Self, handle: Handle, index: usize) -> Option<&dyn Reflected>;
    fn has_hosted_struct(self: &Self, handle: Handle, index: usize) -> Option<bool>;
    fn hosted_scalar(self: &Self, handle: Handle, index: usize, key: Data<'_>) -> Option<&dyn Reflected>;
    fn hosted_scalar_mut(self: &mut Self, handle: Handle, index: usize, key: Data<'_>) -> Option<&mut dyn Reflected>;
    fn set_scalar_as(self: &mut Self, class: &ClassInfo, handle: Handle, index: usize, data: Data<'_>) -> bool;
    fn has_leaf(self: &Self, handle: Handle, named: &FunctionInfo) -> bool;
    fn invoke_direct(self: &mut Self, handle: Handle, named: &FunctionInfo, reach: Reach, arguments: &[Data<'_>], give: &dyn Give) -> Answer;
    fn attach_hooks(self: &mut Self, hooks: Rc<dyn Hooks>);
    fn detach_hooks<H: Hooks>(self: &mut Self);
    fn hooks<H: Hooks>(self: &Self) -> Option<Rc<H>>;
    fn before_change(self: &Self, handle: Handle, index: usize) -> Result<Option<Change>>;
    fn after_change(self: &mut Self, change: Option<Change>) -> Result<()>;
    fn spawn_default(self: &mut Self, class: usize, options: Spawn, prepare: Prepare<'_>) -> Result<Handle>;
    fn host_only_within(self: &Self, handle: Handle) -> Result<Option<Handle>>;
    fn trace(self: &Self, handle: Handle, tracer: &mut dyn Tracer);
    fn collect_if_due(self: &mut Self) -> Result<usize>;
}

/// The macros know a parameter for the world by its name alone, and this checks whose `World` it is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not Overlua's `World`",
    label = "a reflected function can be given only `overlua::World`",
    note = "to reach another crate's world, keep it in a resource: take `&mut overlua::World` \
            and call `resource_mut`",
    note = "if this is a value that scripts pass, give its type another name or an alias"
)]
pub trait OwnWorld {
    /// The world, as the parameter's type.
    fn of(world: &mut World) -> &mut Self;
}

#[diagnostic::do_not_recommend]
impl OwnWorld for World {
    #[inline(always)]
    fn of(world: &mut World) -> &mut Self {
        world
    }
}
