//! The context of one conversion into Rust.

use crate::world::World;

/// What a conversion may consult while it reads a value.
pub struct Reader<'w> {
    world: &'w World,
}

impl<'w> Reader<'w> {
    /// Starts a conversion.
    #[inline]
    pub fn new(world: &'w World) -> Self {
        Self { world }
    }

    /// The world that handles are checked against.
    #[inline]
    pub fn world(&self) -> &'w World {
        self.world
    }
}
