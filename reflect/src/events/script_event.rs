//! Events that scripts make, which have no Rust type for their arguments.

use std::any::TypeId;
use std::rc::Rc;

use super::channel::{Channel, Typing};
use super::link::{self, Link};
use crate::dispatch::Frame;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::FunctionInfo;
use crate::types::{Convert, Data, NoValues, Reader, Reflect, Reflected, Tracer, Type, Values};
use crate::world::World;

/// An event that only scripts broadcast and listen to. Clones share their listeners.
#[derive(Clone)]
pub struct ScriptEvent(Link);

impl ScriptEvent {
    const TYPING: Typing = Typing {
        type_id: TypeId::of::<Self>,
        type_of: <Self as Reflect>::type_of,
        describe: || link::describe::<(), ()>("Broadcast"),
        fire,
    };

    /// An event whose arguments pass through `params`, or else reach its listeners as they are.
    pub fn new(params: Option<Rc<[Convert]>>) -> Self {
        let channel = Channel::new(&Self::TYPING);
        params.into_iter().for_each(|params| _ = channel.params.set(params));
        Self(Link(channel))
    }

    /// Its listeners.
    pub fn channel(&self) -> &Rc<Channel> {
        &self.0.0
    }
}

fn fire(
    channel: &Channel,
    world: &mut World,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
) -> Result<()> {
    let mut arguments = match channel.params.get() {
        None => Arguments::Given(&*frame),
        Some(params) if frame.count() > params.len() => {
            let message = format!(
                "{function}: the event takes {} arguments, got {}",
                params.len(),
                frame.count()
            );
            return Err(Error::new(ErrorKind::Conversion, message));
        }
        Some(params) => {
            let reader = Reader::new(world);
            let convert = |(index, convert): (usize, &Convert)| {
                convert(frame.get(index, world)?, &reader)
                    .map_err(|error| function.argument_error(index, error))
            };
            Arguments::Converted(params.iter().enumerate().map(convert).collect::<Result<_>>()?)
        }
    };
    channel.broadcast(world, &(), &mut arguments)?;
    frame.reply(world, &NoValues, &NoValues)
}

/// The arguments of a broadcast, which wants no result.
enum Arguments<'a> {
    Given(&'a dyn Values),
    Converted(Vec<Box<dyn Reflected>>),
}

impl Values for Arguments<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Given(values) => values.count(),
            Self::Converted(values) => values.len(),
        }
    }

    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        match self {
            Self::Given(values) => values.get(index, world),
            Self::Converted(values) => Ok(values.get(index).map_or(Data::Nil, |it| it.as_data())),
        }
    }
}

impl Frame for Arguments<'_> {
    fn reply(&mut self, _: &mut World, _: &dyn Values, _: &dyn Values) -> Result<()> {
        Ok(())
    }
}

impl Reflect for ScriptEvent {
    fn type_of() -> Type {
        Type::Event(Box::new(Type::Foreign("...")))
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        Link::read::<Self>(data, reader).map(Self)
    }

    fn data(&self) -> Data<'_> {
        self.0.data()
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        self.0.trace(tracer);
    }
}
