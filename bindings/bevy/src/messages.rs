//! Messages as events, in both directions.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bevy_ecs::message::{Message, MessageCursor, Messages};
use bevy_reflect::{GetTypeRegistration, Reflect, Typed};
use overlua::hosted::Hosted;
use overlua::{Class, ClassBuilder, Error, Event, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::components::concrete;
use crate::ecs::{ecs, ecs_mut, report};
use crate::entities::give_objects;
use crate::reflection::{self, TypeOf, duplicate, find_entities, name_of};

type EventOf<M> = Event<(Hosted<TypeOf<M>>,)>;

/// An event for each type of message that the game has named.
#[derive(Class, Default)]
#[class(name = "Messages", host_only, transient)]
pub(crate) struct MessageEvents {
    by_type: FxHashMap<TypeId, Box<dyn Any>>,
}

/// A type of message that scripts see.
#[derive(Clone, Copy)]
pub(crate) struct NamedMessage {
    pub(crate) type_id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) declare: fn(&mut ClassBuilder<MessageEvents>, &'static str),
    /// Adds its event to the object, and gives the bridge for that event.
    pub(crate) open: fn(&mut MessageEvents) -> Rc<dyn Bridge>,
}

pub(crate) fn message<M: Message + Reflect + Typed + GetTypeRegistration>(
    name: &'static str,
) -> NamedMessage {
    const MISSING: &str = "the object is made with an event for each property";
    reflection::register::<M>();
    NamedMessage {
        type_id: TypeId::of::<M>(),
        name,
        declare: |class, name| {
            class.property::<EventOf<M>>(
                name,
                |all| all.by_type[&TypeId::of::<M>()].downcast_ref().expect(MISSING),
                |all| {
                    let event = all.by_type.get_mut(&TypeId::of::<M>());
                    event.and_then(|event| event.downcast_mut()).expect(MISSING)
                },
            );
        },
        open: |all| {
            let event = EventOf::<M>::new();
            all.by_type.insert(TypeId::of::<M>(), Box::new(event.clone()));
            Rc::new(Channel { event, cursor: RefCell::default(), outbox: Rc::default() })
        },
    }
}

/// Carries one type of message between Bevy and an event.
pub(crate) trait Bridge {
    /// Has broadcasts become messages. It is needed again after a script's `Clear`.
    fn listen(&self);
    /// Broadcasts the messages that Rust has written since the last time.
    fn deliver(&self, world: &mut World) -> Result<()>;
    /// Passes over the messages so far, which are those of the game before a load.
    #[cfg(feature = "save")]
    fn skip(&self, ecs: &crate::ecs::Ecs);
    /// Makes the event a global, which is how a save knows it.
    #[cfg(feature = "save")]
    fn name_for_saves(&self, scripts: &overlua::Scripts, world: &mut World) -> Result<()>;
}

/// The resource with a bridge for each named type.
#[derive(Clone)]
pub(crate) struct Bridges(pub(crate) Rc<[Rc<dyn Bridge>]>);

struct Channel<M: Message + Typed> {
    event: EventOf<M>,
    cursor: RefCell<MessageCursor<M>>,
    /// Shared with the listener, for as long as the event has that.
    outbox: Rc<Outbox>,
}

/// What keeps a message from crossing twice.
#[derive(Default)]
struct Outbox {
    /// The ids of the messages that scripts have written, and have heard already.
    sent: RefCell<FxHashSet<usize>>,
    /// The address of Rust's message that is being broadcast, until the listener has passed it over.
    delivering: Cell<Option<usize>>,
}

fn address<M: Typed>(message: &Hosted<TypeOf<M>>) -> usize {
    std::ptr::from_ref(message.value()).addr()
}

fn no_copy<M: Typed>() -> Error {
    Error::custom(format!("the message {} cannot be copied", name_of(M::type_info())))
}

impl<M: Message + Reflect + Typed> Bridge for Channel<M> {
    fn listen(&self) {
        if Rc::strong_count(&self.outbox) > 1 {
            return;
        }
        let outbox = self.outbox.clone();
        self.event.add(move |world, (message,)| {
            if outbox.delivering.get() == Some(address(&message)) {
                outbox.delivering.set(None);
                return Ok(());
            }
            let message = concrete::<M>(duplicate(message.value()).ok_or_else(no_copy::<M>)?)?;
            let written = ecs_mut(world)?.write_message(message);
            outbox.sent.borrow_mut().extend(written.map(|written| written.id));
            Ok(())
        });
    }

    fn deliver(&self, world: &mut World) -> Result<()> {
        let Some(messages) = ecs(world)?.get_resource::<Messages<M>>() else { return Ok(()) };
        let sent = self.outbox.sent.take();
        let mut cursor = self.cursor.borrow_mut();
        if self.event.listener_count() < Rc::strong_count(&self.outbox) {
            cursor.clear(messages);
            return Ok(());
        }
        let new = cursor.read_with_id(messages).filter(|(_, id)| !sent.contains(&id.id));
        let copies: Vec<_> = new.map(|(message, _)| duplicate(message)).collect();
        drop(cursor);
        for copy in copies {
            let Some(copy) = report(world, copy.ok_or_else(no_copy::<M>)) else { continue };
            let mut entities = Vec::new();
            find_entities(&*copy, &mut entities);
            give_objects(world, entities);
            let message = Hosted::new(world, copy);
            self.outbox.delivering.set(Some(address(&message)));
            let outcome = self.event.broadcast(world, (message,));
            self.outbox.delivering.set(None);
            report(world, outcome);
        }
        Ok(())
    }

    #[cfg(feature = "save")]
    fn skip(&self, ecs: &crate::ecs::Ecs) {
        ecs.get_resource().into_iter().for_each(|all| self.cursor.borrow_mut().clear(all));
    }

    #[cfg(feature = "save")]
    fn name_for_saves(&self, scripts: &overlua::Scripts, world: &mut World) -> Result<()> {
        // No script can spell this name.
        let name = format!("message {}", name_of(M::type_info()));
        scripts.set_global(world, &name, self.event.clone())
    }
}
