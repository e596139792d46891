//! Moves the reads of variables before each cluster, and the writes after it.
//! ```text
//! tf_device.cluster {                  %old = ReadVariableOp(%v)
//!   %old = ReadVariableOp(%v)      =>  %new = tf_device.cluster { Neg(%old) }
//!   AssignVariableOp(%v, Neg(%old))    AssignVariableOp(%v, %new)
//! }
//! ```
//! It works from the inside out. Once the control flow in a block has been lifted, the block touches a variable only
//! by plain reads and writes. Forwarding each write to the reads after it leaves reads of the first value and at most
//! one write, and those can leave the block. A variable that any other op uses stays where it is.

mod accesses;
mod fakes;
mod functions;
mod regions;
mod untangle;

use std::cell::RefCell;

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::calls::CallGraph;

pub const PASS: Pass = Pass::module(
    "tf-resource-op-lifting",
    "Moves reads and writes of variables out of clusters, through control flow",
    run,
);

fn run(module: Module) -> Result<()> {
    // Lifting through a call changes other functions, so only the functions without one go in parallel.
    let with_calls = module.change_each_func(|func| {
        let has_calls = func.ops_of(Kind::Cluster).iter().any(|cluster| cluster.find(runs_functions).is_some());
        if !has_calls {
            Lifter::new(Module::around(func.op()).expect("a task has a module")).lift_clusters(func)?;
        }
        Ok(has_calls.then(|| func.sent()))
    })?;
    let lifter = Lifter::new(module);
    with_calls.into_iter().flatten().try_for_each(|func| lifter.lift_clusters(func.get()))
}

fn runs_functions(op: Op) -> bool {
    matches!(op.kind(), Kind::If | Kind::Case | Kind::While | Kind::PartitionedCall | Kind::StatefulPartitionedCall)
}

/// What is assigned takes the place of what would have been read, so the two must agree.
fn require_held_dtype(assign: Op) -> Result<()> {
    let (handle, value) = (assign.operand(0), assign.operand(1));
    if let Some(held) = handle.subtype().filter(|held| held.dtype() != value.dtype()) {
        bail!(assign, "gives a {} to {}, which holds a {held}", value.ty(), Source::of(handle); "add a tf.Cast");
    }
    Ok(())
}

/// Asks the value for its shape, which does not keep the handle in the cluster.
fn shape_of_value(op: Op) {
    if let Some(ty) = op.operand(0).subtype() {
        let b = Builder::before(op);
        let value = b.simple(Kind::ReadVariableOp, [op.operand(0)], ty);
        op.replace_with([b.simple(Kind::Shape, [value], op.result(0).ty())]);
    }
}

/// What is known of the functions that clusters run.
struct Callees<'s> {
    symbols: SymbolTable<'s>,
    graph: Option<CallGraph<'s>>,
    /// Functions that have gained a user since the graph was made.
    shared: Set<Func<'s>>,
    lifted: Map<Func<'s>, Option<functions::LiftedCallee<'s>>>,
    /// The functions being worked on, to notice recursion.
    active: Set<Func<'s>>,
}

struct Lifter<'s>(RefCell<Callees<'s>>);

impl<'s> Lifter<'s> {
    fn new(module: Module<'s>) -> Self {
        let (symbols, shared, lifted, active) =
            (SymbolTable::new(module), Set::default(), Map::default(), Set::default());
        Lifter(RefCell::new(Callees { symbols, graph: None, shared, lifted, active }))
    }

    fn callees<T>(&self, work: impl FnOnce(&mut Callees<'s>) -> T) -> T {
        work(&mut self.0.borrow_mut())
    }

    fn lift_clusters(&self, func: Func<'s>) -> Result<()> {
        for cluster in func.ops_of(Kind::Cluster) {
            self.untangle(cluster)?;
            self.lift_within(cluster.body())?;
            regions::lift(cluster)?;
        }
        Ok(())
    }

    /// Lifts out of each op of `block` that has regions or runs functions.
    fn lift_within(&self, block: Block<'s>) -> Result<()> {
        for op in block.ops() {
            match op.kind() {
                // A cluster could not have been given a variable without a value.
                Kind::VarIsInitializedOp => op.replace_with([Builder::before(op).scalar(DType::Bool, 1)]),
                Kind::AssignVariableOp if op.operand(1).is_resource() => {
                    bail!(op, "stores a handle in a variable, which XLA cannot"; "assign the value that the handle holds")
                }
                Kind::AssignVariableOp => require_held_dtype(op)?,
                Kind::VariableShape => shape_of_value(op),
                Kind::IfRegion | Kind::CaseRegion | Kind::WhileRegion => {
                    op.blocks().try_for_each(|inner| self.lift_within(inner))?;
                    regions::lift(op)?;
                }
                Kind::If | Kind::Case | Kind::While => self.lift_control_flow(op)?,
                Kind::PartitionedCall | Kind::StatefulPartitionedCall => self.lift_call(op)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Does `work` on a function that `op` runs.
    fn inside<T>(&self, op: Op<'s>, func: Func<'s>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (fresh, depth) = self.callees(|callees| (callees.active.insert(func), callees.active.len()));
        ensure!(fresh, op, "runs @{} recursively, which XLA cannot", func.symbol(); "rewrite the recursion as a loop");
        ensure!(
            depth <= tf_dialect::limits::NESTING,
            op,
            "is nested in more than {} functions",
            tf_dialect::limits::NESTING
        );
        let result = work();
        self.callees(|callees| callees.active.remove(&func));
        result
    }

    /// The functions of an If, Case or While, each copied first if anything else uses it.
    fn own_functions(&self, op: Op<'s>) -> Result<Few<Func<'s>>> {
        self.callees(|callees| {
            let own = |reference: Attr<'s>| match callees.symbols.resolve(reference) {
                Some(func) if !func.is_declaration() && callees.is_shared(func) => {
                    callees.copy(func, "lifted").reference()
                }
                _ => reference,
            };
            tf_transforms::calls::replace_references(op, own);
            tf_transforms::calls::functions_run_by(&callees.symbols, op)
                .ok_or_else(|| op.error("runs a function that has no body"))
        })
    }
}

impl<'s> Callees<'s> {
    fn is_shared(&mut self, func: Func<'s>) -> bool {
        let users = self.graph.get_or_insert_with(|| CallGraph::new(&self.symbols)).users(func);
        // A branch that an op names twice has one user, but must not be changed twice.
        let references = users.iter().fold(0, |mut count, &user| {
            tf_transforms::calls::for_each_reference(user, |reference| {
                count += usize::from(reference == func.reference())
            });
            count
        });
        references > 1 || self.shared.contains(&func)
    }

    fn copy(&mut self, func: Func<'s>, suffix: &str) -> Func<'s> {
        self.graph.get_or_insert_with(|| CallGraph::new(&self.symbols));
        self.shared
            .extend(tf_transforms::calls::calls_in(&self.symbols, func.op()).into_iter().map(|(_, callee)| callee));
        let copy = func.duplicate();
        copy.set_attr("sym_name", format!("{}_{suffix}", func.symbol()));
        copy.set_public(false);
        self.symbols.insert(copy)
    }
}
