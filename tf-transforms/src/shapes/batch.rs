//! Walks the callees of neighbouring calls in parallel.
//!
//! A call is put off if its callee, and all that this runs, belongs to it alone. The calls put off are done together
//! as soon as an op needs the result of one. Their caller stands still meanwhile, so each task may read it.

use tf_dialect::prelude::*;

use super::Inference;
use crate::calls::{CallGraph, callee};

/// The calls put off, each with its callee.
pub(super) type Batch = IndexMap<Op, Func>;

/// The functions that have one user, as has each function that they lead to.
pub(super) fn exclusive_functions(graph: &CallGraph, callees_first: &[Func]) -> Set<Func> {
    let mut exclusive = Set::default();
    for &func in callees_first {
        if graph.users(func).len() == 1 && graph.calls(func).iter().all(|call| exclusive.contains(&call.1)) {
            exclusive.insert(func);
        }
    }
    exclusive
}

impl Inference<'_> {
    /// Whether `op` joins the batch. If it does not, the batch is done first where `op` could depend on it.
    pub(super) fn put_off(&mut self, op: Op) -> bool {
        let kind = op.kind();
        let is_call = kind.has(Traits::CALL) && self.active.len() == 1 && !self.is_task;
        if self.batch.is_empty() && !is_call {
            return false;
        }
        let is_open = |func: &Func| self.exclusive.contains(func) && self.queue.contains(func);
        let owned = is_call.then(|| callee(self.symbols, op).filter(is_open)).flatten();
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
            let (symbols, graph, exclusive, caller) = (self.symbols, self.graph, self.exclusive, self.active[0]);
            let reach = self.reach;
            let walked = ir::par_map(&batch, |&(call, callee)| {
                let funcs = graph.reachable_from([callee]);
                let mut task = Inference::new(symbols, graph, exclusive, reach, funcs.iter().copied().collect());
                (task.active, task.is_task) = (vec![caller], true);
                task.infer_callees(call, &[callee]);
                task.drain_queue();
                Ok(funcs)
            });
            walked.into_iter().flatten().flatten().for_each(|func| _ = self.queue.swap_remove(&func));
        }
        batch.into_iter().for_each(|(call, _)| self.visit_functions_of(call));
    }
}
