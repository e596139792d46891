//! Walks the callees of neighbouring calls in parallel.
//!
//! A call is put off if its callee, and all that this runs, belongs to it alone. The calls put off are done together
//! as soon as an op needs the result of one. Their caller stands still meanwhile, so each task may read it.

use tf_dialect::prelude::*;

use super::Inference;
use crate::calls::{CallGraph, callee};

/// The calls put off, each with the functions that only it leads to, its callee first.
pub(super) type Batch = IndexMap<Op, Vec<Func>>;

impl Inference<'_> {
    /// Whether `op` joins the batch. If it does not, the batch is done first where `op` could depend on it.
    pub(super) fn put_off(&mut self, op: Op) -> bool {
        let kind = op.kind();
        let is_call = kind.has(Traits::CALL) && self.active.len() == 1 && !self.is_task;
        if self.batch.is_empty() && !is_call {
            return false;
        }
        let owned = is_call.then(|| owned_functions(self.graph, callee(self.symbols, op)?, self.active[0])).flatten();
        let waits = op.operands().filter_map(Value::def).any(|def| self.batch.contains_key(&def));
        if waits || (owned.is_none() && (op.num_regions() > 0 || kind.has(Traits::NAMES_FUNCTIONS))) {
            self.finish_batch();
        }
        owned.is_some_and(|funcs| self.batch.insert(op, funcs).is_none())
    }

    pub(super) fn finish_batch(&mut self) {
        let batch = Vec::from_iter(std::mem::take(&mut self.batch));
        if batch.len() > 1 {
            let (symbols, graph, caller, queue) = (self.symbols, self.graph, self.active[0], &self.queue);
            let done = ir::par_map(&batch, |(call, funcs)| {
                let mut task = Inference::new(
                    symbols,
                    graph,
                    funcs.iter().rev().copied().filter(|func| queue.contains(func)).collect(),
                );
                (task.active, task.is_task) = (vec![caller], true);
                task.infer_callees(*call, &funcs[..1]);
                task.drain_queue();
                Ok(())
            });
            debug_assert!(done.is_ok());
            batch.iter().flat_map(|entry| &entry.1).for_each(|func| _ = self.queue.swap_remove(func));
        }
        batch.into_iter().for_each(|(call, _)| self.visit_functions_of(call));
    }
}

/// `root` and the functions that it leads to, if each has one user and none is `caller`.
fn owned_functions(graph: &CallGraph, root: Func, caller: Func) -> Option<Vec<Func>> {
    let mut funcs = vec![root];
    let mut done = 0;
    while let Some(&func) = funcs.get(done) {
        (graph.users(func).len() == 1 && func != caller).then_some(())?;
        funcs.extend(graph.calls(func).iter().map(|call| call.1));
        done += 1;
    }
    Some(funcs)
}
