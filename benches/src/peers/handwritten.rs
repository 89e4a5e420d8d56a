//! The game on `mlua`'s safe API, as a careful user would write it.

use mlua::{
    AnyUserData, Function, Lua, MetaMethod, ObjectLike, Table, UserDataFields, UserDataMethods,
    UserDataRegistry, Value,
};

use crate::Outcome;
use crate::measure::Who;

pub struct Actor {
    pub health: i32,
    pub armor: i32,
    pub name: String,
}

impl Default for Actor {
    fn default() -> Self {
        Self { health: 100, armor: 2, name: "a goblin".into() }
    }
}

fn add_functions(class: &mut UserDataRegistry<Actor>) {
    class.add_method("echo", |_, _, value: i32| Ok(value));
    class.add_method_mut("take_damage", |_, this, amount: i32| {
        this.health = this.health.wrapping_sub(amount);
        Ok(amount)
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

/// One Lua state with the actor class written in one style.
pub struct Peer {
    pub lua: Lua,
    style: Who,
    module: Table,
    /// Turns a userdata into an object and initializes it.
    construct: Function,
}

impl Peer {
    pub fn new(style: Who) -> Outcome<Self> {
        let lua = Lua::new();
        let (members, index, assign): (Table, Function, Function) =
            lua.load(include_str!("../../lua/fields.lua")).call(())?;
        lua.register_userdata_type::<Actor>(|class| {
            add_functions(class);
            if style == Who::Userdata {
                add_fields(class);
                class.add_meta_field(MetaMethod::Index, index);
                class.add_meta_field(MetaMethod::NewIndex, assign);
            } else {
                add_accessors(class);
            }
        })?;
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
