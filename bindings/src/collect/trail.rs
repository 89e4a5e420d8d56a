//! How the walk came to each value, to tell why an object is alive.

use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, World};

use super::walk::Node;

/// How many steps of a route are told.
const MOST_STEPS: usize = 16;

struct Step {
    from: Option<Node>,
    text: String,
    /// The object whose value it is.
    object: Option<Handle>,
}

/// One step for each value, in the order of the walk.
#[derive(Default)]
pub(super) struct Trail(Vec<Step>);

impl Trail {
    pub(super) fn add(&mut self, from: Option<Node>, text: String) {
        self.0.push(Step { from, text, object: None });
    }

    pub(super) fn name(&mut self, node: Node, object: Handle) {
        self.0[node.position()].object = Some(object);
    }

    /// The way to a value from a root or from the nearest object, as in `Goblin#3.friends[2]`.
    pub(super) fn route(&self, node: Node, world: &World) -> String {
        let (mut route, mut step) = (String::new(), &self.0[node.position()]);
        for _ in 0..MOST_STEPS {
            route.insert_str(0, &step.text);
            let Some(from) = step.from else { return route };
            step = &self.0[from.position()];
            if let Some(object) = step.object {
                return world.label(object) + &route;
            }
        }
        format!("...{route}")
    }
}
