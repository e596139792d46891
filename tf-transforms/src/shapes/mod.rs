//! Shape inference: makes types as specific as the program allows, across calls and control flow.
//!
//! A function is walked once, in order. A call with its own callee gives it the types of its operands, walks it, and
//! takes the types of its results. Only the few rules that look at later ops (`lookahead`) cause a second walk.
//! Values are never replaced by the constants that they turn out to be; `known` only remembers those.

mod batch;
mod dims;
mod functions;
mod known;
mod lookahead;
mod rules;

use ir::Options;
use tf_dialect::prelude::*;

pub(crate) use dims::broadcast_dims;
use dims::{can_refine, meet};
use known::Known;

use crate::calls::CallGraph;
use crate::edit::{accepts_any_shape, move_constants_last};

/// `input-arg-shapes` first gives the arguments of `@main` their shapes.
pub const PASS: Pass = Pass::module_with_options(
    "tf-shape-inference",
    "Refines types, across calls and control flow",
    &[ARGUMENT_SHAPES],
    run_with_options,
);

/// For functions that are canonical already, and so need another look only if a type has changed.
pub const AND_CANONICALIZE: Pass =
    Pass::module("refine-canonical-shapes", "Refines types, and canonicalizes if any has changed", |module| {
        if infer(module) { module.change_each_func(crate::canonicalize::run).map(drop) } else { Ok(()) }
    });

const ARGUMENT_SHAPES: &str = "input-arg-shapes";

/// A walk that changed something after looking ahead is repeated, up to this many times in all.
const MOST_WALKS: usize = 10;

fn run_with_options(module: Module, options: Options) -> Result<()> {
    if let Some(shapes) = options.get(ARGUMENT_SHAPES).filter(|shapes| !shapes.is_empty()) {
        specialize_main(module, shapes)?;
    }
    run(module)
}

/// Gives the arguments of `@main` shapes written as `1,?,3:4`.
fn specialize_main(module: Module, shapes: &str) -> Result<()> {
    let Some(main) = module.func("main").filter(|main| !main.is_declaration()) else {
        bail!(module.op(), "has no function @main for input-arg-shapes to apply to");
    };
    let (given, wanted) = (shapes.split(':').count(), main.args().len());
    ensure!(given == wanted, main.op(), "has {wanted} arguments, but input-arg-shapes gives {given} shapes");
    for (arg, text) in main.args().zip(shapes.split(':')) {
        let size = |size: &str| if size == "?" { Some(DYNAMIC) } else { size.parse().ok() };
        let sizes: Option<Vec<i64>> = text.split(',').filter(|size| !size.is_empty()).map(size).collect();
        let Some(ty) = sizes.and_then(|sizes| tf_dialect::types::refine(arg.ty(), arg.ty().with_shape(&sizes))) else {
            bail!(main.op(), "has an argument of type {}, which cannot take the shape '{text}'", arg.ty());
        };
        set_type(arg, ty);
    }
    main.sync_type();
    Ok(())
}

/// Refines the types of all functions.
pub fn run(module: Module) -> Result<()> {
    infer(module);
    Ok(())
}

/// Returns whether any type has changed.
fn infer(module: Module) -> bool {
    let symbols = SymbolTable::new(module);
    let graph = CallGraph::new(&symbols);
    let callees_first = graph.callees_first();
    let exclusive = batch::exclusive_functions(&graph, &callees_first);
    // Taken from the back, so callers come first.
    let mut queue: IndexSet<Func> = callees_first.into_iter().collect();
    if let Some(main) = symbols.get("main")
        && queue.shift_remove(&main)
    {
        queue.insert(main);
    }
    Inference::new(&symbols, &graph, &exclusive, queue).drain_queue()
}

struct Inference<'a, 's> {
    symbols: &'a SymbolTable<'s>,
    graph: &'a CallGraph<'s>,
    exclusive: &'a Set<Func<'s>>,
    known: Known<'a, 's>,
    /// The functions that have not been walked since their arguments or their callees' results changed.
    queue: IndexSet<Func<'s>>,
    /// The functions being walked, outermost first.
    active: Vec<Func<'s>>,
    /// How many regions, of all those functions, enclose the op being visited.
    depth: usize,
    /// Whether the current walk has met an op whose rule looks ahead.
    awaits_later_ops: bool,
    /// Whether the current walk has changed a type, and whether any has.
    changed: bool,
    ever_changed: bool,
    batch: batch::Batch<'s>,
}

impl<'a, 's> Inference<'a, 's> {
    fn new(
        symbols: &'a SymbolTable<'s>,
        graph: &'a CallGraph<'s>,
        exclusive: &'a Set<Func<'s>>,
        queue: IndexSet<Func<'s>>,
    ) -> Inference<'a, 's> {
        let (known, active, batch) = (Known::new(symbols, graph), Vec::new(), batch::Batch::default());
        Inference {
            symbols,
            graph,
            exclusive,
            known,
            queue,
            active,
            depth: 0,
            awaits_later_ops: false,
            changed: false,
            ever_changed: false,
            batch,
        }
    }

    /// Returns whether any type has changed.
    fn drain_queue(mut self) -> bool {
        while let Some(func) = self.queue.pop() {
            self.infer_function(func);
        }
        self.ever_changed
    }

    /// Walks a function's body until its types are settled.
    fn infer_body(&mut self, func: Func<'s>) {
        let outer = (self.awaits_later_ops, self.changed);
        for _ in 0..MOST_WALKS {
            (self.awaits_later_ops, self.changed) = (false, false);
            self.visit_regions(func.op());
            if !(self.awaits_later_ops && self.changed) {
                break;
            }
            self.known.forget();
        }
        (self.awaits_later_ops, self.changed) = outer;
    }

    fn visit_regions(&mut self, op: Op<'s>) {
        self.depth += 1;
        for block in op.blocks() {
            let mut next = block.first();
            while let Some(op) = next {
                next = op.next();
                if !self.put_off(op) {
                    self.visit(op);
                }
            }
            self.finish_batch();
        }
        self.depth -= 1;
    }

    fn visit(&mut self, op: Op<'s>) {
        let kind = op.kind();
        if op.num_regions() > 0 {
            return self.visit_op_with_regions(op);
        }
        if kind.has(Traits::NAMES_FUNCTIONS) {
            self.visit_functions_of(op);
        }
        // TensorFlow's inference does this too, and what follows it may count on that form.
        if kind.has(Traits::COMMUTATIVE) {
            move_constants_last(op);
        }
        if kind == Kind::NextIterationSink {
            self.awaits_later_ops = true;
            if let Some(source) = op.operand(0).def() {
                self.refine(source.result(0), op.operand(1).ty());
            }
            return;
        }
        if kind.has(Traits::SAME_OPERANDS_AND_RESULT_TYPE) && op.num_operands() == 1 && op.num_results() == 1 {
            return self.refine(op.result(0), op.operand(0).ty());
        }
        if is_foreign_elementwise(op) {
            return match op.operand(0).ty() == op.operand(1).ty() {
                true => self.assign(op.result(0), op.operand(0).ty()),
                false => functions::cast_operands(op, &[op.result(0).ty(); 2]),
            };
        }
        if !op.result_types().any(can_refine) {
            return;
        }
        if lookahead::applies(kind) {
            self.awaits_later_ops = true;
            if let Some(types) = lookahead::result_types(op) {
                return self.refine_results(op, types);
            }
        }
        if let Some(types) = rules::result_types(op, &self.known) {
            self.refine_results(op, types);
        }
    }

    fn visit_op_with_regions(&mut self, op: Op<'s>) {
        use Kind::*;
        if op.is(WhileRegion) {
            let body = op.region(1).entry();
            let types = functions::loop_variable_types(op, body.arg_types());
            for block in op.blocks() {
                for (arg, &ty) in block.args().zip(&types) {
                    self.assign(arg, ty);
                }
            }
            self.visit_regions(op);
            return self.refine_loop_results(op, body.terminator().operand_types());
        }
        self.visit_regions(op);
        let given = || op.blocks().map(Block::terminator);
        match op.kind() {
            Island | Graph | ParallelExecute => {
                let types = given().flat_map(Op::operand_types).filter(|ty| !ty.is_control());
                for (result, ty) in op.results().zip(types) {
                    self.assign(result, ty);
                }
            }
            Launch | Cluster | IfRegion | CaseRegion => {
                let branches: Few<Vec<Type>> = given().map(|last| last.operand_types().collect()).collect();
                self.refine_where_branches_agree(op, &branches);
            }
            _ => {}
        }
    }

    fn refine_where_branches_agree(&mut self, op: Op<'s>, branches: &[impl AsRef<[Type<'s>]>]) {
        let Some((first, others)) = branches.split_first() else { return };
        for (result, &ty) in op.results().zip(first.as_ref()) {
            // Tensors agree size by size, as a partial batch does with the empty one that stands in for it.
            let agreed = others.iter().try_fold(ty, |agreed, other| match *other.as_ref().get(result.index())? {
                own if own == agreed => Some(agreed),
                own if dims::is_handle(own) || own.element() != agreed.element() => None,
                own => tf_dialect::types::join(agreed, own),
            });
            if let Some(agreed) = agreed {
                self.refine(result, agreed);
            }
        }
    }

    fn refine_results(&mut self, op: Op<'s>, types: impl IntoIterator<Item = Type<'s>>) {
        for (result, ty) in op.results().zip(types) {
            self.refine(result, ty);
        }
    }

    /// Adds to the type of `value` what `ty` says.
    fn refine(&mut self, value: Value<'s>, ty: Type<'s>) {
        self.assign(value, meet(value.ty(), ty));
    }

    fn assign(&mut self, value: Value<'s>, ty: Type<'s>) {
        if value.ty() != ty && ty.shape().is_none_or(tf_dialect::limits::allows_shape) {
            set_type(value, ty);
            (self.changed, self.ever_changed) = (true, true);
        }
    }
}

/// Changes the type of `value`, and casts it back for the users that need the old one.
fn set_type(value: Value, ty: Type) {
    let mut cast = None;
    let old = value.ty();
    for operand in value.uses().into_iter().filter(|operand| needs_exact_type(operand.op)) {
        // A graph holds only nodes, so the cast of a node's result goes to the user's island.
        let is_of_node = value.def().and_then(Op::parent).is_some_and(|parent| parent.is(Kind::Graph));
        operand.set(match is_of_node {
            true => new_cast(Builder::before(operand.op), value, old),
            false => *cast.get_or_insert_with(|| new_cast(Builder::after_value(value), value, old)),
        });
    }
    value.set_type(ty);
}

fn needs_exact_type(user: Op) -> bool {
    !accepts_any_shape(user) && !user.is(Kind::Return) && !is_foreign_elementwise(user)
}

/// Whether refining a cast would tell a user more. If not, its users would only be given another cast.
fn helps_a_user(cast: Op) -> bool {
    cast.users().into_iter().any(|user| accepts_any_shape(user) || is_foreign_elementwise(user))
}

/// Whether this is an op such as `arith.addi`, whose two operands and result have one type.
fn is_foreign_elementwise(op: Op) -> bool {
    op.is(Kind::Unknown)
        && op.num_operands() == 2
        && op.num_results() == 1
        && op.is_of(Dialect::Arith)
        && !matches!(op.name().as_str(), "arith.cmpi" | "arith.cmpf")
}

fn new_cast<'s>(builder: Builder<'s>, value: Value<'s>, ty: Type<'s>) -> Value<'s> {
    match ty.element() == Type::index(builder.cx()) {
        true => builder.simple(Kind::TensorCast, [value], ty),
        false => builder.op(Kind::Cast).operand(value).result(ty).attr("Truncate", false).value(),
    }
}
