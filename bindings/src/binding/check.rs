//! Matching a module's members to a class.

use std::rc::Rc;

use overlua_override::__private::{Group, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, RESERVED_NAMES, Table, nearest};
use overlua_reflect::{ClassInfo, Error, ErrorKind, FunctionInfo, Result, World};

use super::inherited::Field;
use super::table::install_members;
use super::{Binder, HOOKS, Module};
use crate::vm::Part;

/// What a member of a module is to a class.
pub(crate) enum Verdict {
    /// It overrides a method.
    Override,
    /// It overrides a static function that the class with this index declares.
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
pub(crate) enum Site {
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
    /// The modules that override the target class's static functions.
    statics: Vec<Rc<Module>>,
    has_effect: bool,
}

/// Checks a module and its parents against a class or an object, and readies them to be
/// attached there.
pub(crate) fn check_against(
    binder: &Binder,
    world: &World,
    target: Target,
    module: &Rc<Module>,
    kind: LayerKind,
) -> Result<()> {
    module.check_loaded()?;
    for link in module.lineage() {
        if let Some(declaration) = link.declaration() {
            declaration.resolve(binder, world, &link)?;
        }
    }
    let site = if matches!(target, Target::Class(_)) { Site::Class } else { Site::Object };
    check_against_table(binder, &*Layers::table_of(world, target)?, site, module, kind)
}

/// Like [`check_against`], for the class or the objects of a dispatch table.
pub(crate) fn check_against_table(
    binder: &Binder,
    table: &Table,
    site: Site,
    module: &Rc<Module>,
    kind: LayerKind,
) -> Result<()> {
    let class = &**table.class();
    let on_class = (site == Site::Class).then_some(table.class_id());
    check_declarations(binder, module, on_class)?;
    let classes: Vec<&ClassInfo> = match site {
        Site::Class if table.class_id() == class.index() => {
            binder.registry().classes().filter(|other| other.is_child_of(class)).collect()
        }
        Site::Class | Site::Object => vec![class],
    };
    let mut checked = Checked::default();
    for (depth, link) in module.lineage().enumerate() {
        let others = Group::of(table).stack();
        let replaces = |name: &str| {
            others
                .active()
                .iter()
                .filter_map(|p| Module::of(&p.source))
                .any(|m| m.has_function(name))
        };
        check(binder, &link, depth == 0, on_class, &classes, &replaces, &mut checked)
            .map_err(|e| e.in_layer(link.name()))?;
    }
    for link in module.lineage() {
        install_members(binder, &link)?;
        link.script().mark_as_layer();
        checked.warnings.extend(unheard_declared(table, module, &link)?);
        checked.has_effect |= link.declaration().is_some_and(|it| it.has_effect());
    }
    checked.statics.iter().for_each(|link| link.static_class.set(Some(class.index())));
    if kind == LayerKind::Patch && !checked.has_effect {
        let own = binder.content.module_of(table.class_id()).and_then(|it| it.declaration());
        let class = own.as_ref().and_then(|it| it.name.as_deref()).unwrap_or(class.name());
        let name = module.name();
        checked
            .warnings
            .push(format!("the patch `{name}` overrides nothing in {class} and has no hook"));
    }
    checked.warnings.into_iter().for_each(|warning| binder.vm().warn(warning));
    Ok(())
}

/// A warning for each `on_<property>_changed` in `link` that waits for a declared property, as none
/// of those notifies. `link` is `module` or one of its parents.
fn unheard_declared(table: &Table, module: &Rc<Module>, link: &Module) -> Result<Vec<String>> {
    let present = table.declarations();
    let own = Vec::from_iter(module.lineage().filter_map(|it| it.declaration()));
    if present.is_none() && own.is_empty() {
        return Ok(Vec::new());
    }
    let is_declared = |name: &str| {
        own.iter().any(|it| it.has_property(name))
            || present.iter().flat_map(|all| &all.properties).any(|(it, _)| *it.name == *name)
    };
    let warning = |Field { name, value, .. }: Field| {
        name.strip_prefix("on_")?.strip_suffix("_changed").filter(|name| is_declared(name))?;
        let line = value.as_function()?.info().line_defined?;
        Some(format!(
            "`{name}` in `{}` hears of no change, as no declared property notifies ({}:{line})",
            link.name(),
            link.script().path()
        ))
    };
    Ok(link.fields()?.into_iter().filter_map(warning).collect())
}

/// Refuses a class's module anywhere but on that class, and `defaults` on a single object.
fn check_declarations(binder: &Binder, module: &Rc<Module>, on_class: Option<usize>) -> Result<()> {
    let Some(declaration) = module.declaration() else { return Ok(()) };
    let is_its_class = on_class
        .and_then(|class| binder.content.module_of(class))
        .is_some_and(|own| own.id() == module.id());
    let (key, cause) = match &declaration.name {
        Some(name) if !is_its_class => (
            "name",
            format!(
                "is the class {name}, so it is no layer of anything else; list it under `classes`, or call `load_class`"
            ),
        ),
        None if on_class.is_none() && declaration.has_defaults() => (
            "defaults",
            "has `defaults`, which apply only on a class; set the values in `Initialize`".into(),
        ),
        _ => return Ok(()),
    };
    let error = Error::new(ErrorKind::Invalid, format!("`{}` {cause}", module.name()));
    Err(declaration.locate(module, &[key], error))
}

/// Why `body` would get the arguments of a plain function in the wrong parameters, if it would. Such
/// an override need not fail, and its caller could not tell if it did.
fn misplaced_parameters(
    binder: &Binder,
    function: &FunctionInfo,
    body: &mlua::Function,
) -> Result<Option<String>> {
    let Some(plain) = function.plain() else { return Ok(None) };
    let name_at = |position: usize| binder.vm().parameter_name(body, position as u8);
    let names: Vec<_> = function.params().iter().map(|param| param.name()).collect();
    let signature = format!("`function M.{}({})`", function.name(), names.join(", "));
    if !plain.shows_self && name_at(1)?.is_some_and(|first| first == "self") {
        return Ok(Some(format!("gets no `self`; define it with a dot, as {signature}")));
    }
    Ok(name_at(names.len() + 1)?.map(|_| format!("has too many parameters; write {signature}")))
}

fn check(
    binder: &Binder,
    module: &Rc<Module>,
    is_top: bool,
    on_class: Option<usize>,
    classes: &[&ClassInfo],
    replaces: &dyn Fn(&str) -> bool,
    checked: &mut Checked,
) -> Result<()> {
    for Field { name, value, is_inherited, .. } in module.fields()? {
        let subject = || {
            let own = value.as_function().filter(|_| !is_inherited);
            let line = own.and_then(|function| function.info().line_defined);
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            (
                format!("`{name}` in `{}`", module.name()),
                format!("{}{line}", module.script().path()),
            )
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
                if let Some((function, body)) =
                    classes[0].find_function(&name).zip(value.as_function())
                    && let Some(reason) = misplaced_parameters(binder, function, body)?
                {
                    return Err(refuse(&reason));
                }
                checked.statics.push(module.clone());
                checked.has_effect = true;
            }
            Verdict::StaticOverride(_) if is_top && !is_inherited => {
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
            // A base class may be a library's, whose names the module's author cannot change.
            Verdict::Refused(_) if is_inherited && !value.is_function() => {}
            Verdict::Refused(reason) if is_inherited => checked.warnings.push(format!(
                "`{name}`, which `{}` inherits, is left out: it {reason}",
                module.name()
            )),
            Verdict::Refused(reason) => return Err(refuse(&reason)),
        }
    }
    Ok(())
}
