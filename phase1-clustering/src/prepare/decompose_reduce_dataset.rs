//! Spells out a `tf.ReduceDataset` whose function is compiled for a TPU, so that the function becomes a cluster.
//! ```text
//! %iterator = AnonymousIteratorV3; MakeIterator(%dataset, %iterator)
//! while (more) { %next = IteratorGetNextAsOptional(%iterator); more = has value; if (more) state = f(state, value) }
//! ```

use tf_dialect::prelude::*;
use tf_transforms::edit::attrs_named;

pub const PASS: Pass =
    Pass::module("tf-decompose-reduce-dataset", "Rewrites a compiled ReduceDataset as a loop over an iterator", run);

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    for op in module.ops_of(Kind::ReduceDataset) {
        if op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU") {
            let Some(reducer) = symbols.callee(op, "f") else { bail!(op, "names no function with a body in 'f'") };
            decompose(op, reducer)?;
        }
    }
    Ok(())
}

fn decompose<'s>(op: Op<'s>, reducer: Func<'s>) -> Result<()> {
    let cx = op.cx();
    let (states, parameters) = (op.num_results(), reducer.input_types());
    let fits = |others: &usize| states + others <= parameters.len() && reducer.output_types().len() == states;
    let Some(others) = (op.num_operands() - 1).checked_sub(states).filter(fits) else {
        bail!(op, "does not fit the signature of @{}", reducer.symbol());
    };
    let elements = &parameters[states..parameters.len() - others];
    let shapes = Attr::array(cx, elements.iter().map(|ty| tf_dialect::attrs::shape(cx, ty.shape())));
    let types = Attr::array(cx, elements.iter().map(|ty| ty.element()));
    let of_elements = |new: ir::NewOp<'s>, result: DType| {
        new.attr("output_shapes", shapes).attr("output_types", types).result(result.scalar(cx)).value()
    };

    let b = Builder::before(op);
    let end_of = |block: Block<'s>| Builder::at_end(block).at(op.loc());
    let iterator = of_elements(b.op(Kind::AnonymousIteratorV3), DType::Resource);
    b.effect(Kind::MakeIterator, [op.operand(0), iterator]);
    let carried: Vec<Value> = [b.scalar(DType::Bool, 1)].into_iter().chain(op.operands().skip(1)).collect();
    let new_block = || Block::new(cx, carried.iter().map(|value| value.ty()));
    let (condition, body) = (new_block(), new_block());
    end_of(condition).effect(Kind::Yield, [condition.arg(0)]);

    let args: Vec<Value> = body.args().collect();
    let (state, others) = args[1..].split_at(states);
    let next = of_elements(end_of(body).op(Kind::IteratorGetNextAsOptional).operand(iterator), DType::Variant);
    let more = end_of(body).simple(Kind::OptionalHasValue, [next], DType::Bool.scalar(cx));
    let (step, stop) = (Block::new(cx, []), Block::new(cx, []));
    let element = end_of(step).op(Kind::OptionalGetValue).operand(next).results(elements.iter().copied()).build();
    let passed = state.iter().copied().chain(element.results()).chain(others.iter().copied());
    let passed: Vec<Value> = passed.zip(parameters).map(|(value, &ty)| end_of(step).cast(value, ty)).collect();
    let call = end_of(step)
        .op(Kind::Call)
        .attr("callee", reducer.reference())
        .operands(passed)
        .results(reducer.output_types().iter().copied());
    let call = call.attrs(attrs_named(op, &[names::COMPILE_DEVICE_TYPE, names::DEVICE])).build();
    end_of(step).effect(Kind::Yield, call.results());
    end_of(stop).effect(Kind::Yield, state.iter().copied());
    let stateful = |new: ir::NewOp<'s>| new.attr("is_stateless", false).attr(names::LOWER_TO_SWITCH, true);
    let updated = stateful(end_of(body).op(Kind::IfRegion))
        .operand(more)
        .results(op.result_types())
        .region([step])
        .region([stop])
        .build();
    end_of(body).effect(Kind::Yield, [more].into_iter().chain(updated.results()).chain(others.iter().copied()));

    let repeat = stateful(b.op(Kind::WhileRegion)).attr("parallel_iterations", 10i64).results(body.arg_types());
    op.replace_with(repeat.operands(carried).region([condition]).region([body]).build().results().skip(1));
    Ok(())
}
