//! Matching a module's members to a class, and attaching it.

use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Args, Attachment, Group, Layers, Target};
use overlua_override::{Layer, LayerKind};
use overlua_reflect::__private::{ErrorExt, RESERVED_NAMES, Table, WorldInternals, nearest};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::{HOOKS, Module, Scope};
use crate::runtime::{Origin, Runtime};

/// What a member of a module is to a class.
pub(crate) enum Verdict {
    /// It overrides a method.
    Override,
    /// It overrides a function without a receiver that the class with this index declares.
    StaticOverride(usize),
    Hook,
    /// A function or a value of the module's own.
    Own,
    /// The module's own, but named nearly like this.
    Misspelt(&'static str),
    /// The module's own, but named to hear of changes to this property, which does not notify.
    Unheard(&'static str),
    /// It cannot be bound, for this reason.
    Refused(String),
}

/// Judges one member for a class and those of its subclasses that the module will apply to.
pub(crate) fn judge(name: &str, is_function: bool, classes: &[&ClassInfo]) -> Verdict {
    let mut verdict = None;
    for class in classes {
        let refuse =
            |what: &str| Verdict::Refused(format!("is named like {}.{name}, {what}", class.name()));
        match class.find_function(name) {
            Some(function) if !function.is_overridable() => {
                return refuse(
                    "which is not overridable; rename it, or mark the Rust function `#[overridable]`",
                );
            }
            Some(_) if !is_function => return refuse("so it must be a function"),
            Some(function) if function.has_receiver() => {
                verdict = verdict.or(Some(Verdict::Override))
            }
            Some(function) => {
                verdict = verdict.or(Some(Verdict::StaticOverride(function.declaring_index())))
            }
            None if class.property(name).is_ok() => {
                return refuse("which is a property; rename it, or set it in `Initialize`");
            }
            None if class.member_names().any(|member| member == name) => {
                return refuse("a constant; rename it");
            }
            None => {}
        }
    }
    verdict.unwrap_or_else(|| match name {
        _ if HOOKS.contains(&name) && is_function => Verdict::Hook,
        _ if HOOKS.contains(&name) => {
            Verdict::Refused("is a hook, so it must be a function".into())
        }
        "State" => Verdict::Own,
        _ if RESERVED_NAMES.contains(&name) => {
            Verdict::Refused("has a name that the binder uses; rename it".into())
        }
        _ if !is_function => Verdict::Own,
        _ if let Some(property) = watched_property(name, classes) => Verdict::Unheard(property),
        _ => {
            let members = classes.iter().flat_map(|class| class.member_names());
            nearest(name, members.chain(HOOKS.iter().copied()))
                .map_or(Verdict::Own, Verdict::Misspelt)
        }
    })
}

/// Whether a module is attached to a table's class, or to its objects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    Class,
    Object,
}

/// The property in a name of the form `on_<property>_changed`.
fn watched_property(name: &str, classes: &[&ClassInfo]) -> Option<&'static str> {
    let property = name.strip_prefix("on_")?.strip_suffix("_changed")?;
    classes.iter().find_map(|class| Some(class.property(property).ok()?.name()))
}

/// What checking a module against its target has found.
#[derive(Default)]
struct Checked {
    warnings: Vec<String>,
    /// The modules that override the target class's functions without a receiver.
    statics: Vec<Rc<Module>>,
    has_effect: bool,
}

impl Runtime {
    /// Checks a module and its parents against a class or an object, and readies them to be
    /// attached there.
    pub(crate) fn prepare(
        &self,
        world: &World,
        target: Target,
        module: &Rc<Module>,
        kind: LayerKind,
    ) -> Result<()> {
        module.check_loaded()?;
        let site = if matches!(target, Target::Class(_)) { Site::Class } else { Site::Object };
        self.prepare_table(&*Layers::table_of(world, target)?, site, module, kind)
    }

    pub(super) fn prepare_table(
        &self,
        table: &Table,
        site: Site,
        module: &Rc<Module>,
        kind: LayerKind,
    ) -> Result<()> {
        let class = &**table.class();
        let on_class = (site == Site::Class).then_some(class.index());
        let classes: Vec<&ClassInfo> = match site {
            Site::Class => {
                self.registry.classes().filter(|other| other.is_child_of(class)).collect()
            }
            Site::Object => vec![class],
        };
        let mut checked = Checked::default();
        for (depth, link) in module.lineage().enumerate() {
            let others = Group::of(table).stack();
            let replaces = |name: &str| {
                others
                    .active()
                    .iter()
                    .filter_map(|p| Module::of(&p.unit))
                    .any(|m| m.functions.borrow().contains_key(name))
            };
            check(&link, depth == 0, on_class, &classes, &replaces, &mut checked)
                .map_err(|e| e.in_layer(&link.name))?;
        }
        for link in module.lineage() {
            link.equip(self)?;
            link.bound.set(true);
        }
        checked.statics.iter().for_each(|link| link.static_class.set(Some(class.index())));
        if kind == LayerKind::Patch && !checked.has_effect {
            let name = &module.name;
            checked.warnings.push(format!(
                "the patch `{name}` overrides nothing in {} and has no hook",
                class.name()
            ));
        }
        checked.warnings.into_iter().for_each(|warning| self.warn(warning));
        Ok(())
    }

    /// Binds a module to an object that is being spawned. The spawn runs its hooks.
    #[inline]
    pub(crate) fn bind_at_spawn(
        &self,
        world: &World,
        layers: &Layers,
        object: Handle,
        module: &Rc<Module>,
    ) -> Result<()> {
        self.check(world)?;
        module.check_loaded()?;
        let class = world.class_of(object)?.index();
        let known =
            module.fits.borrow().iter().find(|fit| fit.0 == class).map(|fit| fit.1.upgrade());
        let table = match known {
            Some(Some(table)) => table,
            _ => {
                if known.is_none() {
                    self.prepare(world, Target::Object(object), module, LayerKind::ObjectModule)?;
                }
                let table = layers.table_with_module(world, class, module.clone());
                let mut fits = module.fits.borrow_mut();
                fits.retain(|fit| fit.0 != class);
                fits.push((class, Rc::downgrade(&table)));
                table
            }
        };
        layers.move_to(world.object(object)?, table);
        Ok(())
    }

    /// Loads a module and hands it to `attach`. If that fails, so does the load.
    pub(crate) fn load_for<R>(
        &self,
        world: &mut World,
        scope: &Rc<Scope>,
        name: &str,
        attach: impl FnOnce(&mut World, &Rc<Module>) -> Result<R>,
    ) -> Result<R> {
        let first = self.next_number();
        let module = self.require(world, scope, name)?;
        attach(world, &module).inspect_err(|_| self.forget_refused(world, &module, first))
    }

    /// Attaches a module. If that fails, so do the listeners, timers and tasks that it started.
    pub(crate) fn attach(
        &self,
        world: &mut World,
        target: Target,
        module: &Rc<Module>,
        kind: LayerKind,
        priority: i32,
        args: Args<'_>,
    ) -> Result<Layer> {
        self.check(world)?;
        self.prepare(world, target, module, kind)?;
        let first = self.next_number();
        let attachment = Attachment::new(module.clone(), kind, priority);
        Layers::of(world).attach(world, target, attachment, args).inspect_err(|_| {
            let ids: Vec<u64> = module.lineage().map(|link| link.id).collect();
            self.end_subscriptions_since(
                first,
                |waiting| matches!(waiting.origin, Origin::Initialize(id, _) if ids.contains(&id)),
            );
        })
    }
}

fn check(
    module: &Rc<Module>,
    is_top: bool,
    on_class: Option<usize>,
    classes: &[&ClassInfo],
    replaces: &dyn Fn(&str) -> bool,
    checked: &mut Checked,
) -> Result<()> {
    for (name, value) in module.fields()? {
        let subject = || {
            let line = if let Value::Function(f) = &value { f.info().line_defined } else { None };
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            (format!("`{name}` in `{}`", module.name), format!("{}{line}", module.path))
        };
        let refuse = |reason: &str| {
            let (subject, place) = subject();
            Error::new(ErrorKind::Invalid, format!("{subject} {reason}")).located(place)
        };
        match judge(&name, value.is_function(), classes) {
            Verdict::Override | Verdict::Hook => checked.has_effect = true,
            Verdict::StaticOverride(class) if on_class == Some(class) => {
                if module.static_class.get().is_some_and(|other| other != class) {
                    return Err(refuse(
                        "has no receiver, so its module attaches to one class only",
                    ));
                }
                checked.statics.push(module.clone());
                checked.has_effect = true;
            }
            Verdict::StaticOverride(_) if is_top => {
                let declaring = classes.iter().find_map(|class| class.find_function(&name));
                let declaring = declaring.map_or("its class", |function| function.declared_by());
                return Err(refuse(&format!(
                    "has no receiver, so only a layer on {declaring} itself can override it"
                )));
            }
            Verdict::StaticOverride(_) => {}
            Verdict::Own => checked.has_effect |= !value.is_function() || replaces(&name),
            Verdict::Misspelt(near) => {
                let (subject, place) = subject();
                checked
                    .warnings
                    .push(format!("{subject} overrides nothing; did you mean `{near}`? ({place})"));
            }
            Verdict::Unheard(property) => {
                let (subject, place) = subject();
                checked.warnings.push(format!(
                    "{subject} hears of no change, since `{property}` is not \
                     `#[property(notify)]` ({place})"
                ));
            }
            Verdict::Refused(reason) => return Err(refuse(&reason)),
        }
    }
    Ok(())
}
