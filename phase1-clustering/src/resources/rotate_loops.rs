//! Moves a loop condition that writes variables to where lifting can carry the writes: a condition has no results.
//! ```text
//! while (test(%x)) { %x = step(%x) }   =>   %go = test(%x); while (%go) { %x = step(%x); %go = test(%x) }
//! ```

use tf_dialect::prelude::*;
use tf_transforms::edit::{append_operands, with_results};

pub const PASS: Pass =
    Pass::per_function("rotate-writing-conditions", "Moves loop conditions that write variables into the body", run);

fn run(func: Func) -> Result<()> {
    for repeat in func.ops_of(Kind::Cluster).into_iter().flat_map(|cluster| cluster.ops_of(Kind::WhileRegion)) {
        let test = repeat.region(0).entry();
        let has = |kind: Kind| test.ops().any(|op| op.find(|inner| inner.is(kind)).is_some());
        // Loops nested in conditions would double at each level.
        if has(Kind::AssignVariableOp) && !has(Kind::WhileRegion) && test.terminator().num_operands() == 1 {
            rotate(repeat, test, repeat.region(1).entry());
        }
    }
    Ok(())
}

fn rotate(repeat: Op, test: Block, body: Block) {
    let (decision, ty) = (test.terminator(), test.terminator().operand(0).ty());
    for user in [repeat, body.terminator()] {
        let b = Builder::before(user);
        let mut mapping: Mapping =
            test.args().zip(user.operands()).map(|(arg, x)| (arg, b.cast(x, arg.ty()))).collect();
        for op in test.ops_without_terminator() {
            b.copy_mapped(op, &mut mapping);
        }
        append_operands(user, [mapping.get(&decision.operand(0)).copied().unwrap_or(decision.operand(0))]);
    }
    decision.set_operand(0, test.add_arg(ty));
    test.ops_without_terminator().rev().for_each(Op::erase);
    body.add_arg(ty);
    with_results(repeat, |_| true, [ty]);
}
