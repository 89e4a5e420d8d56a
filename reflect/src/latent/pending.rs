//! A latent call, on its way from the native body to whoever waits for it.

use std::task::{Context, Poll, Waker};

use super::{AsyncWorld, Boxed, Latent};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Data, Reflect, Values};
use crate::world::World;

/// A resource that takes a future past the dispatch, which carries only values. To the dispatch a
/// latent function returns nothing.
pub struct LatentCall(Option<Pending>);

impl LatentCall {
    /// Lets `call` call one latent function, and gives its future.
    pub fn run(world: &mut World, call: impl FnOnce(&mut World) -> Result<()>) -> Result<Pending> {
        world.insert_resource(Self(None));
        let outcome = call(world);
        let pending = world.remove_resource::<Self>().and_then(|call| call.0);
        outcome?;
        pending.ok_or_else(|| Error::new(ErrorKind::Invalid, "the function is not latent"))
    }

    /// Comes before a latent body, and refuses a caller that cannot wait.
    pub fn begin(world: &mut World, class: &str, name: &str) -> Result<()> {
        world.remove_resource::<Self>().map(drop).ok_or_else(|| {
            let message = format!("{class}.{name} is latent, so only a script's task can call it");
            Error::new(ErrorKind::Invalid, message)
        })
    }

    /// Comes after a latent body.
    pub fn finish<T: Reflect>(world: &mut World, latent: Latent<T>) -> Result<()> {
        let access = AsyncWorld::new();
        let given = access.clone();
        let future = Box::pin(async move {
            let results = Results(latent.0(given).await?);
            Ok(Box::new(results) as Box<dyn Values>)
        });
        world.insert_resource(Self(Some(Pending { future, access })));
        Ok(())
    }
}

/// The future of a latent call.
pub struct Pending {
    future: Boxed<Box<dyn Values>>,
    access: AsyncWorld,
}

impl Pending {
    /// Runs it as far as it goes.
    pub fn poll(&mut self, world: &mut World, waker: &Waker) -> Poll<Result<Box<dyn Values>>> {
        self.access.lend(world, || self.future.as_mut().poll(&mut Context::from_waker(waker)))
    }
}

struct Results<T>(T);

impl<T: Reflect> Values for Results<T> {
    fn count(&self) -> usize {
        T::WIDTH
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(if index < T::WIDTH { self.0.spread(index) } else { Data::Nil })
    }
}
