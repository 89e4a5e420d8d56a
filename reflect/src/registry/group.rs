//! Groups of plain functions: classes without objects.

use std::any::TypeId;
use std::sync::Arc;

use super::{ClassInfo, ClassSpec, Contents, FunctionInfo, Registry, Subject, TypeInfo};
use crate::dispatch::Frame;
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::plain::PlainFunction;
use crate::types::{Data, Reader, Reflected, Values};
use crate::world::{Reach, World};

impl Registry {
    /// Registers the [`overridable`](crate::overridable) functions of a group as a class without
    /// objects, with every type that they mention. Registering a group again does nothing.
    ///
    /// # Errors
    /// The program has no such group, two of its functions have one name, or a name is taken. The
    /// registry is then unchanged.
    pub fn register_group(&mut self, name: &str) -> Result<&mut Self> {
        if self.0.name2classes.get(name).is_some_and(|class| class.is_group()) {
            return Ok(self);
        }
        let mut changed = self.clone();
        let functions = functions_of(name)?;
        let class = Arc::make_mut(&mut changed.0).add_group(&functions)?;
        let errors = functions.iter().filter_map(|function| Some(function.errors.described?()));
        changed.add_types(class.mentioned_types().cloned().chain(errors).collect())?;
        *self = changed;
        Ok(self)
    }
}

/// The functions of a group, by name. There is at least one.
fn functions_of(group: &str) -> Result<Vec<&'static PlainFunction>> {
    let mut functions: Vec<_> = PlainFunction::all().filter(|f| f.group() == group).collect();
    functions.sort_by_key(|function| (function.declared.name, function.module));
    if functions.is_empty() {
        let hint = did_you_mean(group, PlainFunction::all().map(PlainFunction::group));
        let message = format!("there is no group `{group}` of `#[overridable]` functions{hint}");
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    let twice = functions.array_windows().find(|[a, b]| a.declared.name == b.declared.name);
    if let Some([one, other]) = twice {
        let message = format!(
            "{group}.{} is declared twice, in `{}` and in `{}`; rename one, or give it another \
             group with `#[overridable(group = \"…\")]`",
            one.declared.name, one.module, other.module
        );
        return Err(Error::new(ErrorKind::Registration, message));
    }
    Ok(functions)
}

fn is_of(function: &PlainFunction, owner: TypeId) -> bool {
    function.owner.is_some_and(|id| id() == owner)
}

impl Contents {
    fn add_group(&mut self, functions: &[&'static PlainFunction]) -> Result<Arc<ClassInfo>> {
        let name = functions[0].group();
        let namesake = self.name2types.get(name);
        if !namesake.is_some_and(|(id, _)| functions.iter().any(|function| is_of(function, *id)))
            && let Some(other) = self.holder_of(name)
        {
            let message = format!(
                "the group name `{name}` is taken by `{other}`; \
                 choose another with `#[overridable(group = \"…\")]`"
            );
            return Err(Error::new(ErrorKind::Registration, message));
        }
        let spec = ClassSpec::group(functions);
        let class = Arc::new(ClassInfo::new(spec, None, self.name2classes.len())?);
        self.name2classes.insert(name, class.clone());
        for (id, info) in self.name2types.values_mut() {
            if functions.iter().any(|function| is_of(function, *id)) {
                join(Arc::make_mut(info), *id, &class);
            }
        }
        Ok(class)
    }

    /// Gives a new type the functions that groups have for it. Returns whether one of those groups has
    /// the type's name, which the two then share.
    pub(super) fn join_groups(&self, info: &mut TypeInfo, id: TypeId) -> bool {
        let groups = self.name2classes.values().filter(|class| class.is_group());
        let mut shares_name = false;
        for group in groups {
            shares_name |= join(info, id, group) && group.name() == info.name();
        }
        shares_name && !self.name2types.contains_key(info.name())
    }
}

/// Lets scripts call a group's functions on the type that they are written for. Returns whether there
/// are any. A member that the type has already keeps its name.
fn join(info: &mut TypeInfo, id: TypeId, group: &ClassInfo) -> bool {
    let mut found = false;
    for function in group.functions() {
        let Some(plain) = function.plain.filter(|plain| is_of(plain, id)) else { continue };
        found = true;
        if plain.body.is_some() {
            info.add_unless_taken(function.as_member_of_type(plain.shows_self), call_group);
        }
    }
    found
}

/// The body of a type's function that stands for one of a group.
fn call_group(
    world: &mut World,
    subject: &mut dyn Subject,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
) -> Result<()> {
    let plain = function.plain.expect("`join` adds only plain functions");
    let class = world.registry().class(plain.group())?;
    let target = class.function(function.name())?;
    let changes_self = target.params().first().is_some_and(|p| p.passing() == super::Passing::Mut);
    let (class, index) = (class.index(), target.index());
    if !function.has_receiver() {
        return world.invoke_static(class, index, Reach::Top, frame);
    }
    if changes_self {
        subject.get_mut(world)?;
    }
    let this = subject.get(world)?.boxed_copy();
    let mut frame = WithSelf { this, subject: changes_self.then_some(subject), rest: frame };
    world.invoke_static(class, index, Reach::Top, &mut frame)
}

/// A method's frame, with `self` as the first value.
struct WithSelf<'a> {
    this: Box<dyn Reflected>,
    /// Where a `&mut self` is written back to.
    subject: Option<&'a mut dyn Subject>,
    rest: &'a mut dyn Frame,
}

impl Values for WithSelf<'_> {
    fn count(&self) -> usize {
        self.rest.count() + 1
    }

    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        index.checked_sub(1).map_or(Ok(self.this.as_data()), |index| self.rest.get(index, world))
    }
}

impl Frame for WithSelf<'_> {
    fn reply(
        &mut self,
        world: &mut World,
        results: &dyn Values,
        changed: &dyn Values,
    ) -> Result<()> {
        let Some(subject) = &mut self.subject else {
            return self.rest.reply(world, results, &WithoutSelf(changed));
        };
        let this = self.this.converter()(changed.get(0, world)?, &Reader::new(world));
        let mut this = this.map_err(|error| error.within("`self`"))?;
        self.rest.reply(world, results, &WithoutSelf(changed))?;
        subject.get_mut(world)?.exchange(&mut *this);
        Ok(())
    }
}

struct WithoutSelf<'a>(&'a dyn Values);

impl Values for WithoutSelf<'_> {
    fn count(&self) -> usize {
        self.0.count().saturating_sub(1)
    }

    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        self.0.get(index + 1, world)
    }
}
