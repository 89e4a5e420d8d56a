//! The traits of the public types, which a change to a private field could take away.

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use overlua::*;

/// A class that has none of the traits below, which must not matter to a handle.
#[derive(Class)]
struct Local {
    _not_send: Rc<()>,
}

/// Compiles only if each type has the bounds.
macro_rules! have {
    ([$($bound:tt)*] $($type:ty),* $(,)?) => {{
        fn check<T: $($bound)*>() {}
        $(check::<$type>();)*
    }};
}

const _: fn() = || {
    have!([Send + Sync + Clone + Debug + 'static] Registry, Error, Value, Patch, Sandbox, Bytes,
        Override, ModReport, Profile, ProfileRow, ModInfo, ModFailure, LeakReport, Retention, ObjectCounts);
    have!([Send + Sync + Debug] ClassInfo, PropertyInfo, FunctionInfo, ParamInfo, ConstantInfo,
        TypeInfo, FieldInfo, VariantInfo, InterfaceInfo, OpaqueInfo, Completer<i32>);
    have!([Send + Sync + Copy + Eq + Hash + Debug] Handle, Handle<Local>, ClassOf<Local>, ErrorKind,
        Lifetime, LayerKind, Passing, Holder, Checkpoint, ListenerId, ObserverId);
    have!([Clone + Debug] Scripts, Layer, Event, Delegate, Shared<Local>, Root<Local>,
        Opaque<Local>, Userdata<Local>, AsyncThis<Local>, AsyncWorld, MemorySource, Printed<'static>);
    have!([Debug] World, This<'static, Local>, Base<'static, 'static, Local>, Batch<'static, Local>,
        RustLayer<Local>, Next<'static, (), ()>, OpaqueType<Local>, ClassBuilder<Local>,
        Latent<Local>, Console, Profiler);
    have!([Default + Debug] Registry, Spawn, ScriptsBuilder, Sandbox, Exports, MemorySource, Event);
    have!([Display] ErrorKind, Lifetime, Override, ModReport, LeakReport, Retention);
    have!([std::error::Error] Error);
    have!([Clone + UnwindSafe + RefUnwindSafe] FieldInfo, ParamInfo, VariantInfo);
    have!([Send + Sync + Clone + Debug + 'static] Hotfixes, Hotfix, ClassListing, ModSetting);
    have!([Send + Sync + Default + Debug] HotfixesBuilder);
    have!([Clone + Default + Debug] ModSet, ScriptsBuilder);
    have!([Display] Profile);
    #[cfg(feature = "save")]
    {
        have!([Send + Sync + Clone + Debug + 'static] Save);
        have!([Send + Sync + Clone + PartialEq + Debug] Loss, SavedMod, SavedValue);
        have!([Send + Sync + Copy + Eq + Hash + std::error::Error] SaveError);
        have!([Debug + Display] LoadReport, Loss);
        have!([Debug] SavedObject<'static>);
    }
    #[cfg(feature = "debug")]
    have!([Send + Sync + Clone + Debug + From<u16>] DebugOptions);
};

#[test]
fn a_registry_goes_to_another_thread_and_an_error_comes_back() {
    let mut registry = Registry::new();
    registry.register::<Local>().unwrap();
    let shared = &registry;
    let work = move || {
        let mut world = World::new(shared.clone());
        Scripts::builder().attach(&mut world)?.exec(&mut world, "return Native.Locale")
    };
    let error = std::thread::scope(|scope| scope.spawn(work).join().unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.message().contains("did you mean `Local`?"), "{error}");
}

#[test]
fn bytes_convert_to_and_from_a_vector() {
    assert_eq!(Vec::from(Bytes::from(b"\xff\0")), [255, 0]);
    assert_eq!(Bytes::from("ab").as_ref(), b"ab");
}

/// A new global could collide with a script's own. New names go in `require("overlua")`.
#[test]
fn attaching_adds_only_these_globals() -> Result<()> {
    let names = |lua: &mlua::Lua| -> BTreeSet<String> {
        lua.globals().pairs::<String, mlua::Value>().map(|entry| entry.unwrap().0).collect()
    };
    let mut world = World::new(Registry::new());
    let scripts = Scripts::builder().attach(&mut world)?;
    let mut stock = names(&mlua::Lua::new());
    stock.insert("debug".into());
    let added = &names(scripts.lua()) - &stock;
    assert_eq!(
        Vec::from_iter(added),
        ["Class", "Copy", "IsValid", "Native", "Spawn", "Task", "Timer", "ToTable"]
    );
    Ok(())
}

#[test]
fn a_hosts_function_wins_over_a_built_in_that_is_not_reserved() -> Result<()> {
    for name in ["GetObjects", "GetSubclasses", "HasSuper", "OnLoad"] {
        let mut registry = Registry::new();
        registry.register_with::<Local>(|class| _ = class.function(name, &[], |_, ()| Ok(42)))?;
        let mut world = World::new(registry);
        let scripts = Scripts::builder().attach(&mut world)?;
        let call = format!("return Native.Local.{name}()");
        assert_eq!(scripts.eval::<i32>(&mut world, &call)?, 42, "{name}");
    }
    Ok(())
}
