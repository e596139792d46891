//! Splits a function with no marks between the host and clusters, each of which becomes a call.
//! ```text
//! %pixels = tf.DecodePng(%file)              %pixels = tf.DecodePng(%file)
//! %scores = tf.MatMul(tf.Cast(%pixels))  =>  %best = call @cluster(%pixels)
//! %best   = tf.ArgMax(%scores)               %label = tf.LookupTableFindV2(%best)
//! %label  = tf.LookupTableFindV2(%best)
//! ```
//! `obstacles` names the ops that stay on the host whatever their operands are, `order` finds what each op must follow,
//! and `stages` makes host and device take turns. `outline` copies each turn of the device into a function, which is
//! lowered. The ops that lowering refuses join the host's, and the block is staged again. A branch or a loop that
//! stays on the host has its own blocks split in the same way.

mod obstacles;
mod order;
mod outline;
mod stages;

use hlo::Program;
use ir::Driver;
pub use obstacles::{Reason, is_check, is_only_for_hosts};
use order::Order;
use outline::{Outlined, Sizes};
use phase2_lowering::{LoweringOptions, Options};
use stages::{Stages, Work};
use tf_dialect::prelude::*;
use tf_transforms::aliases::{Aliases, Passthroughs};
use tf_transforms::control_flow::to_regions;
use tf_transforms::executor::{prune_graph, to_functional};
use tf_transforms::{calls, canonicalize, effects, inline, one_use, shapes};

/// Once a block has been staged this often, a cluster that is refused again stays on the host as a whole.
const MOST_ROUNDS: usize = 8;

/// What is going to run the clusters.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Runner {
    /// TensorFlow compiles each function with its own XLA kernels.
    XlaLaunch,
    /// TensorFlow runs each function's StableHLO.
    XlaCallModule,
    /// The user runs the StableHLO, with no host program.
    User,
}

/// What [`run`] has done.
#[derive(Default)]
pub struct Split<'s> {
    /// Those of a block in the order in which they run, and then those of the blocks within.
    pub clusters: Vec<Cluster<'s>>,
    /// The ops that are left to the host, constants and identities aside.
    pub host_ops: Vec<(Op<'s>, Reason)>,
}

/// One turn of the device.
pub struct Cluster<'s> {
    /// What has replaced its ops.
    pub call: Op<'s>,
    /// The callee.
    pub func: Func<'s>,
    /// The callee, lowered.
    pub program: Program,
}

/// Brings all of a function's ops into its own blocks, with their shapes, as [`run`] needs them.
pub fn prepare(driver: &Driver, module: Module) -> Result<()> {
    driver.run(module, &[prune_graph::PASS, to_functional::PASS, one_use::PASS, shapes::PASS])?;
    let symbols = SymbolTable::new(module);
    for call in module.find_all(|op| obstacles::is_compiled_call(&symbols, op)) {
        call.set_attr(inline::NO_INLINE, true);
    }
    driver.run(module, &[to_regions::PASS, inline::PASS])?;
    module.walk(state_implied_ranks);
    driver.run(module, &[shapes::PASS, canonicalize::PASS])
}

/// A cluster cannot take a tensor of unknown rank, but these ops would fail for any rank but one.
fn state_implied_ranks(op: Op) {
    let rank = match op.kind() {
        Kind::MatMul => 2,
        Kind::Conv2D | Kind::DepthwiseConv2dNative => 4,
        _ => return,
    };
    for (index, operand) in op.operands().enumerate().filter(|(_, operand)| operand.ty().rank().is_none()) {
        let shape = vec![DYNAMIC; rank];
        let stated = Builder::before(op).op(Kind::EnsureShape).operand(operand).result(operand.ty().with_shape(&shape));
        op.set_operand(index, stated.attr("shape", tf_dialect::attrs::shape(op.cx(), Some(&shape))).value());
    }
}

/// Splits `entry`. The clusters are named after `name`.
pub fn run<'s>(entry: Func<'s>, name: &str, runner: Runner, lowering: &LoweringOptions) -> Split<'s> {
    let module = Module::around(entry.op()).expect("a function is in a module");
    let options = Options { chosen: lowering.clone(), ..Options::default() };
    let (symbols, passthroughs) = (SymbolTable::new(module), Passthroughs::of(module));
    let most_work = entry.body().ops().map(Work::of).max().unwrap_or(Work::None);
    let mut splitter = Splitter {
        symbols,
        options,
        runner,
        name: format!("{name}_cluster"),
        least_work: most_work.max(Work::Counting),
        sizes: Sizes::default(),
        done: Split::default(),
    };
    let mut funcs = vec![entry];
    while let Some(func) = funcs.pop() {
        forward_handles(&passthroughs, func);
        let aliases = Aliases::new(&passthroughs, func);
        let mut blocks = vec![func.body()];
        while let Some(block) = blocks.pop() {
            for op in splitter.split_block(block, &aliases).into_iter().rev() {
                if matches!(op.kind(), Kind::IfRegion | Kind::CaseRegion | Kind::WhileRegion) {
                    blocks.extend(op.blocks());
                }
                funcs.extend(obstacles::plain_callee(&splitter.symbols, op));
            }
        }
        erase_unused(func);
    }
    splitter.done.host_ops.retain(|(op, _)| !op.is_erased() && !matches!(op.kind(), Kind::Const | Kind::Identity));
    splitter.done
}

/// A handle cannot come out of a cluster, so its users take it from where it first was.
fn forward_handles<'s>(passthroughs: &Passthroughs<'s>, func: Func<'s>) {
    func.walk(|op| {
        for (index, handle) in op.operands().enumerate().filter(|(_, operand)| operand.is_resource()) {
            op.set_operand(index, passthroughs.origin(handle));
        }
    });
}

/// Drops the constants and sizes of which only the clusters' copies are used.
fn erase_unused(func: Func) {
    for op in func.find_all(|op| op.is_tf() && op.num_results() > 0 && op.num_regions() == 0).into_iter().rev() {
        if op.is_unused() && effects::is_pure(op) && !calls::may_name_functions(op) {
            op.erase();
        }
    }
}

struct Splitter<'s> {
    symbols: SymbolTable<'s>,
    options: Options,
    runner: Runner,
    name: String,
    /// What a part must do to be worth a cluster.
    least_work: Work,
    sizes: Sizes<'s>,
    done: Split<'s>,
}

impl<'s> Splitter<'s> {
    /// Returns the ops that stay on the host.
    fn split_block(&mut self, block: Block<'s>, aliases: &Aliases<'s>) -> Vec<Op<'s>> {
        let order = Order::of(block, aliases);
        order.ops.iter().for_each(|&op| self.sizes.note(op, self.runner));
        let mut reasons: Vec<Option<Reason>> =
            order.ops.iter().map(|&op| obstacles::of(&self.symbols, &self.sizes, op, self.runner)).collect();
        let mut round = 0;
        let (stages, lowered) = loop {
            round += 1;
            let stages = Stages::assign(&order, &mut reasons, self.least_work);
            let outlined = outline::all(&order, &stages, &self.sizes);
            let count = outlined.len();
            let mut lowered = Vec::new();
            for cluster in outlined {
                let name = format!("{}_{}", self.name, self.done.clusters.len() + lowered.len());
                let func = Func::new(&name, cluster.body, cluster.loc(&order));
                match phase2_lowering::lower(&self.symbols, func, &self.options) {
                    Ok(program) => lowered.push((cluster, func, program)),
                    Err(error) => self.refuse(&cluster, func, error, round, &mut reasons),
                }
            }
            if lowered.len() == count {
                break (stages, lowered);
            }
        };

        let mut calls = Vec::new();
        for (cluster, func, program) in lowered {
            let func = self.symbols.insert(func);
            func.set_public(false);
            let call = cluster.call(block, func);
            self.done.clusters.push(Cluster { call, func, program });
            calls.push((cluster, call));
        }
        outline::replace(&order, &stages, &calls);
        let on_host = (0..order.ops.len()).filter(|&index| !stages.is_on_device(index));
        let ops = on_host.clone().map(|index| order.ops[index]).collect();
        let with_reason = |index: usize| (order.ops[index], reasons[index].take().unwrap_or(Reason::TooLittleWork));
        self.done.host_ops.extend(on_host.map(with_reason));
        ops
    }

    /// Gives a reason to the ops that keep a cluster from being lowered.
    fn refuse(
        &mut self,
        cluster: &Outlined<'s>,
        func: Func<'s>,
        error: Error,
        round: usize,
        reasons: &mut [Option<Reason>],
    ) {
        let refusals =
            if round < MOST_ROUNDS { phase2_lowering::refusals(&self.symbols, func, &self.options) } else { vec![] };
        if refusals.is_empty() {
            let reason = Reason::WithCluster(error.diagnostics()[0].sentence());
            cluster.members.iter().for_each(|&member| reasons[member] = Some(reason.clone()));
        }
        for (position, error) in refusals {
            match cluster.originals[position] {
                outline::Original::Member(member) => reasons[member] = Some(Reason::Refused(error)),
                outline::Original::Size(op) => self.sizes.forget(op),
            }
        }
    }
}
