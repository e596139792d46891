//! Overlaps the steps of a training loop, so that the embedding cores work on two steps while the dense cores work on
//! the one between them. With H, F, C and B for the stages of [`Stage`], a loop of `n` steps becomes:
//! ```text
//! H(0)  start_step_0 { F(0) C(0) }
//! H(1)  start_step_1 { F(1) }
//! while (i < n)  { B(i-2) C(i-1) H(i) F(i) }
//! finish_step_nm2 { B(n-2) }
//! finish_step_nm1 { C(n-1) B(n-1) }
//! ```
//! A lookup thus misses the update of the step before, which is what a program accepts by asking for pipelining. The
//! loop must run at least twice; the result asserts that.

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::calls::CallGraph;

use super::stages::Stage::{Backward, Core, Forward, Host};
use super::stages::{Stage, Step, outline, variable_of};

pub const PASS: Pass =
    Pass::module("tf-embedding-pipelining", "Overlaps embedding work with other steps of a loop", run);

const TURN_OFF: &str = "turn off the pipelining of embeddings";

fn run(module: Module) -> Result<()> {
    // Sequencing then takes over. A summary would be written with the number of another step.
    let forbids = |op: Op| {
        op.is(Kind::WriteSummary)
            || op.str_attr(names::EMBEDDING_PIPELINING).is_some_and(|mark| mark.ends_with("_sequential"))
    };
    if module.find_with_attr(names::EMBEDDING_PIPELINING).is_empty() || module.find(forbids).is_some() {
        return Ok(());
    }
    let Some(mut step) = Step::split(module)? else { return Ok(()) };
    let mut symbols = SymbolTable::new(module);
    let old = loop_of(&symbols, step.func)?;
    let Some(cond) = symbols.callee(old, "cond") else { bail!(old, "needs a condition with a body") };
    check_dependencies(&step, cond)?;
    step.stages[Host as usize] =
        vec![outline(&mut symbols, Builder::at_start(step.func.body()), step.ops(Host), "non_tpu")];
    Pipeline { step: &step, cond, symbols }.replace(old);
    step.func.erase();
    Ok(())
}

fn loop_of<'s>(symbols: &SymbolTable<'s>, body: Func<'s>) -> Result<Op<'s>> {
    let graph = CallGraph::new(symbols);
    for (count, &user) in graph.users(body).iter().enumerate() {
        let is_loop = user.is(Kind::While) && symbols.callee(user, "body") == Some(body);
        ensure!(is_loop, user, "runs a step with pipelined embeddings, which only a loop's body can be"; "{TURN_OFF}");
        ensure!(count == 0, user, "is the second loop over one step with pipelined embeddings"; "{TURN_OFF}");
    }
    let Some(&found) = graph.users(body).first() else {
        bail!(body.loc(), "a step has pipelined embeddings, but is not the body of a loop";
            "run several steps in a tf.range loop, or {TURN_OFF}")
    };
    Ok(found)
}

/// Fails if something would be needed before the stage that gives it has run.
fn check_dependencies(step: &Step, cond: Func) -> Result<()> {
    let func = step.func;
    let late: Set<Op> = [Core, Backward].iter().flat_map(|&stage| step.ops(stage)).copied().collect();
    let last: Set<&Op> = step.ops(Backward).iter().collect();
    let used_late: Set<Value> =
        late.iter().flat_map(|op| op.operands()).filter(|value| value.is_resource()).map(variable_of).collect();
    for (arg, next) in func.args().zip(func.terminator().operands()) {
        let fault = match next.def() {
            Some(def) if last.contains(&def) => "comes from the embedding update",
            _ if arg.is_resource() && next != arg => "is not the same resource in each step",
            def if !cond.arg(arg.index()).is_unused()
                && (used_late.contains(&arg) || def.is_some_and(|def| late.contains(&def))) =>
            {
                "decides whether the loop goes on, and depends on the dense part"
            }
            _ => continue,
        };
        bail!(func.loc(),
            "the steps of a loop with embeddings cannot overlap: the value that starts as {} {fault}", Source::of(arg);
            "{TURN_OFF}");
    }
    Ok(())
}

/// For one step, what the values of the original body are so far.
type Values<'s> = Mapping<'s>;

struct Pipeline<'a, 's> {
    step: &'a Step<'s>,
    cond: Func<'s>,
    symbols: SymbolTable<'s>,
}

impl<'s> Pipeline<'_, 's> {
    fn replace(&mut self, old: Op<'s>) {
        let b = Builder::before(old);
        let mut first: Values = self.step.func.args().zip(old.operands()).collect();
        self.assert_goes_on(b, old.operands().collect());
        self.copy(b, Host, &mut first);
        let start_0 = [self.copy(b, Forward, &mut first), self.copy(b, Core, &mut first)].concat();
        let mut second = self.following(&first);
        self.assert_goes_on(b, self.returned(&first));
        self.copy(b, Host, &mut second);
        let start_1 = self.copy(b, Forward, &mut second);
        let goes_on = self.goes_on(b, self.returned(&second));

        let state = State::new(self.step);
        let operands: Vec<Value> = state.pack(&first, &second).chain([goes_on]).collect();
        let types: Vec<Type> = state.types().chain([goes_on.ty()]).collect();
        let stale = ["T", "output_shapes", names::NUM_ORIGINAL_OUTPUTS, names::READ_ONLY_INPUTS];
        let new = stale.into_iter().fold(b.op_like(old), ir::NewOp::without_attr);
        let new = new.operands(operands).results(types.iter().copied()).build();

        let (mut before_last, mut last) = state.unpack(&new.results().collect::<Vec<_>>());
        let finish_0 = self.copy(b, Backward, &mut before_last);
        let finish_1 = [self.copy(b, Core, &mut last), self.copy(b, Backward, &mut last)].concat();
        let results: Vec<Value> = self
            .returned(&last)
            .into_iter()
            .zip(old.result_types())
            .map(|(value, ty)| if value.is_resource() { value } else { b.cast(value, ty) })
            .collect();
        let after_loop = Builder::after(new).op(Kind::NoOp).build();

        self.outline_cluster(start_0, after_loop, "start_step_0");
        self.outline_cluster(start_1, after_loop, "start_step_1");
        let (cond, body) = (self.loop_condition(&types), self.loop_body(&state, &types));
        new.set_attr("cond", cond.reference());
        new.set_attr("body", body.reference());
        for (old, new) in old.results().zip(results) {
            old.replace_all_uses(new);
        }
        self.outline_cluster(finish_0, after_loop, "finish_step_nm2");
        self.outline_cluster(finish_1, after_loop, "finish_step_nm1");
        after_loop.erase();
        old.erase();
    }

    fn loop_condition(&mut self, types: &[Type<'s>]) -> Func<'s> {
        let block = Block::new(self.cond.cx(), types.iter().copied());
        Builder::at_end(block).effect(Kind::Return, block.args().next_back());
        self.symbols.insert(Func::new("new_while_cond", block, self.cond.loc()))
    }

    fn loop_body(&mut self, state: &State<'s>, types: &[Type<'s>]) -> Func<'s> {
        let block = Block::new(self.cond.cx(), types.iter().copied());
        let b = Builder::at_end(block).at(self.step.func.loc());
        let (mut oldest, mut older) = state.unpack(&block.args().collect::<Vec<_>>());
        self.copy(b, Backward, &mut oldest);
        self.copy(b, Core, &mut older);
        let mut newest = self.following(&older);
        self.copy(b, Host, &mut newest);
        self.copy(b, Forward, &mut newest);
        let goes_on = self.goes_on(b, self.returned(&newest));
        b.effect(Kind::Return, state.pack(&older, &newest).chain([goes_on]));
        self.join_stages(block.ops_without_terminator().collect(), "new_while_body");
        self.symbols.insert(Func::new("new_while_body", block, b.loc()))
    }

    fn copy(&self, b: Builder<'s>, stage: Stage, values: &mut Values<'s>) -> Vec<Op<'s>> {
        self.step.ops(stage).iter().map(|&op| b.copy_mapped(op, values)).collect()
    }

    /// What a step returns. Where its dense part has not run yet, what the step was given stands in.
    fn returned(&self, values: &Values<'s>) -> Vec<Value<'s>> {
        let func = self.step.func;
        func.terminator()
            .operands()
            .zip(func.args())
            .map(|(next, arg)| *values.get(&next).unwrap_or_else(|| &values[&arg]))
            .collect()
    }

    fn following(&self, values: &Values<'s>) -> Values<'s> {
        self.step.func.args().zip(self.returned(values)).collect()
    }

    fn goes_on(&self, b: Builder<'s>, args: Vec<Value<'s>>) -> Value<'s> {
        let call = b.stateful_call(self.cond).operands(args);
        call.results(self.cond.output_types().iter().copied()).value()
    }

    fn assert_goes_on(&self, b: Builder<'s>, args: Vec<Value<'s>>) {
        let cx = b.cx();
        let goes_on = self.goes_on(b, args);
        let holds = if goes_on.dtype() == DType::Bool {
            goes_on
        } else {
            b.simple(Kind::ToBool, [goes_on], DType::Bool.scalar(cx))
        };
        let message = Attr::dense_strings(
            DType::String.tensor(cx, &[1]),
            &["A loop with pipelined embeddings must run at least two steps."],
        );
        let message = b.constant_of(message.expect("one string fills the shape"));
        b.op(Kind::Assert).operands([holds, message]).attr("summarize", 3i64).build();
    }

    /// Makes copies of stages one cluster: values pass between them directly, and each input enters once.
    fn join_stages(&self, ops: Vec<Op<'s>>, name: &str) -> Vec<Op<'s>> {
        let (own, mut inputs) = (Set::from_iter(ops.iter().copied()), Map::default());
        for &input in ops.iter().filter(|op| op.is(Kind::TPUReplicatedInput)) {
            let output = input.operands().next().and_then(|first| first.def_of(Kind::TPUReplicatedOutput));
            let output = output.filter(|output| own.contains(output) && output.results().eq(input.operands()));
            let same = *inputs.entry((Vec::from_iter(input.operands()), input.dictionary())).or_insert(input.result(0));
            let replacement = output.map_or(same, |output| output.operand(0));
            if replacement != input.result(0) {
                input.replace_with([replacement]);
            }
        }
        for op in ops.iter().filter(|op| op.is(Kind::TPUReplicatedOutput) && op.is_unused()) {
            op.erase();
        }
        let ops: Vec<Op> = ops.into_iter().filter(|op| !op.is_erased()).collect();
        self.step.as_cluster(&ops, &format!("{name}_{}", self.step.cluster_name()))
    }

    /// Makes copies of stages a function, which is called in their place or, if there are none, before `otherwise`.
    fn outline_cluster(&mut self, ops: Vec<Op<'s>>, otherwise: Op<'s>, name: &str) {
        let ops = self.join_stages(ops, name);
        outline(&mut self.symbols, Builder::before(ops.first().copied().unwrap_or(otherwise)), &ops, name);
    }
}

/// The values of the original body that the new loop carries.
struct State<'s> {
    /// The arguments that are the same in every step.
    invariant: Vec<Value<'s>>,
    /// Of step `i-2`, which has only its update to run.
    oldest: Vec<Value<'s>>,
    /// Of step `i-1`, which also has its dense part to run and its results to give.
    older: Vec<Value<'s>>,
}

impl<'s> State<'s> {
    fn new(step: &Step<'s>) -> State<'s> {
        let returned = step.func.terminator();
        let invariant: IndexSet<Value> = step.func.args().filter(|&arg| returned.operand(arg.index()) == arg).collect();
        let needed_by = |ops: Vec<Op<'s>>| {
            let own: Set<Op> = ops.iter().copied().collect();
            let used: IndexSet<Value> = ops.iter().flat_map(|op| op.operands().chain(op.captured_values())).collect();
            used.into_iter()
                .filter(|value| !invariant.contains(value) && value.def().is_none_or(|def| !own.contains(&def)))
                .collect()
        };
        let (oldest, older) = (
            needed_by(step.ops(Backward).to_vec()),
            needed_by([step.ops(Core), step.ops(Backward), &[returned]].concat()),
        );
        State { invariant: Vec::from_iter(invariant), oldest, older }
    }

    fn types(&self) -> impl Iterator<Item = Type<'s>> {
        self.invariant.iter().chain(&self.oldest).chain(&self.older).map(|value| value.ty())
    }

    fn pack(&self, oldest: &Values<'s>, older: &Values<'s>) -> impl Iterator<Item = Value<'s>> {
        let of_older = |value| older[value];
        self.invariant
            .iter()
            .map(of_older)
            .chain(self.oldest.iter().map(|value| oldest[value]))
            .chain(self.older.iter().map(of_older))
    }

    fn unpack(&self, packed: &[Value<'s>]) -> (Values<'s>, Values<'s>) {
        let (invariant, rest) = packed.split_at(self.invariant.len());
        let (oldest, older) = rest.split_at(self.oldest.len());
        let values = |own: &[Value<'s>], packed: &[Value<'s>]| {
            self.invariant.iter().zip(invariant).chain(own.iter().zip(packed)).map(|(&old, &new)| (old, new)).collect()
        };
        (values(&self.oldest, oldest), values(&self.older, older))
    }
}
