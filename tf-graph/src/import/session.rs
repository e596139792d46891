//! Writes a graph as it is, in the `tf_executor` dialect.

use tf_dialect::prelude::*;
use tf_dialect::types::{control, refine, token};

use super::graph::{Graph, NodeId, Port};

/// Fills `body`, and returns the graph's results.
pub fn write<'s>(graph: &Graph<'s>, body: Block<'s>) -> Result<Vec<Value<'s>>> {
    let cx = body.cx();
    let block = Block::new(cx, []);
    let mut ops: Vec<Option<Op>> = vec![None; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.plain_kind() == Kind::NextIteration) {
        let source = Builder::at_end(block).at(node.loc).op(Kind::NextIterationSource);
        ops[id] =
            Some(source.results([graph.ty(node.inputs[0]), token(cx), control(cx)]).attrs(node.placement()).build());
    }
    let value = |ops: &[Option<Op<'s>>], port: &Port| {
        ops[port.node].map_or_else(|| body.arg(port.node), |op| op.result(port.index))
    };
    let controls = |ops: &[Option<Op<'s>>], ids: &[NodeId]| -> Few<Value> {
        ids.iter().filter_map(|&id| ops[id]?.results().next_back()).collect()
    };
    for id in graph.sorted()?.into_iter().filter(|&id| id >= graph.num_parameters) {
        let node = &graph.nodes[id];
        let b = Builder::at_end(block).at(node.loc);
        let inputs: Few<Value> = node.inputs.iter().map(|port| value(&ops, port)).collect();
        let controls = controls(&ops, &node.controls);
        let kind = match node.plain_kind() {
            Kind::Switch => Kind::ExecSwitch,
            Kind::_SwitchN => Kind::ExecSwitchN,
            Kind::Merge => Kind::ExecMerge,
            Kind::Enter => Kind::ExecEnter,
            Kind::Exit => Kind::ExecExit,
            Kind::LoopCond => Kind::ExecLoopCond,
            Kind::ControlTrigger => Kind::ExecControlTrigger,
            Kind::NextIteration => {
                let token = ops[id].expect("made above").result(1);
                b.op(Kind::NextIterationSink)
                    .operand(token)
                    .operands(inputs)
                    .operands(controls)
                    .attrs(node.placement())
                    .build();
                continue;
            }
            _ => {
                ops[id] = Some(b.island_around(controls, node.build(b, inputs)).op());
                continue;
            }
        };
        let attrs = node.attrs.iter().copied().filter(|&(key, _)| key != "T" && key != "N");
        // Shape inference stops at these nodes, so what they merely pass on takes its type here.
        let passed = if kind == Kind::ExecMerge { None } else { inputs.first().map(|input| input.ty()) };
        let refined = |&ty: &Type<'s>| match passed {
            Some(passed) if !ty.is_ref() => refine(ty, passed.without_ref()).unwrap_or(ty),
            _ => ty,
        };
        let op = b.op(kind).operands(inputs).operands(controls).results(node.outputs.iter().map(refined));
        ops[id] = Some(op.result(control(cx)).attrs(attrs).build());
    }
    let results: Vec<Value> = graph.results.iter().map(|port| value(&ops, port)).collect();
    Builder::at_end(block).effect(Kind::Fetch, results.iter().copied().chain(controls(&ops, &graph.targets)));
    let op = Builder::at_end(body).op(Kind::Graph).results(results.iter().map(|value| value.ty())).region([block]);
    Ok(op.build().results().collect())
}
