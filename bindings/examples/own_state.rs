//! A host that already has an `mlua` state, with its own globals, userdata and modules, and adds
//! Overlua to it.

use overlua::mlua::{self, Function, Lua, UserData, UserDataMethods};
use overlua::prelude::*;

struct Calendar {
    holiday: bool,
}

impl UserData for Calendar {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("is_holiday", |_, calendar, ()| Ok(calendar.holiday));
    }
}

/// The state as the host had it before Overlua.
fn existing_state() -> mlua::Result<Lua> {
    let lua = Lua::new();
    lua.globals().set("calendar", Calendar { holiday: true })?;
    lua.register_module("rates", lua.create_table_from([("holiday", 3)])?)?;
    lua.load("function toll_for_two(gate) return 2 * gate:toll() end").exec()?;
    Ok(lua)
}

#[derive(Class)]
struct Gate {
    #[property]
    fee: i32,
}

#[functions]
impl Gate {
    #[overridable]
    fn toll(&self) -> i32 {
        self.fee
    }
}

const HOLIDAY_TOLL: &str = "
    local rates = require('rates')
    local M = Class()
    function M:toll()
      return M.Super.toll(self) * (calendar:is_holiday() and rates.holiday or 1)
    end
    return M";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lua = existing_state()?;

    let mut registry = Registry::new();
    registry.register::<Gate>()?;
    let mut world = World::new(registry);
    let scripts = Scripts::builder().lua(lua.clone()).attach(&mut world)?;
    let gate = world.spawn(Gate { fee: 5 })?;

    // An override sees the host's globals and modules.
    scripts.patch_with::<Gate>(&mut world, Patch::source("holiday", HOLIDAY_TOLL))?;
    assert_eq!(world.get_mut(gate)?.toll()?, 15);

    // The host's own calls into Lua can use objects while the world is lent.
    let toll_for_two: Function = lua.globals().get("toll_for_two")?;
    let value = scripts.to_lua(&world, gate)?;
    let toll: i32 = scripts.with_lua(&mut world, |_| toll_for_two.call(&value))?;
    assert_eq!(toll, 30);
    assert!(toll_for_two.call::<i32>(&value).is_err());

    // The host's own callbacks reach the world.
    let waive = lua.create_function(|lua, gate: mlua::Value| {
        Scripts::with_world(lua, |scripts, world| {
            let gate: Handle<Gate> = scripts.from_lua(world, &gate)?;
            world.get_mut(gate)?.fee = 0;
            Ok(())
        })
    })?;
    lua.globals().set("waive", waive)?;
    scripts.set_global(&mut world, "gate", gate)?;
    scripts.exec(&mut world, "waive(gate)")?;
    assert_eq!(world.get_mut(gate)?.toll()?, 0);

    // The state outlives the world.
    drop((scripts, world));
    assert!(lua.load("return calendar:is_holiday()").eval::<bool>()?);
    assert!(toll_for_two.call::<i32>(&value).is_err());
    println!("the toll for two was {toll}");
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
