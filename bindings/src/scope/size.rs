//! About how much memory a reflected value takes.

use overlua_reflect::__private::{Data, MAX_NESTING, Parts, Reflected, WorldInternals};
use overlua_reflect::{Handle, Reflect, World};

/// What the allocator, or a map, adds to each block or entry.
const OVERHEAD: usize = 16;
/// What an object takes outside its storage: its slot, and its entries in side tables.
const OBJECT_OVERHEAD: usize = 128;

/// How closely a value is looked at.
#[derive(Clone, Copy)]
pub(crate) enum Detail {
    Full,
    /// The first few items of each container stand for all of them.
    Sampled,
}

impl Detail {
    /// The size of a value with all that it owns. Spare capacity, and what scripts cannot see, are
    /// left out.
    pub(crate) fn size(self, value: &dyn Reflected) -> usize {
        self.size_at(value, 0)
    }

    /// The size of a live object with its properties.
    pub(crate) fn object_size(self, world: &World, object: Handle) -> Option<usize> {
        let class = world.find(object)?.class();
        let properties = (0..class.properties().len()).flat_map(|at| world.property(object, at));
        let owned = properties.map(|value| self.size(value).saturating_sub(size_of_val(value)));
        let declared =
            world.declared_values(object).iter().map(|it| size_of_val(it) + self.size(it.value()));
        Some(OBJECT_OVERHEAD + class.storage_size() + owned.chain(declared).sum::<usize>())
    }

    fn size_at(self, value: &dyn Reflected, depth: usize) -> usize {
        let own = size_of_val(value);
        let part = |part: &dyn Reflected| self.size_at(part, depth + 1);
        match value.as_parts() {
            _ if depth > MAX_NESTING => own,
            Parts::None => match value.as_data() {
                // A string or a list behind an `Rc` or `Arc` counts in full for each pointer.
                Data::Foreign(remote) => own + remote.source.pointee(remote.index).map_or(0, part),
                data => own + text_size(data),
            },
            Parts::Record(record) => {
                let fields = (0..record.outline().len).filter_map(|index| record.field(index));
                own.max(fields.map(part).sum())
            }
            Parts::List(list) if list.holds_scalars() => {
                own + list.len() * list.item(0).map_or(0, size_of_val)
            }
            Parts::List(list) => {
                own + self.total(list.len(), (0..).map_while(|index| list.item(index)).map(part))
            }
            Parts::Map(map) => {
                let sizes = map.entries().map(|(key, value)| OVERHEAD + part(key) + part(value));
                own + self.total(map.len(), sizes)
            }
            Parts::Plain(plain) => {
                let Ok(value) = plain.to_value() else { return own };
                let mut size = own + text_size(value.data());
                let data_size = |data: Data<'_>| match data {
                    Data::Rust(value) => part(value),
                    other => OVERHEAD + text_size(other),
                };
                _ = value.each(&mut |key, value| {
                    size += data_size(key) + data_size(value);
                    Ok(())
                });
                size
            }
        }
    }

    fn total(self, count: usize, sizes: impl Iterator<Item = usize>) -> usize {
        const SAMPLE: usize = 16;
        match self {
            Self::Sampled if count > SAMPLE => {
                sizes.take(SAMPLE).sum::<usize>().saturating_mul(count) / SAMPLE
            }
            _ => sizes.take(count).sum(),
        }
    }
}

fn text_size(data: Data<'_>) -> usize {
    match data {
        Data::Bytes(bytes @ [_, ..]) => OVERHEAD + bytes.len(),
        _ => 0,
    }
}
