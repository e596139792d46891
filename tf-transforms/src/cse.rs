//! Replaces each op that repeats an earlier one with that one, and erases dead ops.
//!
//! Pure ops merge with those of enclosing blocks too. Reads merge within a block, unless a write may come between.

use std::hash::{BuildHasher, Hash, Hasher};

use tf_dialect::prelude::*;

use crate::effects::{is_pure, may_write, only_reads};

/// Common subexpression elimination, as a step of a pipeline.
pub const PASS: Pass = Pass::per_function("cse", "Merges ops that compute the same values", run);

/// Replaces each op that repeats an earlier one with that one's results.
pub fn run(func: Func) -> Result<()> {
    Earlier::default().visit_regions(func.op());
    Ok(())
}

/// The ops whose results the op being visited could use, by their fingerprints.
#[derive(Default)]
struct Earlier<'s> {
    ops: Map<u64, Op<'s>>,
    /// The keys of `ops`, in the order of their insertion, so that leaving a block can take them out again.
    keys: Vec<u64>,
    /// Numbers the stretches of a block in which nothing is written.
    stretches: u64,
}

impl<'s> Earlier<'s> {
    fn visit_regions(&mut self, op: Op<'s>) {
        for region in op.regions() {
            let outer = self.keys.len();
            // The first block dominates the others.
            let mut after_entry = None;
            for block in region.blocks() {
                self.visit(block);
                let keep = *after_entry.get_or_insert(self.keys.len());
                self.forget_after(keep);
            }
            self.forget_after(outer);
        }
    }

    fn forget_after(&mut self, count: usize) {
        for key in self.keys.drain(count..) {
            self.ops.remove(&key);
        }
    }

    fn new_stretch(&mut self) -> u64 {
        self.stretches += 1;
        self.stretches
    }

    fn visit(&mut self, block: Block<'s>) {
        let mut stretch = self.new_stretch();
        for op in block.ops_without_terminator() {
            if op.num_regions() > 0 {
                // Nothing is known of an unknown op's regions, not even that they may use outer values.
                let isolated = op.kind() == Kind::Unknown || op.kind().has(Traits::ISOLATED);
                if isolated { Earlier::default().visit_regions(op) } else { self.visit_regions(op) }
            }
            if may_write(op) {
                stretch = self.new_stretch();
            } else if op.is_unused() {
                op.erase();
            } else if is_pure(op) {
                self.merge(op, 0);
            } else if only_reads(op) {
                self.merge(op, stretch);
            }
        }
    }

    fn merge(&mut self, op: Op<'s>, stretch: u64) {
        let operands = ordered_operands(op);
        let mut hasher = rustc_hash::FxBuildHasher.build_hasher();
        (op.name(), stretch, &operands[..]).hash(&mut hasher);
        for ty in op.result_types() {
            ty.hash(&mut hasher);
        }
        // Most ops are told apart without reading their attributes. Those that are not try again with them.
        for with_attrs in [false, true] {
            if with_attrs {
                op.dictionary().hash(&mut hasher);
            }
            let key = hasher.finish();
            let Some(&earlier) = self.ops.get(&key) else {
                self.ops.insert(key, op);
                return self.keys.push(key);
            };
            if earlier.name() == op.name()
                && ordered_operands(earlier) == operands
                && earlier.result_types().eq(op.result_types())
                && earlier.dictionary() == op.dictionary()
            {
                return op.replace_with(earlier.results());
            }
        }
    }
}

fn ordered_operands(op: Op) -> Few<usize> {
    let mut operands = Few::new();
    for value in op.operands() {
        operands.push(value.id());
    }
    // The order of a longer sum decides how it rounds.
    if operands.len() == 2 && op.kind().has(Traits::COMMUTATIVE) {
        operands.sort_unstable();
    }
    operands
}
