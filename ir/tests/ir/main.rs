//! The IR on its own, with ops that mean nothing.

mod editing;
mod parallel;
mod sessions;

use ir::{Block, Builder, Context, Func, Loc, Module, Op, Type};

/// A module whose functions `@f0`, `@f1`... each pass their argument through a chain of `test.step` ops.
fn chains(cx: Context, funcs: usize, steps: usize) -> Module {
    let module = Module::new(cx, Loc::unknown());
    for index in 0..funcs {
        let body = Block::new(cx, [Type::int(cx, 32)]);
        let (b, mut value) = (Builder::at_end(body), body.arg(0));
        for step in 0..steps {
            value = b.op("test.step").operand(value).result(value.ty()).attr("number", step as i64).value();
        }
        b.op("func.return").operand(value).build();
        Func::new(&format!("f{index}"), body, Loc::unknown()).move_to_end(module.body());
    }
    module
}

fn steps(func: Func) -> Vec<Op> {
    func.body().ops_without_terminator().collect()
}

fn numbers(func: Func) -> Vec<i64> {
    steps(func).iter().filter_map(|op| op.int_attr("number")).collect()
}

fn symbols(module: Module) -> Vec<String> {
    module.funcs().iter().map(|func| func.symbol().to_owned()).collect()
}
