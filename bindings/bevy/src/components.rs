//! Components and resources as properties.

use std::any::TypeId;
use std::marker::PhantomData;

use bevy_ecs::change_detection::{DetectChanges, Ref, Tick};
use bevy_ecs::component::{Component, ComponentId, ComponentMutability};
use bevy_ecs::entity::Entity;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::query::Allow;
use bevy_ecs::resource::Resource;
use bevy_reflect::{GetTypeRegistration, Reflect, Typed};
use overlua::hosted::{Storage, WriteAccess};
use overlua::{Class, ClassBuilder, Error, Handle, Result, World};

use crate::ecs::{self, Ecs, ecs, ecs_to_write};
use crate::entities::{self, EntityObject, Links, Object, Referrer, known_entity, spawned_entity};
use crate::reflection::{self, Value, find_entities, has_entities, name_of};

/// The resources that the game has named.
#[derive(Class)]
#[class(host_only, transient)]
pub(crate) struct Resources;

/// A component or a resource that scripts see, as a property of the class `C`.
pub(crate) struct Named<C> {
    pub(crate) type_id: TypeId,
    pub(crate) property: &'static str,
    /// The name of its type under `Native`.
    pub(crate) type_name: &'static str,
    pub(crate) declare: fn(&mut ClassBuilder<C>, &'static str),
    pub(crate) referrer: Option<Referrer>,
    pub(crate) component_id: fn(&mut Ecs) -> ComponentId,
}

impl<C: Class> Named<C> {
    /// Joins the list, unless that has its type.
    pub(crate) fn add_to(self, all: &mut Vec<Self>) {
        if all.iter().all(|other| other.type_id != self.type_id) {
            all.push(self);
        }
    }

    fn new<T: Component + Reflect + Typed + GetTypeRegistration>(
        declare: fn(&mut ClassBuilder<C>, &'static str),
        in_changed: fn(&mut Ecs, Option<[Tick; 2]>, &mut Vec<Entity>),
    ) -> Self {
        reflection::register::<T>();
        let in_entity = |ecs: &Ecs, entity, found: &mut Vec<Entity>| {
            ecs.get::<T>(entity).into_iter().for_each(|value| find_entities(value, found));
        };
        let type_name = name_of(T::type_info());
        Self {
            type_id: TypeId::of::<T>(),
            property: type_name,
            type_name,
            declare,
            referrer: has_entities(T::type_info()).then_some(Referrer { in_changed, in_entity }),
            component_id: Ecs::register_component::<T>,
        }
    }
}

pub(crate) fn component<T: Component + Reflect + Typed + GetTypeRegistration>()
-> Named<EntityObject> {
    Named::new::<T>(
        |class, name| declare::<_, T>(class, name, OfEntity::<T>(PhantomData)),
        |ecs, ticks, found| {
            let mut all = ecs.query_filtered::<Ref<T>, Allow<Disabled>>();
            all.iter(ecs).for_each(|value| search_if_changed(value, ticks, found));
        },
    )
}

pub(crate) fn resource<T: Resource + Reflect + Typed + GetTypeRegistration>() -> Named<Resources> {
    Named::new::<T>(
        |class, name| declare::<_, T>(class, name, OfWorld::<T>(PhantomData)),
        |ecs, ticks, found| {
            let value = ecs.get_resource_ref::<T>();
            value.into_iter().for_each(|value| search_if_changed(value, ticks, found));
        },
    )
}

fn declare<C: Class, T: Component + Typed>(
    class: &mut ClassBuilder<C>,
    name: &'static str,
    storage: impl Storage<Reflection = Links, Class = C>,
) {
    class.hosted(name, Some(T::type_info()), storage);
    if !T::Mutability::MUTABLE {
        class.readonly();
    }
}

fn search_if_changed<T: Reflect>(value: Ref<T>, ticks: Option<[Tick; 2]>, found: &mut Vec<Entity>) {
    if ticks.is_none_or(|[last, now]| value.last_changed().is_newer_than(last, now)) {
        find_entities(&*value, found);
    }
}

/// The component, which is marked as changed.
#[inline]
fn change<T: Component + Reflect>(ecs: &mut Ecs, entity: Option<Entity>) -> Option<&mut Value> {
    let entity = ecs.get_entity_mut(entity.filter(|_| T::Mutability::MUTABLE)?).ok()?;
    // SAFETY: `T` is mutable.
    Some(unsafe { entity.into_mut_assume_mutable::<T>() }?.into_inner())
}

/// The value as its Rust type, which it has unless that is a tuple or an array.
pub(crate) fn concrete<T: Reflect + Typed>(value: Box<Value>) -> Result<T> {
    let refusal = || format!("scripts cannot make a {}", name_of(T::type_info()));
    value.try_take().map_err(|_| Error::custom(refusal()))
}

struct OfEntity<T>(PhantomData<fn() -> T>);

impl<T: Component + Reflect + Typed> Storage for OfEntity<T> {
    type Reflection = Links;
    type Class = EntityObject;

    #[inline]
    fn get<'w>(&self, world: &'w World, object: Object) -> Result<Option<&'w Value>> {
        let entity = known_entity(world, object)?;
        let ecs = ecs(world)?;
        Ok(entity.and_then(|entity| Some(ecs.get::<T>(entity)? as &Value)))
    }

    #[inline]
    fn get_mut<'w>(
        &self,
        access: WriteAccess<'w>,
        object: Object,
    ) -> Result<Option<&'w mut Value>> {
        let entity = known_entity(access.world(), object)?;
        Ok(change::<T>(ecs_to_write(access)?, entity))
    }

    fn set(&self, world: &mut World, object: Object, value: Option<Box<Value>>) -> Result<()> {
        let value = value.map(concrete::<T>).transpose()?;
        let entity = spawned_entity(world, object)?;
        ecs::run(world, |ecs| {
            let mut entity = ecs.get_entity_mut(entity).map_err(Error::custom)?;
            match value {
                Some(value) => entity.insert(value),
                None => entity.remove::<T>(),
            };
            Ok(())
        })??;
        entities::sync_entity(world, entity)
    }
}

struct OfWorld<T>(PhantomData<fn() -> T>);

impl<T: Resource + Reflect + Typed> Storage for OfWorld<T> {
    type Reflection = Links;
    type Class = Resources;

    fn get<'w>(&self, world: &'w World, _: Handle<Resources>) -> Result<Option<&'w Value>> {
        entities::link_loaded(world);
        Ok(ecs(world)?.get_resource::<T>().map(|value| value as &Value))
    }

    fn get_mut<'w>(
        &self,
        access: WriteAccess<'w>,
        _: Handle<Resources>,
    ) -> Result<Option<&'w mut Value>> {
        let ecs = ecs_to_write(access)?;
        let entity = ecs.component_id::<T>().and_then(|id| ecs.resource_entities().get(id));
        Ok(change::<T>(ecs, entity))
    }

    // A system that lacks its resource would stop the app.
    fn set(
        &self,
        world: &mut World,
        _: Handle<Resources>,
        value: Option<Box<Value>>,
    ) -> Result<()> {
        let refusal = || format!("scripts cannot remove the resource {}", name_of(T::type_info()));
        let value = concrete::<T>(value.ok_or_else(|| Error::custom(refusal()))?)?;
        ecs::run(world, |ecs| ecs.insert_resource(value))
    }
}
