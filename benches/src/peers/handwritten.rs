//! The game on `mlua`'s safe API, as a careful user would write it.

use std::cell::OnceCell;
use std::rc::Rc;

use mlua::{
    AnyUserData, Function, Lua, MetaMethod, ObjectLike, Table, UserDataFields, UserDataMethods,
    UserDataRef, UserDataRegistry, Value,
};

use super::views::{Bag, OnHit, Parts, Position};
use crate::Outcome;
use crate::measure::Who;

pub struct Actor {
    pub health: i32,
    pub armor: i32,
    pub name: String,
    steps: i32,
    /// Made on first use, so that the rows without them do not pay for them.
    parts: OnceCell<Rc<Parts>>,
}

impl Default for Actor {
    fn default() -> Self {
        Self { health: 100, armor: 2, name: "a goblin".into(), steps: 0, parts: OnceCell::new() }
    }
}

impl Actor {
    pub fn parts(&self) -> Rc<Parts> {
        self.parts.get_or_init(Rc::default).clone()
    }

    fn set_pos(&self, pos: &Table) -> mlua::Result<()> {
        let (parts, x, y) = (self.parts(), pos.get("x")?, pos.get("y")?);
        parts.x.set(x);
        parts.y.set(y);
        Ok(())
    }

    fn set_bag(&self, bag: Vec<i32>) -> mlua::Result<()> {
        self.parts().bag.replace(bag);
        Ok(())
    }
}

fn add_view_accessors(class: &mut UserDataRegistry<Actor>) {
    class.add_method("get_pos", |_, this, ()| Ok(Position(this.parts())));
    class.add_method("get_bag", |_, this, ()| Ok(Bag(this.parts())));
    class.add_method("get_on_hit", |_, this, ()| Ok(OnHit(this.parts())));
    class.add_method("set_pos", |_, this, pos| this.set_pos(&pos));
    class.add_method("set_bag", |_, this, bag| this.set_bag(bag));
}

fn add_functions(class: &mut UserDataRegistry<Actor>) {
    class.add_method("echo", |_, _, value: i32| Ok(value));
    class.add_method_mut("take_damage", |_, this, amount: i32| {
        this.health = this.health.wrapping_sub(amount);
        Ok(amount)
    });
    class.add_method_mut("tick", |_, this, steps: i32| {
        this.steps = this.steps.wrapping_add(steps);
        Ok(steps)
    });
    class.add_method_mut("heal", |_, this, amount: i32| {
        this.health = this.health.wrapping_add(amount);
        Ok(amount)
    });
}

/// Registers each property both as a pair of methods and as a field.
macro_rules! properties {
    ($($name:ident: $ty:ty = |$lua:pat_param, $this:ident| $get:expr;)*) => {
        fn add_accessors(class: &mut UserDataRegistry<Actor>) {$(
            class.add_method(concat!("get_", stringify!($name)), |$lua, $this, ()| $get);
            class.add_method_mut(concat!("set_", stringify!($name)), |_, this, value: $ty| {
                this.$name = value;
                Ok(())
            });
        )*}

        fn add_fields(class: &mut UserDataRegistry<Actor>) {$(
            class.add_field_method_get(stringify!($name), |$lua, $this| $get);
            class.add_field_method_set(stringify!($name), |_, this, value: $ty| {
                this.$name = value;
                Ok(())
            });
        )*}
    };
}

properties! {
    health: i32 = |_, this| Ok(this.health);
    armor: i32 = |_, this| Ok(this.armor);
    name: String = |lua, this| lua.create_string(&this.name);
}

/// How the host keeps an object. On LuaJIT `mlua` has room for only 8,000 of its own handles.
#[cfg(feature = "luajit")]
pub type Kept = mlua::RegistryKey;
#[cfg(not(feature = "luajit"))]
pub type Kept = Value;

/// One Lua state with the actor class written in one style.
pub struct Peer {
    pub lua: Lua,
    style: Who,
    module: Table,
    /// Turns a userdata into an object and initializes it.
    construct: Function,
}

impl Peer {
    /// The size of an actor's own fields.
    pub const OWN_BYTES: usize = size_of::<Actor>();

    pub fn new(style: Who) -> Outcome<Self> {
        let lua = Lua::new();
        let (members, index, assign): (Table, Function, Function) =
            lua.load(include_str!("../../lua/fields.lua")).call(())?;
        lua.register_userdata_type::<Actor>(|class| {
            add_functions(class);
            add_view_accessors(class);
            if style == Who::Userdata {
                add_fields(class);
                class.add_field_method_set("pos", |_, this, pos| this.set_pos(&pos));
                class.add_field_method_set("bag", |_, this, bag| this.set_bag(bag));
                class.add_meta_field(MetaMethod::Index, index);
                class.add_meta_field(MetaMethod::NewIndex, assign);
            } else {
                add_accessors(class);
            }
        })?;
        let to_table = |lua: &Lua, bag: UserDataRef<Bag>| {
            lua.create_sequence_from(bag.0.bag.borrow().iter().copied())
        };
        lua.globals().set("ToTable", lua.create_function(to_table)?)?;
        let native = lua.create_any_userdata(Actor::default())?;
        let name = if style == Who::Wrapper { "wrapper" } else { "userdata" };
        let module: Table = lua.load(include_str!("../../lua/peer.lua")).call((native, name))?;
        module.for_each(|name: Value, member: Value| members.raw_set(name, member))?;
        let construct = module.get(if style == Who::Wrapper { "wrap" } else { "Initialize" })?;
        Ok(Self { lua, style, module, construct })
    }

    /// A function of the actors' module. The host keeps it, and looks nothing up for a call.
    pub fn function(&self, name: &str) -> Outcome<Function> {
        Ok(self.module.get(name)?)
    }

    /// So many new actors, as the host keeps them.
    pub fn crowd(&self, count: u64) -> Outcome<Vec<Kept>> {
        (0..count).map(|_| Ok(self.lua.unpack(self.spawn()?)?)).collect()
    }

    /// A new actor as scripts see it.
    pub fn spawn(&self) -> Outcome<Value> {
        Ok(self.spawn_parts()?.0)
    }

    /// A new actor as scripts see it, and as the host does.
    pub fn spawn_parts(&self) -> Outcome<(Value, AnyUserData)> {
        let native = self.lua.create_any_userdata(Actor::default())?;
        let object = match self.style {
            Who::Wrapper => self.construct.call(&native)?,
            Who::Userdata => self.construct.call::<()>(&native).map(|()| native.to_value())?,
            _ => native.to_value(),
        };
        Ok((object, native))
    }
}
