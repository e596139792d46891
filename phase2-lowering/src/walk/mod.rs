//! The forward walk: gives every TensorFlow value an [`Item`], by applying each op's rule in turn.

mod alternatives;
mod annotations;
mod bounds;
mod branches;
mod certainty;
mod counters;
mod failures;
mod intervals;
mod item;
mod loops;
mod pushed;
mod state;
mod stretching;
mod widening;

pub use annotations::stated_sharding;
pub use intervals::Interval;
pub use item::{Growth, Item, Length, List};
pub use pushed::Pushed;
pub use state::CellId;

use crate::Options;
use crate::fault::{Fault, Result, refuse, require};
use crate::node::Node;
use crate::rules::{self, Rule};
use crate::types::{as_declared, fits};
use failures::{Failures, failures_in};
use hlo::{Builder, Origin};
use ir::{Block, Error, Func, Located, Map, Op, Set, SymbolTable};
use state::State;
use std::cell::{Cell, OnceCell, RefCell};
use tf_dialect::calls::CallGraph;
use tf_dialect::limits::RANK;
use tf_dialect::table::Access;
use tf_dialect::{Kind, TfOp, Traits};

/// The walk visits a function's ops each time that it is inlined. It may visit this many...
const FREE_STEPS: usize = 1 << 19;
/// ...and this many more for each op of the module.
const STEPS_PER_OP: usize = 64;
/// A program that is still going after this many ops has its calls counted, to refuse at once what would not end.
const STEPS_BEFORE_COUNTING: usize = 1 << 12;
/// How deeply calls, branches and loops may nest.
const MAX_DEPTH: usize = 400;

pub struct Walk<'a> {
    pub b: &'a Builder,
    pub options: &'a Options,
    /// The groups of replicas that each key made by a `CollectiveAssignGroupV2` stands for.
    pub assigned_groups: RefCell<Map<hlo::Id, hlo::Groups>>,
    symbols: Option<&'a SymbolTable<'a>>,
    /// One map serves all calls, because no function is active twice.
    items: RefCell<Map<ir::Value<'a>, Item<'a>>>,
    state: RefCell<State<'a>>,
    failures: RefCell<Failures<'a>>,
    /// Inside a branch or a loop that may never run: the errors that it would end in if it did.
    errors_if_run: RefCell<Option<Vec<Error>>>,
    /// The op of each origin, from origin 1 on.
    visited: RefCell<Vec<Op<'a>>>,
    /// The blocks being walked, outermost first.
    active: RefCell<Vec<Block<'a>>>,
    max_steps: OnceCell<usize>,
    exceeded_limit: OnceCell<Error>,
    /// What the last trace of each loop found.
    loop_guesses: RefCell<Map<Op<'a>, loops::Guess>>,
    /// The bounds of counters, lengths and popped integers.
    intervals: RefCell<Map<hlo::Id, Interval>>,
    /// Whether a list has needed a bound. Until then no loop is traced again for the sake of its counters.
    needs_bounds: Cell<bool>,
    /// What [`Item::Alternatives`] refer to.
    alternatives: elsa::FrozenVec<Vec<Item<'a>>>,
    branch: Cell<Option<branches::Branch>>,
    /// How often a size has been left to run time.
    deferred_sizes: Cell<usize>,
    /// Each mask that has selected elements, with their positions.
    selections: RefCell<Map<hlo::Id, (hlo::Value<'a>, hlo::Value<'a>)>>,
}

impl<'a> Walk<'a> {
    pub fn new(b: &'a Builder, symbols: Option<&'a SymbolTable>, options: &'a Options) -> Self {
        Self {
            b,
            options,
            assigned_groups: RefCell::default(),
            errors_if_run: RefCell::default(),
            symbols,
            items: RefCell::default(),
            state: RefCell::default(),
            failures: RefCell::default(),
            visited: RefCell::default(),
            active: RefCell::default(),
            max_steps: OnceCell::new(),
            exceeded_limit: OnceCell::new(),
            loop_guesses: RefCell::default(),
            intervals: RefCell::default(),
            alternatives: elsa::FrozenVec::new(),
            branch: Cell::default(),
            needs_bounds: Cell::default(),
            deferred_sizes: Cell::new(0),
            selections: RefCell::default(),
        }
    }

    /// False while a single op is being evaluated.
    pub fn is_whole_program(&self) -> bool {
        self.symbols.is_some()
    }

    pub fn item(&self, value: ir::Value) -> Item<'a> {
        self.items.borrow().get(&value).copied().unwrap_or(Item::Nothing)
    }

    pub fn bind(&self, value: ir::Value<'a>, item: Item<'a>) {
        self.items.borrow_mut().insert(value, item);
    }

    pub fn function(&self, name: &str) -> Result<Func<'a>> {
        match self.symbols.and_then(|symbols| symbols.get(name)) {
            Some(func) if !func.is_declaration() => Ok(func),
            _ => {
                refuse!("needs the function @{name}, which the module does not define";
                    "add it to the module, or export the model again")
            }
        }
    }

    /// The op that instructions of an origin were made for.
    pub fn op_of(&self, origin: Origin) -> Option<Op<'a>> {
        self.visited.borrow().get(origin.0.checked_sub(1)? as usize).copied()
    }

    /// The entry function's argument that a value is the parameter for. Parameters are made first, and in order.
    pub fn entry_argument(&self, id: hlo::Id) -> Option<ir::Value<'a>> {
        self.active.borrow().first()?.args().nth(id.index())
    }

    /// Inlines a function.
    pub fn call(&'a self, func: Func<'a>, arguments: &[Item<'a>]) -> Result<Vec<Item<'a>>> {
        let is_recursive = self.active.borrow().contains(&func.body());
        require!(
            !is_recursive,
            "calls @{} recursively, which XLA cannot do",
            func.symbol();
            "write the recursion as a loop"
        );
        self.run(func.region(0), arguments)
    }

    /// Walks a region, and gives the operands of its terminator.
    pub fn run(&'a self, region: ir::Region<'a>, arguments: &[Item<'a>]) -> Result<Vec<Item<'a>>> {
        let (Some(block), 1) = (region.first(), region.blocks().len()) else {
            refuse!("needs a body of exactly one block"; "write branches and loops as tf.If and tf.While")
        };
        require!(
            block.num_args() == arguments.len(),
            "passes {} values to a body that takes {}",
            arguments.len(),
            block.num_args()
        );
        let Some(terminator) = block.last() else { refuse!("has an empty body") };
        if self.active.borrow().len() >= MAX_DEPTH {
            self.stop(terminator.error(format_args!("is nested in more than {MAX_DEPTH} calls and regions")));
            refuse!("is nested too deeply");
        }
        for (argument, &item) in block.args().zip(arguments) {
            self.bind(argument, item);
        }
        self.active.borrow_mut().push(block);
        let is_graph = terminator.is(Kind::Fetch);
        let live = if is_graph { fetched_nodes(block, terminator) } else { Set::default() };
        let ops = block.ops_without_terminator();
        self.items.borrow_mut().reserve(ops.size_hint().1.unwrap_or(0));
        for op in ops.take_while(|_| self.exceeded_limit.get().is_none()) {
            if !is_graph || live.contains(&op) {
                self.visit(op);
            }
        }
        self.active.borrow_mut().pop();
        require!(self.exceeded_limit.get().is_none(), "is too large");
        Ok(terminator.operands().map(|operand| self.item(operand)).collect())
    }

    fn max_steps(&self) -> usize {
        *self.max_steps.get_or_init(|| {
            let mut steps = FREE_STEPS;
            if let Some(symbols) = &self.symbols {
                symbols.module().walk(|_| steps += STEPS_PER_OP);
            }
            steps
        })
    }

    /// The limit that stopped the walk, if one did.
    pub fn exceeded_limit(&self) -> Option<Error> {
        self.exceeded_limit.get().cloned()
    }

    fn stop(&self, error: Error) {
        self.exceeded_limit.get_or_init(|| error.help("use loops in place of repeated or nested calls"));
    }

    fn check_expansion(&self) -> ir::Result<()> {
        let Some(graph) = self.symbols.map(CallGraph::new) else { return Ok(()) };
        let entry = self.active.borrow().first().and_then(|body| Func::cast(body.parent_op()?));
        graph.check_expansion(&graph.reachable_from(entry))
    }

    /// Binds the results of one op.
    pub fn visit(&'a self, op: Op<'a>) {
        let kind = op.kind();
        let origin =
            self.b.begin_node(kind.graph_name().unwrap_or(kind.name()), op.loc().node_name().unwrap_or_default());
        self.visited.borrow_mut().push(op);
        if origin.0 as usize > FREE_STEPS && origin.0 as usize > self.max_steps() {
            return self
                .stop(op.error(format_args!("is past the limit of {} ops, with all calls inlined", self.max_steps())));
        }
        if origin.0 as usize == STEPS_BEFORE_COUNTING
            && let Err(error) = self.check_expansion()
        {
            return self.stop(error);
        }
        let rule = rules::rule(kind);
        let causes = self.failed_inputs(op, rule);
        let error = match rule {
            None => Some(unsupported(op)),
            Some(_) if !causes.is_empty() => None,
            Some(rule) => {
                let applied = self.apply(Node { walk: self, b: self.b, op, origin }, rule);
                // The builder's error came first: what the rule made of the placeholders means nothing.
                match self.b.take_error().map_err(Fault::from).and(applied) {
                    Ok(()) => return,
                    Err(fault) => Some(fault.at(op)),
                }
            }
        };
        let failure = self.failures.borrow_mut().add(error.map(|error| (op, error)), causes, must_run(op, rule));
        for result in op.results() {
            self.bind(result, Item::Failed(failure));
        }
    }

    /// The failures that keep an op from being lowered: of its operands, and of what its handles refer to.
    fn failed_inputs(&self, op: Op, rule: Option<Rule>) -> Vec<usize> {
        if self.failures.borrow().is_empty() || matches!(rule, Some(Rule::Structure(_))) {
            return vec![];
        }
        failures_in(op.operands().map(|operand| match self.item(operand) {
            Item::Handle(cell) => self.read(cell),
            item => item,
        }))
    }

    fn apply(&'a self, node: Node<'a>, rule: Rule) -> Result<()> {
        let start = self.b.mark();
        self.run_rule(node, rule)?;
        self.b.take_error()?;
        rules::run_time_checks::check(node)?;
        node.annotate(start)
    }

    fn run_rule(&'a self, node: Node<'a>, rule: Rule) -> Result<()> {
        let value = match rule {
            Rule::Unary(rule) => rule(node.input(0)?),
            Rule::Binary(rule) => rule(node.input(0)?, node.input(1)?),
            Rule::One(rule) => rule(node)?,
            Rule::Many(rule) => return self.bind_results(node.op, rule(node)?.into_iter().map(Item::Tensor)),
            Rule::Effect(rule) => {
                rule(node)?;
                return self.bind_results(node.op, [].into_iter());
            }
            Rule::Items(rule) | Rule::Structure(rule) => return self.bind_results(node.op, rule(node)?.into_iter()),
        };
        self.bind_results(node.op, [Item::Tensor(value)].into_iter())
    }

    fn bind_results(&self, op: Op<'a>, items: impl ExactSizeIterator<Item = Item<'a>>) -> Result<()> {
        require!(
            items.len() == op.num_results(),
            "declares {} results, but computes {}",
            op.num_results(),
            items.len()
        );
        for (result, mut item) in op.results().zip(items) {
            if let Item::Tensor(value) = &mut item {
                if self.b.has_open_sizes() {
                    *value = as_declared(*value, result.ty().shape()).folded();
                }
                require!(value.rank() <= RANK, "has a result of more than {RANK} dimensions");
                require!(
                    fits(value.shape(), result.ty()),
                    "declares a {}, but computes a {}",
                    result.ty(),
                    value.shape()
                );
            }
            self.bind(result, item);
        }
        Ok(())
    }
}

/// The nodes of a graph that its fetch depends on. TensorFlow runs no others, whatever their effects.
fn fetched_nodes<'s>(graph: Block<'s>, fetch: Op<'s>) -> Set<Op<'s>> {
    let mut live = Set::from_iter([fetch]);
    for node in graph.ops().rev() {
        if live.contains(&node) {
            node.walk(|op| live.extend(op.operands().filter_map(ir::Value::def)));
        }
    }
    live
}

/// Whether leaving the op out would change what the program does, even if nothing reads its results.
fn must_run(op: Op, rule: Option<Rule>) -> bool {
    let kind = op.kind();
    match rule {
        Some(Rule::Unary(_) | Rule::Binary(_)) => false,
        Some(Rule::Effect(_)) => true,
        _ if kind.has(Traits::PURE) || op.flag("is_stateless") => false,
        _ if !kind.has(Traits::KNOWN_EFFECTS) => true,
        _ => {
            let def = kind.def();
            let uses_shared_state =
                def.state.iter().any(|(state, _)| *state != tf_dialect::table::State::RandomGenerator);
            uses_shared_state || def.inputs.iter().any(|input| input.access.intersects(Access::WRITE))
        }
    }
}

fn unsupported(op: Op) -> Error {
    use Kind::*;
    let (why, help) = match op.kind() {
        ExecSwitch | ExecSwitchN | ExecMerge | ExecEnter | ExecExit | NextIterationSource | NextIterationSink
        | ExecLoopCond => (
            "is V1 control flow",
            "lower the GraphDef or SavedModel itself, whose control flow is structured on import",
        ),
        TPUReplicateMetadata | TPUReplicatedInput | TPUReplicatedOutput | TPUCompilationResult => (
            "belongs to the host side of a TPU graph",
            "use `bridge compile`, which lowers each of the graph's clusters",
        ),
        _TPUCompileMlir | TPUCompileSucceededAssert | TPUExecute | TPUExecuteAndUpdateVariables | XlaLaunch => {
            ("belongs to a host program that is already compiled", "give the graph that it was compiled from")
        }
        _ if op.is_of(tf_dialect::Dialect::StableHlo) => {
            ("is already StableHLO", "give the TensorFlow graph that it was lowered from")
        }
        _ => ("has no lowering to XLA", "keep it outside the compiled function; `bridge ops` lists the supported ops"),
    };
    op.error(why).help(help)
}
