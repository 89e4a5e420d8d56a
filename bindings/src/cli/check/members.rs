//! A module's members, judged as the binder would judge them, and then by their parameters.

use std::collections::BTreeSet;

use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{ClassInfo, Registry, World};

use super::finding::{Code, Finding};
use super::links::Use;
use super::outline::{Definition, Function, Member};
use super::project::File;
use crate::binding::{Verdict, judge};

pub(super) fn check(file: &File, uses: &BTreeSet<Use>, world: &World) -> Vec<Finding> {
    let (mut findings, outline) = (Vec::new(), &file.outline);
    if let Some(call) = outline.class_call.as_ref().filter(|_| !outline.returns) {
        let message = "the file must end by returning the table from `Class()`".into();
        findings.push(file.finding(Code::BAD_MODULE, call, message));
    }
    let likely = if uses.is_empty() { likely_uses(file, world.registry()) } else { Vec::new() };
    for member in &outline.members {
        let judge = |used: &Use| check_member(file, member, *used, world);
        findings.extend(uses.iter().find_map(judge));
        // Without a known class, only what is wrong for each likely one is reported.
        let guessed: Option<Vec<Finding>> = likely.iter().map(judge).collect();
        findings.extend(guessed.into_iter().flatten().next());
    }
    findings
}

/// The classes that have most of the module's functions, by their names or nearly so.
fn likely_uses(file: &File, registry: &Registry) -> Vec<Use> {
    let score = |class: &ClassInfo| -> usize {
        let points = |Member { name, .. }: &Member| match judge(&name.text, true, &[class]) {
            _ if class.find_function(&name.text).is_some() => 2,
            Verdict::Misspelt(_) => 1,
            _ => 0,
        };
        let is_data = |member: &&Member| matches!(member.value, Definition::Data);
        file.outline.members.iter().filter(|member| !is_data(member)).map(points).sum()
    };
    let best = registry.classes().map(score).max();
    let classes = registry.classes().filter(|class| Some(score(class)) == best);
    classes.map(|class| Use { class: class.index(), on_object: true, as_parent: true }).collect()
}

fn check_member(file: &File, member: &Member, used: Use, world: &World) -> Option<Finding> {
    let (registry, catalog) = (world.registry(), world.catalog());
    let (name, class) = (&member.name.text, catalog.native(used.class));
    let classes: Vec<&ClassInfo> = match used.on_object || catalog.is_scripts(used.class) {
        true => vec![class],
        false => registry.classes().filter(|other| other.is_child_of(class)).collect(),
    };
    let finding = |code, message| Some(file.finding(code, &member.name.span, message));
    let native = classes.iter().find_map(|class| class.find_function(name));
    let (subject, has_receiver, params) =
        match judge(name, !matches!(member.value, Definition::Data), &classes) {
            Verdict::Refused(reason) => {
                return finding(Code::NOT_OVERRIDABLE, format!("`{name}` {reason}"));
            }
            Verdict::Misspelt(near) if matches!(member.value, Definition::Function(_)) => {
                let message = format!("`{name}` overrides nothing; did you mean `{near}`?");
                return finding(Code::MISSPELT, message);
            }
            Verdict::Unheard(property) => {
                let message = format!(
                    "`{name}` hears of no change, since `{property}` is not `#[property(notify)]`"
                );
                return finding(Code::MISSPELT, message);
            }
            Verdict::StaticOverride(owner)
                if !used.as_parent && (used.on_object || owner != used.class) =>
            {
                let owner = registry.class_at(owner).name();
                let message = format!(
                    "`{name}` has no receiver, so only a layer on {owner} itself can override it"
                );
                return finding(Code::NOT_OVERRIDABLE, message);
            }
            Verdict::Override | Verdict::StaticOverride(_) => {
                (native?.to_string(), native?.has_receiver(), native?.params().len())
            }
            Verdict::Hook => (name.clone(), true, usize::from(name == "Initialize")),
            Verdict::Own | Verdict::Misspelt(_) => return None,
        };
    let Definition::Function(Function { has_colon, params: written, uses_self, .. }) =
        &member.value
    else {
        return None;
    };
    // With a dot, the receiver is the first parameter under any name. It counts as forgotten if
    // the body wants a `self`, or if the first parameter has the name of Rust's first.
    let first = written.first().map(|param| param.text.as_str());
    let expected = native.map_or(Some("args"), |native| native.params().first().map(|p| p.name()));
    let lacks_receiver = first.is_some() && first == expected && first != Some("_");
    let mistake = match (has_receiver, *has_colon) {
        (true, false) if first != Some("self") && (*uses_self || lacks_receiver) => {
            Some(format!("{subject} is called on an object; define it with a colon"))
        }
        (true, true) if first == Some("self") => {
            Some(format!("the colon gives {subject} its `self` already; remove the parameter"))
        }
        (false, true) => Some(format!("{subject} has no receiver; define it with a dot")),
        _ => None,
    };
    if let Some(message) = mistake {
        return finding(Code::RECEIVER, message);
    }
    let extra = written.get(params + usize::from(has_receiver && !has_colon))?;
    let noun = if params == 1 { "argument" } else { "arguments" };
    let message = format!("{subject} is given {params} {noun}, so `{}` is always nil", extra.text);
    Some(file.finding(Code::PARAMETERS, &extra.span, message))
}
