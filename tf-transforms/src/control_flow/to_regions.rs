//! Gives If, Case, While and GeneratorDataset regions, each of which calls the function that the op named.
//! ```text
//!                                             %r = tf.IfRegion(%p) {
//! %r = tf.If(%p, %x) {then = @a, else = @b}     tf.Yield(call @a(%x))
//!                                        =>   }, {
//!                                               tf.Yield(call @b(%x))
//!                                             }
//! ```

use ir::Options;
use tf_dialect::prelude::*;

use crate::edit::{attrs_named, placement_attrs};

/// Each new region only calls the old function; inlining then fills it.
pub const PASS: Pass = Pass::module_with_options(
    "tf-functional-control-flow-to-regions",
    "Gives If, Case and While regions in place of functions",
    &["allow-passthrough-args"],
    run,
);

fn run(module: Module, options: Options) -> Result<()> {
    let forward_args = options.flag("allow-passthrough-args", false)?;
    let symbols = SymbolTable::new(module);
    for func in module.funcs() {
        for op in func.ops_of_any([Kind::If, Kind::Case, Kind::While, Kind::GeneratorDataset]) {
            convert(&symbols, op, forward_args)?;
        }
    }
    module.modules().into_iter().try_for_each(|inner| run(inner, options))
}

fn convert<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, forward_args: bool) -> Result<()> {
    let kind = op.kind();
    let resolve = |reference: Option<Attr<'s>>| {
        let missing = || op.error("names a function that the module does not have");
        reference.and_then(|reference| symbols.resolve(reference)).ok_or_else(missing)
    };
    let named = |name: &'static str| resolve(op.attr(name));
    let copied = |names: &[&str]| attrs_named(op, names);
    let start = |kind: Kind| Builder::before(op).op(kind).results(op.result_types()).attrs(placement_attrs(op));
    let passed: Vec<Value> = op.operands().skip(1).collect();
    let converted = match kind {
        Kind::If => {
            let (then, otherwise) = (named("then_branch")?, named("else_branch")?);
            start(Kind::IfRegion)
                .operand(to_predicate(Builder::before(op), op.operand(0), placement_attrs(op)))
                .attrs(copied(&["is_stateless"]))
                .attr(names::THEN_NAME, then.symbol())
                .attr(names::ELSE_NAME, otherwise.symbol())
                .region([calling(op, then, Some(&passed))?])
                .region([calling(op, otherwise, Some(&passed))?])
        }
        Kind::Case => {
            let mut case = start(Kind::CaseRegion).operand(op.operand(0)).attrs(copied(&["is_stateless"]));
            for &branch in op.attr("branches").and_then(Attr::as_array).unwrap_or_default() {
                case = case.region([calling(op, resolve(Some(branch))?, Some(&passed))?]);
            }
            case
        }
        Kind::While => {
            let cond = calling(op, named("cond")?, None)?;
            let yielded = cond.terminator();
            ensure!(yielded.num_operands() == 1, op, "has a condition that does not return exactly one value");
            let predicate = to_predicate(Builder::before(yielded), yielded.operand(0), []);
            let mut operands = vec![predicate];
            if forward_args {
                operands.extend(cond.args());
            }
            yielded.set_operands(operands);
            start(Kind::WhileRegion)
                .operands(op.operands())
                .attr("parallel_iterations", 10i64)
                .attrs(copied(&["is_stateless", "parallel_iterations", "shape_invariant"]))
                .region([cond])
                .region([calling(op, named("body")?, None)?])
        }
        _ => {
            let own = copied(&["metadata", "operandSegmentSizes", "output_shapes", "output_types"]);
            let mut dataset = start(Kind::GeneratorDatasetRegion).operands(op.operands()).attrs(own);
            for name in ["init_func", "next_func", "finalize_func"] {
                dataset = dataset.region([calling(op, named(name)?, None)?]);
            }
            dataset
        }
    };
    op.replace_with(converted.build().results());
    Ok(())
}

/// A block that yields what `callee` returns for `args`, or else for the block's own arguments.
fn calling<'s>(op: Op<'s>, callee: Func<'s>, args: Option<&[Value<'s>]>) -> Result<Block<'s>> {
    let inputs = callee.input_types();
    let parameters = if args.is_some() { &[] } else { inputs };
    let block = Block::new(op.cx(), parameters.iter().copied());
    let args = args.map_or_else(|| block.args().collect(), <[Value]>::to_vec);
    ensure!(
        args.len() == inputs.len(),
        op,
        "passes {} values to @{}, which takes {}",
        args.len(),
        callee.symbol(),
        inputs.len()
    );
    let builder = Builder::at_end(block).at(op.loc());
    let args: Vec<Value> = args.into_iter().zip(inputs).map(|(arg, &ty)| builder.cast(arg, ty)).collect();
    let call = builder.op(Kind::Call).operands(args).results(callee.output_types().iter().copied());
    let results = call.attr("callee", callee.reference()).build().results();
    builder.op(Kind::Yield).operands(results).build();
    Ok(block)
}

/// The region forms take only a scalar boolean as their condition.
fn to_predicate<'s>(
    builder: Builder<'s>,
    condition: Value<'s>,
    attrs: impl IntoIterator<Item = (ir::Name<'s>, Attr<'s>)>,
) -> Value<'s> {
    let predicate = Type::ranked(&[], Type::int(builder.cx(), 1));
    if condition.ty() == predicate {
        return condition;
    }
    builder.op(Kind::ToBool).operand(condition).result(predicate).attrs(attrs).value()
}
