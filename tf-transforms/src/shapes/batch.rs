//! Walks the callees of neighbouring calls in parallel.
//!
//! A call is put off if its callee, and all that this runs, belongs to it alone. The calls put off are done together
//! as soon as an op needs the result of one. A task cannot see the caller, so a call that passes an integer or a
//! constant, whose value a shape may depend on, is not put off.

use tf_dialect::prelude::*;

use super::Inference;
use super::functions::passed_types;
use crate::calls::{CallGraph, callee};

/// The calls put off, each with its callee.
pub(super) type Batch<'s> = IndexMap<Op<'s>, Func<'s>>;

/// The functions that have one user, as has each function that they lead to.
pub(super) fn exclusive_functions<'s>(graph: &CallGraph<'s>, callees_first: &[Func<'s>]) -> Set<Func<'s>> {
    let mut exclusive = Set::default();
    for &func in callees_first {
        if graph.users(func).len() == 1 && graph.calls(func).iter().all(|(_, callee)| exclusive.contains(callee)) {
            exclusive.insert(func);
        }
    }
    exclusive
}

impl<'s> Inference<'_, 's> {
    /// Whether `op` joins the batch. If it does not, the batch is done first where `op` could depend on it.
    pub(super) fn put_off(&mut self, op: Op<'s>) -> bool {
        let kind = op.kind();
        let is_call = kind.has(Traits::CALL) && self.active.len() == 1;
        if self.batch.is_empty() && !is_call {
            return false;
        }
        let is_open = |func: &Func| self.exclusive.contains(func) && self.queue.contains(func);
        let may_set_shapes =
            |value: Value<'s>| value.dtype().is_integer() || self.known.origin(value).constant_attr().is_some();
        let is_separable = is_call && !op.operands().any(may_set_shapes);
        let owned = if is_separable { callee(self.symbols, op).filter(is_open) } else { None };
        let waits = op.operands().filter_map(Value::def).any(|def| self.batch.contains_key(&def));
        if waits || (owned.is_none() && (op.num_regions() > 0 || kind.has(Traits::NAMES_FUNCTIONS))) {
            self.finish_batch();
        }
        owned.is_some_and(|func| self.batch.insert(op, func).is_none())
    }

    pub(super) fn finish_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let batch = Vec::from_iter(std::mem::take(&mut self.batch));
        if batch.len() > 1 {
            // Each group ends with the callee.
            let groups: Vec<Few<Func>> =
                batch.iter().map(|&(_, callee)| self.graph.reachable_from([callee]).into()).collect();
            let types: Vec<Vec<Type>> = batch.iter().map(|&(call, callee)| passed_types(call, &[callee])).collect();
            let walked = self.symbols.module().change_groups(&groups, |index, own| {
                let (symbols, funcs) = (SymbolTable::new(own), own.funcs());
                let (graph, exclusive) = (CallGraph::new(&symbols), Set::default());
                let mut task = Inference::new(&symbols, &graph, &exclusive, funcs.iter().copied().collect());
                task.infer_lent(funcs[funcs.len() - 1], &types[index]);
                Ok(task.drain_queue())
            });
            self.ever_changed |= walked.expect("inference cannot fail").contains(&true);
            for func in groups.iter().flatten() {
                self.queue.swap_remove(func);
            }
        }
        for (call, _) in batch {
            self.visit_functions_of(call);
        }
    }
}
