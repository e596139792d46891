//! Turns the regions of IfRegion, CaseRegion, WhileRegion and GeneratorDatasetRegion into functions.
//!
//! The values that the regions capture become operands, except for constants, which are copied in. Regions that only
//! call a function give way to that function, so that this undoes [`super::to_regions`].

use ir::NewOp;
use tf_dialect::prelude::*;

use crate::edit::{attrs_named, placement_attrs};
use tf_dialect::types::compatible;

/// The inverse of [`to_regions::PASS`](super::to_regions::PASS), since a GraphDef has no regions.
pub const PASS: Pass =
    Pass::module("tf-region-control-flow-to-functional", "Gives If, Case and While functions in place of regions", run);

/// Outlines each region as a function, which takes what the region captured as arguments.
pub fn run(module: Module) -> Result<()> {
    let mut outliner = Outliner { symbols: SymbolTable::new(module), name_counts: Map::default() };
    let mut ops = Vec::new();
    // Last function first, which gives the new functions the names and the order that TensorFlow gives them.
    for func in module.funcs().into_iter().rev() {
        func.walk_post(|op| {
            if op.num_regions() > 0 {
                ops.push(op);
            }
        });
    }
    for op in ops {
        match op.kind() {
            Kind::IfRegion => outliner.convert_if(op),
            Kind::CaseRegion => outliner.convert_case(op),
            Kind::WhileRegion => outliner.convert_while(op)?,
            Kind::GeneratorDatasetRegion => outliner.convert_generator(op)?,
            _ => {}
        }
    }
    module.modules().into_iter().try_for_each(run)
}

struct Outliner<'s> {
    symbols: SymbolTable<'s>,
    name_counts: Map<&'s str, usize>,
}

impl<'s> Outliner<'s> {
    fn convert_if(&mut self, op: Op<'s>) {
        let blocks = [op.region(0).entry(), op.region(1).entry()];
        let (functions, operands) = match blocks.map(|block| sole_call(block, false)) {
            [Some((then, args)), Some((otherwise, other_args))] if args == other_args => ([then, otherwise], args),
            _ => {
                let (mut stem, captured) = (None, captures(&blocks));
                let branches = [(blocks[0], "then", names::THEN_NAME), (blocks[1], "else", names::ELSE_NAME)];
                let functions = branches.map(|(block, role, name_attr)| {
                    let stated = op.str_attr(name_attr).filter(|name| !name.is_empty());
                    let name = match stated {
                        Some(name) => self.numbered(name),
                        None => format!("{}_{role}", stem.get_or_insert_with(|| self.stem(op))),
                    };
                    self.outline(block, &name, &captured, false)
                });
                (functions, Vec::from_iter(captured))
            }
        };
        let to_bool = op.operand(0).def_of(Kind::ToBool);
        let new = functional(op, Kind::If).operand(to_bool.unwrap_or(op).operand(0)).operands(operands);
        op.replace_with(new.attr("then_branch", functions[0]).attr("else_branch", functions[1]).build().results());
        to_bool.into_iter().filter(|to_bool| to_bool.is_unused()).for_each(Op::erase);
    }

    fn convert_case(&mut self, op: Op<'s>) {
        let blocks: Vec<Block> = op.blocks().collect();
        let (stem, captured) = (self.stem(op), captures(&blocks));
        let outline = |(index, &block)| self.outline(block, &format!("{stem}_branch{index}"), &captured, false);
        let branches: Vec<Attr> = blocks.iter().enumerate().map(outline).collect();
        let new = functional(op, Kind::Case).operand(op.operand(0)).operands(captured);
        op.replace_with(new.attr("branches", Attr::array(op.cx(), branches)).build().results());
    }

    fn convert_while(&mut self, op: Op<'s>) -> Result<()> {
        let (cond, body) = (op.region(0).entry(), op.region(1).entry());
        let yielded = cond.terminator();
        ensure!(
            yielded.num_operands() == 1 || yielded.operands().skip(1).eq(cond.args()),
            op,
            "has a condition that changes the loop's variables, which a functional While cannot express"
        );
        yielded.set_operands([yielded.operand(0)]);
        let mut captured = IndexSet::default();
        let functions = match (call_on_own_args(cond, true), call_on_own_args(body, false)) {
            (Some(cond), Some(body)) => [cond, body],
            _ => {
                let stem = self.stem(op);
                captured = captures(&[cond, body]);
                let cond = self.outline(cond, &format!("{stem}_cond"), &captured, false);
                [cond, self.outline(body, &format!("{stem}_body"), &captured, true)]
            }
        };
        let own = attrs_named(op, &["parallel_iterations", "shape_invariant"]);
        let new = functional(op, Kind::While).attr("parallel_iterations", 10i64).attrs(own);
        let new = new.results(captured.iter().map(|value| value.ty())).operands(op.operands().chain(captured));
        op.replace_with(new.attr("cond", functions[0]).attr("body", functions[1]).build().results());
        Ok(())
    }

    fn convert_generator(&mut self, op: Op<'s>) -> Result<()> {
        let sizes = op.attr(names::OPERAND_SEGMENT_SIZES).and_then(Attr::as_ints).unwrap_or_default();
        ensure!(sizes.len() == 3 && op.blocks().count() == 3, op, "needs three operand segments and three regions");
        let stem = self.stem(op);
        let mut new = Builder::before(op).op(Kind::GeneratorDataset).attrs(op.attrs()).results(op.result_types());
        let (mut operands, mut new_sizes) = (op.operands(), Vec::new());
        let roles = [("init", "init_func"), ("next", "next_func"), ("finalize", "finalize_func")];
        for ((block, (role, attr)), size) in op.blocks().zip(roles).zip(sizes) {
            let mut captured = IndexSet::default();
            let function = call_on_own_args(block, false).unwrap_or_else(|| {
                captured = captures(&[block]);
                self.outline(block, &format!("{stem}_{role}"), &captured, false)
            });
            new_sizes.push(size as i32 + captured.len() as i32);
            new = new.operands(operands.by_ref().take(size as usize).chain(captured));
            new = new.attr(attr, function);
        }
        let new = new.attr(names::OPERAND_SEGMENT_SIZES, Attr::i32_array(op.cx(), &new_sizes));
        op.replace_with(new.build().results());
        Ok(())
    }

    /// The start of the names of an op's functions: its node's name or else its own.
    fn stem(&mut self, op: Op<'s>) -> String {
        self.numbered(op.loc().node_name().unwrap_or(op.name().as_str()))
    }

    /// A name, with a number from its second use on.
    fn numbered(&mut self, name: &'s str) -> String {
        let count = self.name_counts.entry(name).or_default();
        *count += 1;
        if *count == 1 { name.into() } else { format!("{name}{}", *count - 1) }
    }

    /// Makes `block` the body of a new function that also takes, and perhaps returns, the captured values.
    fn outline(
        &mut self,
        block: Block<'s>,
        name: &str,
        captured: &IndexSet<Value<'s>>,
        returns_captured: bool,
    ) -> Attr<'s> {
        let args: Vec<Value> = captured.iter().map(|value| block.add_arg(value.ty())).collect();
        let mapping: Mapping = captured.iter().copied().zip(args.iter().copied()).collect();
        for op in block.ops() {
            op.remap_operands(&mapping);
        }
        let yielded = block.terminator();
        let passed_on = if returns_captured { args } else { Vec::new() };
        let returned = yielded.operands().chain(passed_on);
        Builder::before(yielded).op(Kind::Return).operands(returned).build();
        yielded.erase();
        let func = Func::new(name, block, block.parent_op().map_or(yielded.loc(), Op::loc));
        let first = Builder::at_start(self.symbols.module().body());
        self.symbols.insert_at(first, func).reference()
    }
}

fn functional(op: Op, kind: Kind) -> NewOp {
    let new = Builder::before(op).op(kind).results(op.result_types()).attrs(placement_attrs(op));
    new.attr("is_stateless", op.flag("is_stateless")).attr(names::PROPAGATE_CONSTANTS, true)
}

/// The outer values that the blocks use, once each block has its own copy of the constants among them.
fn captures<'s>(blocks: &[Block<'s>]) -> IndexSet<Value<'s>> {
    let mut captured = IndexSet::default();
    for &block in blocks {
        let owner = block.parent_op().expect("the block of a region");
        let mut copies = Mapping::default();
        for outermost in block.ops() {
            outermost.walk_post(|op| {
                for (index, value) in op.operands().enumerate().filter(|(_, value)| !value.is_defined_in(owner)) {
                    let Some(constant) = value.def().filter(|def| def.kind().has(Traits::CONSTANT)) else {
                        captured.insert(value);
                        continue;
                    };
                    let copy = copies.entry(value).or_insert_with(|| Builder::at_start(block).copy(constant).result(0));
                    op.set_operand(index, *copy);
                }
            });
        }
    }
    captured
}

/// The callee and arguments, if all that the block does is cast shapes, call a function and yield its results.
fn sole_call<'s>(block: Block<'s>, allow_to_bool: bool) -> Option<(Attr<'s>, Vec<Value<'s>>)> {
    let mut ops = block.ops().rev();
    let (mut consumer, mut call) = (ops.next()?, ops.next()?);
    if allow_to_bool && call.kind() == Kind::ToBool && consumer.operands().eq(call.results()) {
        (consumer, call) = (call, ops.next()?);
    }
    let keeps_values =
        |op: Op| op.kind() == Kind::Cast && !op.flag("Truncate") && compatible(op.operand(0).ty(), op.result(0).ty());
    if call.kind() != Kind::Call || !consumer.operands().eq(call.results()) || !ops.all(keeps_values) {
        return None;
    }
    let uncast = |mut value: Value<'s>| {
        while let Some(cast) = value.def().filter(|def| def.parent_block() == Some(block)) {
            value = cast.operand(0);
        }
        value
    };
    Some((call.attr("callee")?, call.operands().map(uncast).collect()))
}

fn call_on_own_args(block: Block, allow_to_bool: bool) -> Option<Attr> {
    sole_call(block, allow_to_bool).filter(|(_, args)| args.iter().copied().eq(block.args())).map(|(callee, _)| callee)
}
