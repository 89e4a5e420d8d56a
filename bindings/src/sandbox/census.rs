//! Finding out how much of Lua's heap each scope holds.
//!
//! Each value counts once, for the holder of the first value that is found to lead to it. A holder
//! changes at a mod's globals, modules, private data, functions, running frames and script fields.
//! All that the host reaches without passing one of those is walked first, and then the mods in the
//! order in which they first loaded, and last the running code. So a mod does not pay for what it
//! only borrows from below.

use std::collections::BTreeMap;
use std::ffi::c_int;

use overlua_reflect::{Handle, Result, World};
use rustc_hash::FxHashMap;

use crate::binding::{Binder, FieldMakers};
use crate::convert::{Converter, ValueStack};
use crate::loader::Loader;
use crate::vm::heap::{CollectorPause, Kind, Sight, ValueId, Visitor, Walk};
use crate::vm::{Part, Stack};

/// The index of an account.
type Holder = usize;

const HOST: Holder = 0;

/// The order in which values are looked into. Objects and threads can hold values of any scope.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Host,
    Objects,
    Mod(Holder),
    Threads,
}

struct Census<'a> {
    binder: &'a Binder,
    /// The holders of the tables that are a scope's wherever they are found, by address.
    claims: FxHashMap<usize, Holder>,
    spawners: FxHashMap<Handle, Holder>,
    /// For each listed value, the holder of what has led to it.
    holders: Vec<Holder>,
    stage: Stage,
    waiting: BTreeMap<Stage, Vec<ValueId>>,
    /// The holder of the value that is being looked into, and that of its current part.
    whole: Holder,
    part: Holder,
    /// The makers of the fields, if that value is an object.
    fields: Option<&'a FieldMakers>,
    totals: Vec<usize>,
    /// With a world, the Rust values of views are added up in place of Lua's.
    world: Option<&'a World>,
    copies: Vec<usize>,
}

/// About how many bytes each account holds, by its index. The host's come first. These are
/// bytes of Lua's heap, or with a `world` those of the Rust values that its views own.
pub(super) fn take(
    binder: &Binder,
    loader: &Loader,
    stack: Stack<'_>,
    world: Option<&World>,
) -> Result<Vec<usize>> {
    let vm = binder.vm();
    let pause = CollectorPause::begin(vm);
    let accounts = binder.scopes().accounts().all();
    let mut claims = FxHashMap::default();
    let mut spawners = FxHashMap::default();
    let mut by_module = FxHashMap::default();
    for account in &accounts {
        spawners.extend(account.ledger().borrow().objects().map(|it| (it, account.index())));
        let Some(scope) = account.scope() else { continue };
        claims.insert(scope.globals().to_pointer().addr(), account.index());
        for module in loader.namespaces().of_scope(&scope) {
            by_module.insert(module.id(), account.index());
            for table in module.own_tables(vm) {
                claims.entry(table.to_pointer().addr()).or_insert(account.index());
            }
        }
    }
    binder.private_data().each(vm, |module, data| {
        claims.extend(by_module.get(&module).map(|holder| (data.to_pointer().addr(), *holder)));
    })?;
    let count = accounts.last().map_or(0, |last| last.index()) + 1;
    let census = Census {
        binder,
        claims,
        spawners,
        holders: Vec::new(),
        stage: Stage::Host,
        waiting: BTreeMap::new(),
        whole: HOST,
        part: HOST,
        fields: None,
        totals: vec![0; count],
        world,
        copies: vec![0; count],
    };
    let mut walk = Walk::start(&pause, stack.of_part(binder.converter()), &[], census, false)?;
    walk.run(&[])?;
    while let Some((stage, values)) = walk.visitor_mut().waiting.pop_first() {
        walk.visitor_mut().stage = stage;
        walk.return_to(values)?;
    }
    let Census { totals, copies, .. } = walk.visitor_mut();
    Ok(std::mem::take(if world.is_some() { copies } else { totals }))
}

impl Census<'_> {
    fn author(&self, chunk: &[u8]) -> Option<Holder> {
        let author = self.binder.scopes().accounts().author(chunk)?;
        Some(author.map_or(HOST, |account| account.index()))
    }
}

impl Visitor<Converter> for Census<'_> {
    const WEIGHS: bool = true;

    fn enters(
        &mut self,
        stack: Stack<'_, Converter>,
        index: c_int,
        value: ValueId,
        kind: Kind<'_>,
    ) -> bool {
        let found = self.holders[value.position()];
        let object = ValueStack::from(stack).object_at(index);
        let holder = match (kind, object) {
            (_, Some(object)) => self.spawners.get(&object).copied().unwrap_or(HOST),
            (Kind::Table, _) => self.claims.get(&stack.address(index)).copied().unwrap_or(found),
            // A closure that one mod has made for another counts for the one that keeps it.
            (Kind::Function(chunk), _) if found == HOST => self.author(chunk).unwrap_or(HOST),
            _ => found,
        };
        let stage = match (kind, holder) {
            _ if object.is_some() => Stage::Objects,
            (Kind::Thread, HOST) => Stage::Threads,
            (_, HOST) => Stage::Host,
            _ => Stage::Mod(holder),
        };
        if stage != self.stage {
            self.waiting.entry(stage).or_default().push(value);
            return false;
        }
        self.whole = holder;
        self.part = holder;
        self.fields = object.and_then(|_| {
            self.binder.classes().field_makers_of(stack.vm(), stack.value(index).ok()?.as_table()?)
        });
        self.totals[holder] += kind.bytes();
        if let Some(world) = self.world
            && let Some(node) = stack.part().views().node_at(stack.into(), index)
        {
            self.copies[holder] += node.own_size(world);
        }
        true
    }

    fn see(&mut self, sight: Sight<'_>) {
        match sight {
            Sight::Listed => self.holders.push(self.part),
            Sight::Bytes(bytes) => self.totals[self.part] += bytes,
            Sight::Entry(name) => {
                let maker = self.fields.zip(name).and_then(|(fields, name)| fields.maker(name));
                self.part = maker.unwrap_or(self.whole);
            }
            Sight::Frame(chunk) => self.part = self.author(chunk).unwrap_or(self.part),
        }
    }
}
