//! Folds ops, erases dead ones, gathers constants, and rewrites ops into their one preferred form.
//!
//! One sweep visits every op in order. After it, only the ops next to a change are visited again.

mod arithmetic;
mod constants;
mod control_flow;
mod layout;
mod regions;
mod upgrades;

use ir::{NewOp, Options};
use tf_dialect::prelude::*;

use crate::edit::{accepts_any_shape, has_sharding, is_annotated, move_constants_last, placement_attrs};
use crate::effects::is_dead;
use crate::fold::{Budget, Folded, fold_within, may_fold};

/// `test-convergence` fails if a second sweep would still replace an op.
pub const PASS: Pass = Pass::per_function_with_options(
    "canonicalize",
    "Folds constants, erases dead ops and simplifies the rest",
    &[TEST_CONVERGENCE],
    run_with_options,
);

const TEST_CONVERGENCE: &str = "test-convergence";

fn run_with_options(func: Func, options: Options) -> Result<()> {
    simplify(func);
    if options.flag(TEST_CONVERGENCE, false)? {
        let settled = func.find_all(|_| true);
        simplify(func);
        if let Some(replaced) = settled.into_iter().find(|op| op.is_erased()) {
            bail!(replaced, "is simplified further by a second run of canonicalize"; "run the pass twice");
        }
    }
    Ok(())
}

/// Canonicalizes one function.
pub fn run(func: Func) -> Result<()> {
    simplify(func);
    Ok(())
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub made_calls: bool,
    /// Whether there may be constants that are not yet gathered.
    made_constants: bool,
}

pub(crate) fn simplify(func: Func) -> Outcome {
    let mut rewriter = Rewriter { budget: Budget::of(func), ..Rewriter::default() };
    let mut pending = constants::gather(func);
    while !pending.is_empty() {
        for op in pending {
            rewriter.fresh.push(op);
            while let Some(op) = rewriter.fresh.pop() {
                rewriter.visit(op);
            }
        }
        pending = rewriter.touched.drain(..).collect();
    }
    if rewriter.outcome.made_constants {
        constants::gather(func);
    }
    rewriter.outcome
}

/// `Some` if a rewrite applied. One that gives `None` has changed nothing.
type Applied = Option<()>;

/// Makes the changes, and remembers which ops they affect.
#[derive(Default)]
struct Rewriter<'s> {
    /// Ops to visit at once.
    fresh: Vec<Op<'s>>,
    /// Ops to visit in the next round, so that one with many operands is not visited once for each.
    touched: IndexSet<Op<'s>>,
    outcome: Outcome,
    budget: Budget<'s>,
}

impl<'s> Rewriter<'s> {
    fn visit(&mut self, op: Op<'s>) {
        if op.is_erased() {
            return;
        }
        if is_dead(op) {
            return self.erase(op);
        }
        let kind = op.kind();
        if kind.has(Traits::CONSTANT) || (may_fold(kind) && self.fold(op).is_some()) {
            return;
        }
        if kind.has(Traits::COMMUTATIVE) {
            move_constants_last(op);
        }
        self.rewrite(op, kind);
    }

    fn fold(&mut self, op: Op<'s>) -> Applied {
        let folded = fold_within(op, &|value| value.constant_attr(), &self.budget)?;
        if has_sharding(op) {
            return None;
        }
        let materialize = |(folded, result): (Folded<'s>, Value<'s>)| match folded {
            Folded::Value(value) => value,
            Folded::Constant(_) if result.is_unused() => result,
            Folded::Constant(value) => {
                self.build(Builder::before(op).op(Kind::Const).attr("value", value).result(result.ty())).result(0)
            }
        };
        let values: Few<Value> = folded.into_iter().zip(op.results()).map(materialize).collect();
        self.replace(op, values)
    }

    fn rewrite(&mut self, op: Op<'s>, kind: Kind) -> Applied {
        use Kind::*;
        match kind {
            // These are the commonest ops, and this test costs less than that for annotations.
            AddV2 | Sub if !op.operands().any(|operand| operand.def_of(Neg).is_some()) => None,
            // These rewrites merge an op with its neighbors, and could keep the annotations of only one.
            AddV2 | Sub | Div | RealDiv | Xdivy | Square | Log | LogicalNot | Relu | Bitcast | Reshape | ConcatV2
                if is_annotated(op) || op.operands().filter_map(Value::def).any(is_annotated) =>
            {
                None
            }
            Unpack | Tile if is_annotated(op) || op.users().into_iter().any(is_annotated) => None,
            AddV2 | Sub => arithmetic::absorb_negation(self, op),
            Div | RealDiv | Xdivy => arithmetic::multiply_by_inverse(self, op),
            DivNoNan | MulNoNan => arithmetic::drop_zero_check(self, op),
            Square => arithmetic::square_of_difference(self, op),
            Log => arithmetic::fuse_logarithm(self, op),
            LogicalNot => arithmetic::negate_comparison(self, op),
            Equal | NotEqual => arithmetic::require_compatible_shapes(self, op),
            Maximum => arithmetic::maximum_to_relu(self, op),
            Relu => arithmetic::relu_to_relu6(self, op),
            ToBool => arithmetic::expand_to_bool(self, op),
            Bitcast => layout::merge_bitcasts(self, op),
            Reshape => layout::simplify_reshape(self, op),
            Pack => layout::pack_to_reshape(self, op),
            Unpack => layout::hoist_unary_above_unpack(self, op),
            ConcatV2 => {
                layout::sink_unary_below_concat(self, op).or_else(|| layout::sink_binary_below_concat(self, op))
            }
            Tile => layout::broadcast_instead_of_tile(self, op),
            ShapeN => layout::split_shape_n(self, op),
            Cast => layout::read_through_cast(self, op),
            TensorListFromTensor => layout::gather_instead_of_list(self, op),
            Assert => control_flow::drop_true_assertion(self, op),
            If | Case => control_flow::call_known_branch(self, op),
            IfRegion => control_flow::inline_known_branch(self, op).or_else(|| control_flow::drop_forwarded(self, op)),
            CaseRegion => control_flow::drop_forwarded(self, op),
            WhileRegion => control_flow::simplify_loop(self, op),
            Cluster => regions::drop_forwarded_non_numbers(self, op),
            Launch => regions::drop_empty_launch(self, op),
            Graph => regions::dissolve_simple_graph(self, op),
            Island | ExecControlTrigger => regions::drop_empty_node(self, op),
            _ => upgrades::upgrade(self, op, kind),
        }
    }

    fn build(&mut self, new: NewOp<'s>) -> Op<'s> {
        let op = new.build();
        self.outcome.made_constants |= op.kind() == Kind::Const;
        self.outcome.made_calls |= op.kind().has(Traits::CALL);
        self.fresh.push(op);
        op
    }

    /// A new op with one result, before `like` and placed as it is.
    fn value(
        &mut self,
        like: Op<'s>,
        kind: Kind,
        operands: impl IntoIterator<Item = Value<'s>>,
        result: Type<'s>,
    ) -> Value<'s> {
        self.build(placed_like(like, kind).operands(operands).result(result)).result(0)
    }

    fn constant(&mut self, before: Op<'s>, tensor: &Tensor<'s>) -> Value<'s> {
        self.outcome.made_constants = true;
        let constant = Builder::before(before).constant(tensor);
        self.touched.extend(constant.def());
        constant
    }

    fn cast(&mut self, before: Op<'s>, value: Value<'s>, ty: Type<'s>) -> Value<'s> {
        let cast = Builder::before(before).cast(value, ty);
        self.touched.extend(cast.def());
        cast
    }

    /// Replaces `op` with one of another kind that has the same results and placement.
    fn replace_as(&mut self, op: Op<'s>, kind: Kind, operands: impl IntoIterator<Item = Value<'s>>) -> Applied {
        self.replace_with_new(op, placed_like(op, kind).operands(operands).results(op.result_types()))
    }

    fn replace_with_new(&mut self, op: Op<'s>, new: NewOp<'s>) -> Applied {
        let new = self.build(new);
        self.replace(op, new.results())
    }

    fn replace(&mut self, op: Op<'s>, values: impl IntoIterator<Item = Value<'s>>) -> Applied {
        for (result, value) in op.results().zip(values) {
            self.replace_result(op, result, value);
        }
        self.erase(op);
        Some(())
    }

    /// Gives the users of a result of `op` another value, through a cast if one of them needs the exact type.
    fn replace_result(&mut self, op: Op<'s>, result: Value<'s>, value: Value<'s>) {
        let users = result.users();
        let fits =
            value.ty() == result.ty() || users.iter().all(|&user| accepts_any_shape(user) && !user.is(Kind::Yield));
        let value = if fits { value } else { self.cast(op, value, result.ty()) };
        result.replace_all_uses(value);
        self.touch_all(users);
    }

    fn touch_all(&mut self, users: impl IntoIterator<Item = Op<'s>>) {
        for user in users {
            self.touched.insert(user);
            if user.kind().has(Traits::TERMINATOR) {
                self.touched.extend(user.parent().filter(|parent| !parent.is(Kind::Func)));
            }
        }
    }

    /// Erases `op`, and then the ops that only it used.
    fn erase(&mut self, op: Op<'s>) {
        let mut doomed = Few::from_slice(&[op]);
        while let Some(op) = doomed.pop() {
            if op.is_erased() {
                continue;
            }
            let mut inputs: Few<Op> = Few::new();
            op.walk(|inner| inputs.extend(inner.operands().filter_map(Value::def)));
            let parent =
                op.parent().filter(|parent| matches!(parent.kind(), Kind::Graph | Kind::Island | Kind::Launch));
            self.touched.extend(parent);
            op.erase();
            doomed.extend(inputs.into_iter().filter(|&input| !input.is_erased() && is_dead(input)));
        }
    }

    /// Replaces `op` with a copy that has only the results that `keep` accepts, and the given operands.
    /// The other results must be unused, and the regions must already agree.
    fn retain_results(&mut self, op: Op<'s>, operands: impl IntoIterator<Item = Value<'s>>, keep: &[bool]) -> Applied {
        let kept = || op.results().filter(|result| keep[result.index()]);
        let new = Builder::before(op).op_like(op).operands(operands).results(kept().map(Value::ty)).regions_of(op);
        let new = self.build(new);
        for (old, new) in kept().zip(new.results()) {
            old.replace_all_uses(new);
        }
        self.erase(op);
        Some(())
    }

    /// Gives `op` other operands; those that it loses may now be dead.
    fn set_operands(&mut self, op: Op<'s>, operands: Vec<Value<'s>>) {
        self.touched.extend(op.operands().filter_map(Value::def));
        op.set_operands(operands);
        self.touch_all([op]);
    }
}

/// Starts an op before `like`, with its device and private attributes.
fn placed_like(like: Op, kind: Kind) -> NewOp {
    Builder::before(like).op(kind).attrs(placement_attrs(like))
}

/// The items whose positions `keep` accepts.
fn kept<T>(items: impl Iterator<Item = T>, keep: &[bool]) -> Vec<T> {
    items.zip(keep).filter(|(_, keep)| **keep).map(|(item, _)| item).collect()
}
