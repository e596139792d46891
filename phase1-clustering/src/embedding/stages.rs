//! Splits a training step into stages that can run as separate TPU programs.
//!
//! The front end marks the embedding lookups and their gradient updates. `Forward` is the lookups with all that they
//! need, `Backward` the updates with all that needs them, `Core` the rest of the cluster with all that needs it, and
//! `Host` what is left, such as the loop's counter. So values flow only from earlier stages to later ones. One that
//! differs between replicas leaves its stage through a `TPUReplicatedOutput`, and enters another through a
//! `TPUReplicatedInput`.

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_dialect::table::Access;
use tf_transforms::aliases::Passthroughs;
use tf_transforms::effects;

use crate::outline::functions::outline_as_call;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Host,
    Forward,
    Core,
    Backward,
}

/// A function whose ops are sorted into stages.
pub struct Step<'s> {
    pub func: Func<'s>,
    /// The ops of each stage, in order.
    pub stages: [Vec<Op<'s>>; 4],
    cluster: Option<Attr<'s>>,
    /// The cluster's metadata and compilation result, which are in no block: each program gets a copy.
    header: Few<Op<'s>>,
}

impl<'s> Step<'s> {
    /// Splits the function with the marked ops, if there are any.
    pub fn split(module: Module) -> Result<Option<Step>> {
        let marked = take_marks(module)?;
        let Some(&first) = marked.keys().next() else { return Ok(None) };
        let Some(func) = first.parent().and_then(Func::cast) else {
            bail!(first, "is an embedding op inside a region"; "call it directly in the step's function")
        };
        let cluster = first.attr(names::REPLICATION_INFO);
        let header = take_header(func, cluster)?;
        check_variables(func)?;
        let passthroughs = Passthroughs::of(module);
        for handle in func.body().ops().flat_map(Op::results).filter(|result| result.is_resource()) {
            handle.replace_uses_if(passthroughs.origin(handle), |operand| {
                !operand.op.is(Kind::Return) || passthroughs.origin(handle).ty() == handle.ty()
            });
        }
        let num_replicas = header[0].int_attr("num_replicas").unwrap_or(1);
        ensure!(
            (1..=tf_dialect::limits::REPLICAS as i64).contains(&num_replicas),
            header[0],
            "has {num_replicas} replicas"
        );
        let mut stage_of = assign(func, &marked)?;
        check_order(func, &stage_of)?;
        let stages = connect(func, &marked, &mut stage_of, num_replicas as usize);
        Ok(Some(Step { func, stages, cluster, header }))
    }

    pub fn ops(&self, stage: Stage) -> &[Op<'s>] {
        &self.stages[stage as usize]
    }

    pub fn cluster_name(&self) -> &'s str {
        self.cluster.and_then(Attr::as_str).unwrap_or_default()
    }

    /// Makes `ops` a cluster of their own, with metadata before them, and returns all its ops.
    pub fn as_cluster(&self, ops: &[Op<'s>], name: &str) -> Vec<Op<'s>> {
        let header = ops
            .first()
            .into_iter()
            .flat_map(|&first| self.header.iter().map(move |&op| Builder::before(first).copy(op)));
        let ops: Vec<Op> = header.chain(ops.iter().copied()).collect();
        for op in &ops {
            op.walk(|op| {
                let marks = [names::REPLICATION_INFO, names::COMPILATION_STATUS].into_iter();
                for mark in marks.filter(|&mark| op.has_attr(mark) && op.attr(mark) == self.cluster) {
                    op.set_attr(mark, name);
                }
            });
        }
        ops
    }
}

/// Moves `ops` into a new function, and calls it at `b`.
pub fn outline<'s>(symbols: &mut SymbolTable<'s>, b: Builder<'s>, ops: &[Op<'s>], name: &str) -> Op<'s> {
    let (call, func) = outline_as_call(b, ops, Kind::StatefulPartitionedCall, name);
    call.set_attr("f", symbols.insert(func).reference());
    call
}

/// The marked ops with their stages, the lookups first. They are all in one block and one cluster.
fn take_marks(module: Module) -> Result<IndexMap<Op, Stage>> {
    let mut marked = IndexMap::default();
    for op in
        module.find_with_attr(names::EMBEDDING_PIPELINING).into_iter().filter(|op| !op.kind().has(Traits::ISOLATED))
    {
        let stage = match op.remove_attr(names::EMBEDDING_PIPELINING).and_then(Attr::as_str).unwrap_or_default() {
            "forward" | "forward_sequential" => Stage::Forward,
            "backward" | "backward_sequential" => Stage::Backward,
            other => {
                bail!(op, "has _embedding_pipelining = '{other}'";
                    "it must be forward or backward, with or without _sequential")
            }
        };
        marked.insert(op, stage);
    }
    marked.sort_by_key(|_, stage| *stage);
    let Some((&first, &stage)) = marked.first() else { return Ok(marked) };
    ensure!(stage == Stage::Forward, first, "applies embedding gradients, but nothing looks embeddings up";
        "look them up in the same step");
    for &op in marked.keys() {
        let apart = |what| {
            Err(op
                .error(format_args!("is in another {what} than the first embedding lookup"))
                .note(first.loc(), "that is here"))
        };
        if op.block() != first.block() {
            return apart("function or region");
        } else if op.attr(names::REPLICATION_INFO) != first.attr(names::REPLICATION_INFO) {
            return apart("TPU cluster");
        }
    }
    Ok(marked)
}

fn take_header<'s>(func: Func<'s>, cluster: Option<Attr<'s>>) -> Result<Few<Op<'s>>> {
    let mut header = Few::new();
    for (kind, mark, fewest) in [
        (Kind::TPUReplicateMetadata, names::REPLICATION_INFO, 1),
        (Kind::TPUCompilationResult, names::COMPILATION_STATUS, 0),
    ] {
        let ops: Few<Op> = func.body().ops().filter(|op| op.is(kind)).collect();
        ensure!((fewest..=1).contains(&ops.len()), func.loc(), "a step with embeddings has {} {} ops, but needs one", ops.len(), kind.name();
            "run the whole step in one call of strategy.run");
        for op in ops {
            ensure!(op.attr(mark) == cluster, op, "is for another TPU cluster than the embedding ops are";
                "run the whole step in one call of strategy.run");
            let detached = Builder::detached(func.cx(), op.loc());
            header.push(if op.is_unused() { detached.insert(op) } else { detached.copy(op) });
        }
    }
    Ok(header)
}

/// Each stage must reach a variable through the same single handle.
fn check_variables(func: Func) -> Result<()> {
    for handle in func.args().filter(|arg| arg.is_resource()) {
        for (count, input) in handle.users().into_iter().filter(|user| user.is(Kind::TPUReplicatedInput)).enumerate() {
            ensure!(input.flag("is_packed"), input, "takes {} unpacked, which a step with embeddings cannot", Source::of(input.result(0));
                "create the variable in a TPUStrategy with packed variables on");
            ensure!(count == 0, input, "takes {}, as another tf.TPUReplicatedInput does", Source::of(input.operand(0));
                "pass the variable to the step once");
        }
    }
    Ok(())
}

/// Whether each stage that needs the op's result gets a copy of the op.
fn is_copied(op: Op, marked: &IndexMap<Op, Stage>) -> bool {
    use Kind::*;
    matches!(op.kind(), Const | TPUReplicatedInput | TPUPartitionedInput | TPUPartitionedInputV2)
        && !marked.contains_key(&op)
}

/// The ops of the function's body whose results `op` or its regions use.
fn sources(op: Op) -> Few<Op> {
    let mut sources = Few::new();
    op.walk(|inner| sources.extend(inner.operands().filter_map(Value::def).filter(|def| def.block() == op.block())));
    sources
}

/// The stage of each op; for one that is copied, the first in which it could run.
fn assign<'s>(func: Func<'s>, marked: &IndexMap<Op<'s>, Stage>) -> Result<Map<Op<'s>, Stage>> {
    let mut stage_of = Map::default();
    let mut pending: Vec<Op> =
        marked.iter().filter(|(_, stage)| **stage == Stage::Forward).map(|(&op, _)| op).collect();
    let mut forward = Set::default();
    while let Some(op) = pending.pop() {
        ensure!(
            marked.get(&op) != Some(&Stage::Backward),
            op,
            "applies embedding gradients, and a lookup of the same step needs its result"
        );
        if forward.insert(op) {
            pending.extend(sources(op));
        }
    }
    for op in func.body().ops_without_terminator() {
        let own = match marked.get(&op) {
            Some(&stage) => stage,
            None if is_copied(op, marked) => Stage::Host,
            None if forward.contains(&op) => Stage::Forward,
            None if op.has_attr(names::REPLICATION_INFO) || op.has_attr(names::COMPILATION_STATUS) => Stage::Core,
            None => Stage::Host,
        };
        stage_of.insert(op, sources(op).iter().map(|source| stage_of[source]).fold(own, Stage::max));
    }
    Ok(stage_of)
}

/// The function's argument behind a handle, or else the handle.
pub fn variable_of(handle: Value) -> Value {
    handle.def_of(Kind::TPUReplicatedInput).and_then(|input| input.get_operand(0)).unwrap_or(handle)
}

/// Fails if running the stages in order would swap a write of a resource with another access to it.
fn check_order(func: Func, stage_of: &Map<Op, Stage>) -> Result<()> {
    // For each resource, the op in the latest stage that has read it so far, and the one that has written it.
    let mut latest: Map<Value, [Option<Op>; 2]> = Map::default();
    for op in func.body().ops_without_terminator().filter(|&op| effects::has_known_effects(op) && !effects::is_pure(op))
    {
        for (handle, access) in effects::handle_accesses(op) {
            let (earlier, writes) = (latest.entry(variable_of(handle)).or_default(), access.contains(Access::WRITE));
            if let Some(other) =
                earlier[usize::from(!writes)..].iter().flatten().find(|other| stage_of[other] > stage_of[&op])
            {
                let error = op.error("must follow another use of its resource, but splitting the step around its embeddings puts it first");
                return Err(error
                    .note(other.loc(), "the other use is here")
                    .help("move it after the step, or to the step's start"));
            }
            let own = &mut earlier[usize::from(writes)];
            *own = own.filter(|other| stage_of[other] > stage_of[&op]).or(Some(op));
        }
    }
    Ok(())
}

/// Lists the ops of each stage, with the copies and the inputs and outputs that it needs.
fn connect<'s>(
    func: Func<'s>,
    marked: &IndexMap<Op<'s>, Stage>,
    stage_of: &mut Map<Op<'s>, Stage>,
    num_replicas: usize,
) -> [Vec<Op<'s>>; 4] {
    let (body, mut outputs) = (func.body(), Map::<Value, Op>::default());
    let (copied, mut pending): (Vec<Op>, Vec<Op>) =
        body.ops_without_terminator().partition(|&op| is_copied(op, marked));
    let mut within: Map<(Stage, Value), Value> = Map::default();
    pending.reverse();
    let originals: Set<Op> = copied.iter().copied().collect();
    while let Some(op) = pending.pop() {
        let stage = stage_of[&op];
        op.walk(|inner| {
            for (index, value) in inner.operands().enumerate() {
                let Some(source) = value.def().filter(|def| def.block() == body) else { continue };
                let crosses = stage_of[&source] != stage
                    && source.has_attr(names::REPLICATION_INFO)
                    && op.has_attr(names::REPLICATION_INFO);
                if !crosses && !originals.contains(&source) {
                    continue;
                }
                let local = *within.entry((stage, value)).or_insert_with(|| {
                    let new = if originals.contains(&source) {
                        pending.push(Builder::before(source).copy(source));
                        pending[pending.len() - 1]
                    } else {
                        let output = *outputs.entry(value).or_insert_with(|| {
                            let output = Builder::after(source).op(Kind::TPUReplicatedOutput).operand(value);
                            output.results(std::iter::repeat_n(value.ty(), num_replicas)).build()
                        });
                        stage_of.insert(output, stage_of[&source]);
                        Builder::after(output)
                            .op(Kind::TPUReplicatedInput)
                            .operands(output.results())
                            .result(value.ty())
                            .build()
                    };
                    stage_of.insert(new, stage);
                    new.result(0)
                });
                inner.set_operand(index, local);
            }
        });
    }
    // An original stays only if the function returns it.
    for op in copied.into_iter().rev() {
        if op.is_unused() {
            op.erase();
        }
    }
    let mut stages = [const { Vec::new() }; 4];
    for op in body.ops_without_terminator() {
        stages[stage_of[&op] as usize].push(op);
    }
    stages
}
