//! Lua scripts and mods for a Bevy game, by [Overlua](overlua).
//!
//! Scripts see the components, resources and messages that the game names, through Bevy's own
//! reflection. They run on entities, and instead of or around the systems that the game marks.
//!
//! ```no_run
//! use bevy_app::prelude::*;
//! use bevy_ecs::prelude::*;
//! use bevy_reflect::Reflect;
//! use overlua_bevy::prelude::*;
//!
//! #[derive(Component, Reflect)]
//! struct Health { hp: i32 }
//!
//! fn starve(mut all: Query<&mut Health>) {
//!     all.iter_mut().for_each(|mut health| health.hp -= 1);
//! }
//!
//! let mut app = App::new();
//! app.add_plugins(OverluaPlugin::new().scripts("scripts").mods("mods"))
//!     .script_component::<Health>()
//!     .add_systems(Update, starve.overridable("starve"));
//! app.world_mut().spawn((Health { hp: 10 }, Script::new("ai.elite")));
//! app.run();
//! ```
//!
//! `docs/bevy.md` in the repository is the guide, and has the Lua side.
//!
//! | Feature | Gives |
//! |---|---|
//! | `lua54` (default), `lua55`, `luajit` | The Lua to build. Choose exactly one. |
//! | `save` | `save_scripts` and `load_scripts`. |
//! | `watch` | `OverluaPlugin::watch`, which reloads files as they are saved. |

mod components;
mod despawned;
mod ecs;
mod entities;
mod frame;
mod messages;
mod overridable;
mod plugin;
mod query;
mod reflection;
mod runtime;
#[cfg(feature = "save")]
mod save;
mod setup;
mod systems;

pub use entities::{EntityObject, entity_of, object_of, with_ecs};
pub use frame::{Script, ScriptUpdate};
pub use overlua;
pub use overridable::{IntoOverridable, Overridable};
pub use plugin::{OverluaPlugin, ScriptApp};
pub use runtime::{ScriptError, with_scripts};
#[cfg(feature = "save")]
pub use save::{load_scripts, save_scripts};

/// The names that most games use.
pub mod prelude {
    pub use crate::{IntoOverridable, OverluaPlugin, Script, ScriptApp, ScriptError, ScriptUpdate};
}
