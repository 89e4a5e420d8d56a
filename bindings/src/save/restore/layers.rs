//! Putting each object's layers back, and later running their hooks.

use std::rc::Rc;

use overlua_override::__private::{Attachment, Group, LayerSource, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{Table, WorldInternals, WorldSaving};
use overlua_reflect::{Handle, Result, World};

use super::modules::Modules;
use super::objects::{Objects, Saved};
use crate::binding::content::declare_table;
use crate::binding::{Module, check_against};
use crate::save::format::{Item, Map, word};
use crate::save::layout::{Layout, class_patches};
use crate::save::{Loss, Runtime, names};
use crate::scope::Scope;
use crate::vm::Part;

const ON_LOAD: &str = "OnLoad";

type Scripts<'a> = Option<(Runtime<'a>, &'a Modules<'a>)>;

/// What the objects of one class with one saved layout get.
struct Plan {
    table: Rc<Table>,
    /// From the lowest layer up.
    hooks: Vec<Hook>,
    /// The layers that mods have made of other scopes' modules.
    borrowed: Vec<(Rc<Scope>, Rc<Module>, Attachment)>,
}

enum Hook {
    OnLoad(Rc<Module>),
    /// The source was not on the object when that was saved.
    Enter(Rc<dyn LayerSource>),
}

/// The objects whose layers have a hook to run.
pub(super) struct Arrivals(Vec<(Handle, Rc<Plan>)>);

impl Arrivals {
    /// Gives each object its layers. No hook runs.
    pub(super) fn place(
        objects: &mut Objects<'_>,
        world: &mut World,
        scripts: Scripts<'_>,
    ) -> Result<Self> {
        let mut arrivals = Vec::new();
        let Some(layers) = world.hooks::<Layers>() else { return Ok(Self(arrivals)) };
        let mut plans = Map::<(usize, Option<u32>), Rc<Plan>>::default();
        for position in 0..objects.saved.len() {
            let saved = objects.saved[position];
            let layout = objects.document.get(saved.record, word::LAYERS);
            let index = if let Item::Shared(index) = layout { Some(index) } else { None };
            let key = (world.class_of(saved.handle)?.index(), index);
            let plan = match plans.get(&key).filter(|_| !saved.is_from_file) {
                Some(plan) => plan.clone(),
                None => {
                    let plan = Rc::new(plan(objects, world, &layers, scripts, &saved)?);
                    plans.extend((!saved.is_from_file).then(|| (key, plan.clone())));
                    plan
                }
            };
            layers.restore_own(world.object(saved.handle)?, plan.table.clone());
            world.declare_built(saved.handle, !saved.is_from_file)?;
            for (scope, module, attachment) in &plan.borrowed {
                scope.note_layer(
                    world,
                    module.script(),
                    &layers.layer_of(saved.handle, attachment),
                );
            }
            for hook in &plan.hooks {
                if let Hook::Enter(source) = hook {
                    layers.mark_waiting(saved.handle, &**source);
                }
            }
            if !plan.hooks.is_empty() {
                arrivals.push((saved.handle, plan));
            }
        }
        Ok(Self(arrivals))
    }

    /// Runs `OnLoad` of the layers that were saved, and `Initialize` of the others.
    pub(super) fn run(self, world: &mut World, runtime: Option<Runtime<'_>>) -> Result<()> {
        let Some(layers) = world.hooks::<Layers>() else { return Ok(()) };
        for (object, plan) in self.0 {
            for hook in &plan.hooks {
                match (hook, runtime) {
                    (Hook::Enter(source), _) => layers.enter_waiting(world, object, source)?,
                    (Hook::OnLoad(module), Some(runtime)) if is_on(world, object, module) => {
                        let scopes = runtime.binder.scopes();
                        module.run_hook(world, object, ON_LOAD).or_else(|error| {
                            scopes.blame().callback_failed(
                                scopes,
                                world,
                                error,
                                module.script().into(),
                            )
                        })?;
                    }
                    (Hook::OnLoad(_), _) => {}
                }
            }
        }
        runtime.map_or(Ok(()), |runtime| runtime.binder.vm().check(world))
    }
}

/// An earlier hook may have destroyed the object, or taken the module off it.
fn is_on(world: &World, object: Handle, module: &Rc<Module>) -> bool {
    let is_it =
        |source: &Rc<dyn LayerSource>| std::ptr::addr_eq(Rc::as_ptr(source), Rc::as_ptr(module));
    world.find(object).is_some_and(|it| Group::of(&it.table()).stack().attached().iter().any(is_it))
}

/// The nearest of an object's saved classes that is loaded. One that is gone for good is reported.
fn class_of(
    objects: &mut Objects<'_>,
    world: &World,
    scripts: Scripts<'_>,
    object: Handle,
    layout: &Layout,
) -> Result<usize> {
    let native = world.class_of(object)?.index();
    let Some((_, modules)) = scripts else { return Ok(native) };
    for name in &layout.classes {
        let found = objects.resolver(world).script_class(name);
        if let Some(class) = found.filter(|class| world.catalog().native(*class).index() == native)
        {
            return Ok(class);
        }
        if !names::mod_of(name).is_some_and(|owner| modules.is_absent(owner)) {
            let reason = "is gone or has another Rust class, so its objects are of the nearest class that remains";
            objects.note(Loss::new(name, reason).within(name));
        }
    }
    Ok(native)
}

fn plan(
    objects: &mut Objects<'_>,
    world: &mut World,
    layers: &Layers,
    scripts: Scripts<'_>,
    saved: &Saved,
) -> Result<Plan> {
    let layout = Layout::read(objects.document, objects.document.get(saved.record, word::LAYERS))?;
    let class = class_of(objects, world, scripts, saved.handle, &layout)?;
    let present = layers.attachments(world, Target::Object(saved.handle))?;
    layers.restore_own(world.object(saved.handle)?, world.class_table(class));
    let patches = class_patches(world, layers, class);
    let mut own: Vec<Attachment> = Vec::new();
    let mut borrowed = Vec::new();
    for (layer, (runtime, modules)) in layout.own.iter().zip(scripts.into_iter().cycle()) {
        let module = modules.loaded(&layer.module).filter(|module| !module.is_live_text());
        if modules.awaited_by(&layer.module).is_some()
            || layer.by.as_deref().is_some_and(|name| modules.is_absent(name))
        {
            continue;
        }
        let Some(module) = module else { continue };
        let kind = if layer.is_patch { LayerKind::Patch } else { LayerKind::ObjectModule };
        let clashes = |it: &Attachment| {
            it.kind == kind && (!layer.is_patch || it.source.name() == module.name())
        };
        if own.iter().any(clashes) {
            return Err(objects.document.bad_field(word::OWN));
        }
        check_against(runtime.binder, world, Target::Object(saved.handle), module, kind)?;
        let mut attachment = Attachment::new(module.clone(), kind, layer.priority);
        attachment.suspended |= layer.is_suspended;
        if layer.is_patch {
            let peers = patches.iter().filter(|it| it.priority == layer.priority);
            let below =
                peers.filter(|it| layer.above.contains(it.source.name())).map(|it| it.sequence);
            let earlier = own.iter().filter(|it| it.kind == kind && it.priority == layer.priority);
            attachment.sequence = earlier.map(|it| it.sequence).chain(below).max().unwrap_or(0);
        }
        if let Some(name) = &layer.by {
            borrowed.push((
                runtime.binder.scopes().find_mod(name)?,
                module.clone(),
                attachment.clone(),
            ));
        }
        own.push(attachment);
    }
    if saved.is_from_file {
        // The set-up may have given it layers that no save holds.
        own.extend(present.into_iter().filter(|it| {
            it.kind == LayerKind::Patch && Module::of(&it.source).is_none_or(|it| it.is_live_text())
        }));
    }
    let whole = layers.table_for(world, class, &own, &[]);
    let is_excluded = |source: &&Rc<dyn LayerSource>| {
        Module::of(source).is_some() && layout.excluded.contains(source.name())
    };
    let excluded: Vec<_> =
        Group::of(&whole).stack().attached().iter().filter(is_excluded).cloned().collect();
    let table = layers.table_for(world, class, &own, &excluded);
    if let Some((runtime, _)) = scripts {
        declare_table(runtime.binder, world, &table, None)?;
    }
    let hook = |source: &Rc<dyn LayerSource>| match Module::of(source) {
        Some(module) if layout.entered.contains(module.name()) => {
            module.has_function(ON_LOAD).then_some(Hook::OnLoad(module))
        }
        None if saved.is_from_file => None,
        _ => source.has_enter_hook().then(|| Hook::Enter(source.clone())),
    };
    let hooks = Group::of(&table).stack().attached().iter().rev().filter_map(hook).collect();
    Ok(Plan { table, hooks, borrowed })
}
