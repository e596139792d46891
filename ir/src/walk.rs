//! Visiting the ops nested in an op, and searching them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use mlir_sys::{MlirOperation, MlirValue};

use crate::block::Listed;
use crate::session::locked;
use crate::{AttrKey, Block, Few, IndexSet, Mapping, Name, Op, Value, shim};

/// The ops of one name that a session has ever made, for as long as they are few. Most passes look for an op such as
/// a cluster, of which a large program has one.
#[derive(Default)]
pub(crate) struct MadeOps {
    addresses: Mutex<Vec<usize>>,
    are_many: AtomicBool,
}

impl MadeOps {
    const MOST_LISTED: usize = 16;

    #[inline]
    pub fn add(&self, op: Op) {
        if !self.are_many.load(Ordering::Relaxed) {
            let mut addresses = locked(&self.addresses);
            addresses.push(op.raw().ptr.expose_provenance());
            self.are_many.store(addresses.len() > Self::MOST_LISTED, Ordering::Relaxed);
        }
    }
}

/// Walks. The visitor may erase, move and add ops: erased ones are skipped, and added ones may not be visited.
impl<'s> Op<'s> {
    /// Visits this op, then those nested in it.
    #[inline]
    pub fn walk(self, mut visit: impl FnMut(Op<'s>)) {
        let Ok(()) = self.try_walk::<std::convert::Infallible>(|op| {
            visit(op);
            Ok(())
        });
    }

    /// [`Op::walk`], stopping at the first error.
    #[inline]
    pub fn try_walk<E>(self, mut visit: impl FnMut(Op<'s>) -> Result<(), E>) -> Result<(), E> {
        visit(self)?;
        if self.num_regions() == 0 {
            return Ok(());
        }
        // The ops still to visit, the next one last.
        let mut pending = Vec::new();
        self.push_children_reversed(&mut pending);
        while let Some(op) = pending.pop() {
            if !op.is_erased() {
                visit(op)?;
                op.push_children_reversed(&mut pending);
            }
        }
        Ok(())
    }

    #[inline]
    fn push_children_reversed(self, ops: &mut Vec<Op<'s>>) {
        if self.num_regions() > 0 {
            let start = ops.len();
            self.push_inner_ops(ops, Listed::Own);
            ops[start..].reverse();
        }
    }

    /// [`Block::push_ops`] for each block.
    fn push_inner_ops(self, ops: &mut Vec<Op<'s>>, which: Listed) {
        for region in self.regions() {
            let mut next = region.first();
            while let Some(block) = next {
                block.push_ops(ops, which);
                next = block.next();
            }
        }
    }

    /// Visits the ops nested in this one, each after those nested in it, and then this one.
    pub fn walk_post(self, mut visit: impl FnMut(Op<'s>)) {
        fn descend<'s>(op: Op<'s>, visit: &mut impl FnMut(Op<'s>)) {
            if op.num_regions() > 0 {
                op.blocks().flat_map(Block::ops).for_each(|inner| descend(inner, visit));
            }
            visit(op);
        }
        descend(self, &mut visit);
    }

    /// Of this op and those nested in it now, the ones that `wanted` accepts, in the order of [`Op::walk`].
    pub fn find_all(self, mut wanted: impl FnMut(Op<'s>) -> bool) -> Vec<Op<'s>> {
        let mut all = self.with_nested();
        all.retain(|&op| wanted(op));
        all
    }

    pub(crate) fn with_nested(self) -> Vec<Op<'s>> {
        let mut all = vec![self];
        self.push_inner_ops(&mut all, Listed::Nested);
        all
    }

    /// [`Op::find_all`] for the ops of some names. It takes no walk for names that few ops have, if it finds at most one.
    pub fn find_named(self, names: &[Name<'s>]) -> Vec<Op<'s>> {
        // Only a walk tells the order of several.
        if let Some(found) = self.find_listed(names).filter(|found| found.len() <= 1) {
            return found;
        }
        let mut found = if names.contains(&self.name()) { vec![self] } else { Vec::new() };
        let mut made: Few<_> = names.iter().filter_map(|name| name.of_made_ops()).collect();
        made.sort_unstable();
        if !made.is_empty() {
            self.push_inner_ops(&mut found, Listed::NestedOf(&made));
        }
        found
    }

    /// The ops of [`Op::find_named`] in any order, if their names list them.
    fn find_listed(self, names: &[Name<'s>]) -> Option<Vec<Op<'s>>> {
        let lists = || names.iter().map(|name| &name.0.made_ops);
        if self.cx().0.is_changed_in_parallel() || lists().any(|made| made.are_many.load(Ordering::Relaxed)) {
            return None;
        }
        // A listed op may be outside this scope, but no thread is changing it, and it is not handed out.
        let op_at =
            |&address: &usize| Op::from_raw(MlirOperation { ptr: std::ptr::with_exposed_provenance_mut(address) });
        let mut found = Vec::new();
        for made in lists() {
            found.extend(locked(&made.addresses).iter().map(op_at).filter(|&op| self.contains(op)));
        }
        Some(found)
    }

    /// [`Op::find_named`] for the names that `is_wanted` accepts.
    pub fn find_by_name(self, is_wanted: impl Fn(Name<'s>) -> bool) -> Vec<Op<'s>> {
        let names: Few<Name> =
            self.cx().0.op_names.iter().map(|(_, &name)| name).filter(|&name| is_wanted(name)).collect();
        self.find_named(&names)
    }

    /// [`Op::find_all`] for the ops with an attribute. It takes no time for one that the session has never seen.
    #[inline]
    pub fn find_with_attr(self, name: impl AttrKey<'s>) -> Vec<Op<'s>> {
        let is_seen = name.into_name(self.cx()).0.is_in_dictionary.load(Ordering::Relaxed);
        if is_seen { self.find_all(|op| op.has_attr(name)) } else { Vec::new() }
    }

    /// The first op that [`Op::walk`] would visit and that `wanted` accepts.
    pub fn find(self, mut wanted: impl FnMut(Op<'s>) -> bool) -> Option<Op<'s>> {
        self.try_walk(|op| if wanted(op) { Err(op) } else { Ok(()) }).err()
    }

    /// The values that the regions use and do not define, in the order of [`Op::walk_post`].
    pub fn captured_values(self) -> IndexSet<Value<'s>> {
        unsafe extern "C" fn add(captured: *mut std::ffi::c_void, value: MlirValue) {
            // SAFETY: `captured` is the set that is passed below.
            unsafe { &mut *captured.cast::<IndexSet<Value>>() }.insert(Value::from_raw(value));
        }
        let mut captured = IndexSet::default();
        // SAFETY: live handle.
        unsafe { shim::bridgeOperationListCaptures(self.raw(), add, (&raw mut captured).cast()) };
        captured
    }

    /// Replaces the operands of this op and of those nested in it, where the mapping has another value.
    pub fn remap_operands(self, mapping: &Mapping<'s>) {
        self.walk(|op| {
            for (index, operand) in op.operands().enumerate() {
                if let Some(&mapped) = mapping.get(&operand) {
                    op.set_operand(index, mapped);
                }
            }
        });
    }
}
