//! How the walk came to each value, to tell why the value is alive.

use super::ValueId;

/// How many steps of a route are told.
const MOST_STEPS: usize = 16;

struct Step {
    from: Option<ValueId>,
    text: String,
}

/// One step for each value, in the order of the walk.
#[derive(Default)]
pub(super) struct Trail(Vec<Step>);

impl Trail {
    pub(super) fn add(&mut self, from: Option<ValueId>, text: String) {
        self.0.push(Step { from, text });
    }

    /// The way to a value from a root, or from the nearest holder that `name` knows.
    pub(super) fn route(&self, value: ValueId, name: impl Fn(ValueId) -> Option<String>) -> String {
        let mut route = String::new();
        let mut step = &self.0[value.position()];
        for _ in 0..MOST_STEPS {
            route.insert_str(0, &step.text);
            let Some(from) = step.from else { return route };
            step = &self.0[from.position()];
            if let Some(holder) = name(from) {
                return holder + &route;
            }
        }
        format!("...{route}")
    }
}
