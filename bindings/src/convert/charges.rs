//! Charging confined code for the Rust values that it stores, and for the copies that it gets.

use std::rc::{Rc, Weak};

use overlua_reflect::__private::{Data, Reader, Reflected, Values, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::view_store::NODE_BYTES;
use super::{Converter, Node};
use crate::scope::{Detail, Holder, Holding, NativeMemory};

impl Holder for Node {
    fn size(&self, world: &World, detail: Detail) -> Option<usize> {
        Some(detail.size(self.copy(world)?))
    }
}

impl Node {
    /// About how much memory it takes, with its value if that is a copy or a part of one.
    pub(crate) fn own_size(&self, world: &World) -> usize {
        NODE_BYTES + total(self.copy(world).and(self.get(world).ok()))
    }
}

fn holding_of(copy: &Rc<Node>) -> Holding {
    Holding::Other(Rc::downgrade(copy) as Weak<dyn Holder>)
}

fn total<'a>(values: impl IntoIterator<Item = &'a dyn Reflected>) -> usize {
    values.into_iter().map(|value| Detail::Full.size(value)).sum()
}

impl Converter {
    #[inline]
    fn native(&self) -> &NativeMemory {
        self.scopes().accounts().native()
    }

    /// Goes before the values that `old` gives are replaced by `new` among the parts of `node`.
    #[inline]
    pub(crate) fn charge_edit<'a, Old: IntoIterator<Item = &'a dyn Reflected>>(
        &self,
        world: &World,
        node: &Rc<Node>,
        old: impl FnOnce() -> Old,
        new: &[&dyn Reflected],
    ) -> Result<()> {
        let Some(payer) = self.native().payer() else { return Ok(()) };
        let holding = match node.top(world)? {
            (_, Some((object, property))) => Holding::Property(object, property),
            (copy, None) => holding_of(copy),
        };
        payer.replace(world, holding, total(old()), total(new.iter().copied()))
    }

    /// Goes before the first of `values` is assigned to a property. A value that does not fit is
    /// left for the assignment to refuse.
    #[inline]
    pub(super) fn charge_assignment(
        &self,
        world: &World,
        object: Handle,
        property: usize,
        values: &dyn Values,
    ) -> Result<()> {
        if self.native().is_limited()
            && let Ok(data @ (Data::Bytes(_) | Data::Rust(_) | Data::Table(_))) =
                values.get(0, world)
            && let Some(payer) = self.native().payer()
            && let old = world.property(object, property).ok()
            && let Some(convert) = (old.map(Reflected::converter))
                .or_else(|| world.rust_property(object, property)?.hosted_converter())
            && let Ok(new) = convert(data, &Reader::new(world))
        {
            let holding = Holding::Property(object, property);
            return payer.replace(world, holding, total(old), total([&*new]));
        }
        Ok(())
    }

    /// Goes before Lua gets a new node that owns a value.
    #[inline]
    pub(super) fn charge_copy(&self, world: &World, copy: &Rc<Node>) -> Result<()> {
        if self.native().is_limited()
            && let Some((payer, bytes)) =
                self.native().copy_payer(NODE_BYTES + total(copy.copy(world)))
        {
            payer.reserve(world, bytes)?;
            payer.enter(world, holding_of(copy), bytes);
        }
        Ok(())
    }

    /// [`Node::detach`], after which the value counts as a copy.
    pub(crate) fn detach(
        &self,
        world: &mut World,
        node: &Rc<Node>,
        old: Option<Box<dyn Reflected>>,
    ) {
        let bytes = self.native().is_limited().then(|| NODE_BYTES + total(old.as_deref()));
        node.detach(world, old);
        if let Some((payer, bytes)) = bytes.and_then(|bytes| self.native().copy_payer(bytes)) {
            payer.enter(world, holding_of(node), bytes);
        }
    }
}
