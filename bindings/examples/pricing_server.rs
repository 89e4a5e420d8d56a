//! A server with a world per thread, which hotfixes its pricing function and rolls the fix back.
//!
//! The workers share one `Registry`. A world and its scripts stay on their thread, so a hotfix
//! travels to each worker as text.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use overlua::prelude::*;

#[derive(Class)]
struct Shop {
    #[property(readonly)]
    unit_cents: i64,
}

#[functions]
impl Shop {
    #[overridable]
    fn price(&self, quantity: i64) -> i64 {
        self.unit_cents * quantity
    }
}

const BULK_DISCOUNT: &str = "
    local M = Class()
    function M:price(quantity)
      local cents = M.Super.price(self, quantity)
      return quantity >= 10 and math.floor(cents * 9 / 10) or cents
    end
    return M";

enum Request {
    Quote(i64, Sender<Result<i64>>),
    Hotfix(&'static str, Sender<Result<()>>),
    RollBack(Sender<Result<()>>),
}

fn work(registry: Registry, requests: Receiver<Request>) -> Result<()> {
    let mut world = World::new(registry);
    let scripts = Scripts::builder().attach(&mut world)?;
    let shop = world.spawn(Shop { unit_cents: 250 })?;
    let mut fixes: Vec<Layer> = Vec::new();

    for request in requests {
        // A client that has gone needs no reply.
        match request {
            Request::Quote(quantity, reply) => {
                let _ = reply.send(world.get_mut(shop)?.price(quantity));
            }
            Request::Hotfix(text, reply) => {
                let patch = Patch::source(format!("fix-{}", fixes.len() + 1), text);
                let layer = scripts.patch_with::<Shop>(&mut world, patch);
                let _ = reply.send(layer.map(|layer| fixes.push(layer)));
            }
            Request::RollBack(reply) => {
                let _ = reply.send(fixes.pop().map_or(Ok(()), |fix| fix.restore(&mut world)));
            }
        }
    }
    Ok(())
}

/// Sends a request to a worker, and waits for the reply.
fn ask<T>(
    worker: &Sender<Request>,
    request: impl FnOnce(Sender<Result<T>>) -> Request,
) -> Result<T> {
    let (reply, answer) = mpsc::channel();
    worker.send(request(reply)).expect("the worker is running");
    answer.recv().expect("the worker replies")
}

/// What each worker charges for ten items.
fn quotes(workers: &[Sender<Request>]) -> Result<Vec<i64>> {
    let quote = |worker| ask(worker, |reply| Request::Quote(10, reply));
    let quotes = workers.iter().map(quote).collect::<Result<_>>()?;
    println!("{quotes:?}");
    Ok(quotes)
}

fn main() -> Result<()> {
    let mut registry = Registry::new();
    registry.register::<Shop>()?;

    let start = |_| {
        let (worker, requests) = mpsc::channel();
        let registry = registry.clone();
        (worker, thread::spawn(move || work(registry, requests)))
    };
    let (workers, threads): (Vec<_>, Vec<_>) = (0..3).map(start).unzip();
    assert_eq!(quotes(&workers)?, [2500, 2500, 2500]);

    // A broken fix is refused, and changes nothing.
    let error = ask(&workers[0], |reply| Request::Hotfix("return {", reply));
    assert!(error.is_err_and(|error| error.message().contains("fix-1:1:")));

    // Worlds are independent, so one worker can try the fix before the rest.
    ask(&workers[0], |reply| Request::Hotfix(BULK_DISCOUNT, reply))?;
    assert_eq!(quotes(&workers)?, [2250, 2500, 2500]);
    for worker in &workers[1..] {
        ask(worker, |reply| Request::Hotfix(BULK_DISCOUNT, reply))?;
    }
    assert_eq!(quotes(&workers)?, [2250, 2250, 2250]);

    for worker in &workers {
        ask(worker, Request::RollBack)?;
    }
    assert_eq!(quotes(&workers)?, [2500, 2500, 2500]);

    drop(workers);
    threads.into_iter().try_for_each(|thread| thread.join().expect("no worker panics"))
}

#[test]
fn runs() -> Result<()> {
    main()
}
