//! Makes one island of several.

use tf_dialect::prelude::*;

/// Replaces islands that follow each other in a graph with a single one.
pub fn merge<'s>(islands: &[Op<'s>]) {
    let members: Set<Op> = islands.iter().copied().collect();
    let control_of = |island: Op<'s>| island.result(island.num_results() - 1);
    let body = Block::new(islands[0].cx(), []);
    let inside = Builder::at_end(body).at(islands[0].loc());
    let controls = islands.iter().flat_map(|island| island.operands());
    let controls: IndexSet<Value> = controls.filter(|c| c.def().is_none_or(|def| !members.contains(&def))).collect();
    for &island in islands {
        island.set_operands([]);
        for op in island.body().ops_without_terminator() {
            inside.insert(op);
        }
    }
    let is_inside = |op: Op| op.ancestor_in(body).is_some() || op.parent().is_some_and(|p| members.contains(&p));
    let (mut escaping, mut yielded) = (Vec::new(), Vec::new());
    for &island in islands {
        for (result, value) in island.results().zip(island.body().terminator().operands()) {
            result.replace_uses_if(value, |operand| is_inside(operand.op));
            if !result.is_unused() {
                escaping.push(result);
                yielded.push(value);
            }
        }
    }
    let types = escaping.iter().map(|result| result.ty()).chain([control_of(islands[0]).ty()]);
    inside.op(Kind::IslandYield).operands(yielded).build();
    let merged = Builder::before(islands[0]).op(Kind::Island).operands(controls).results(types).region([body]).build();
    for (old, new) in escaping.iter().zip(merged.results()) {
        old.replace_all_uses(new);
    }
    for &island in islands {
        control_of(island).replace_all_uses(control_of(merged));
        island.erase();
    }
    for user in control_of(merged).users().into_iter().collect::<IndexSet<Op>>() {
        let mut seen = false;
        let operands = user.operands().filter(|&v| v != control_of(merged) || !std::mem::replace(&mut seen, true));
        user.set_operands(operands);
    }
}
