//! Dissolving replicates into plain ops with devices.

use tf_dialect::limits;
use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;
use tpu_metadata::{DeviceName, aliases};

/// The value of [`names::PARALLEL_IDS`] within a branch, given that around it.
pub fn nested_ids(outer: Option<&str>, prefix: char, group: usize, branch: usize) -> String {
    let separator = if outer.is_some() { "," } else { "" };
    format!("{}{separator}{prefix}{group}:{branch}", outer.unwrap_or_default())
}

/// Whether ops of this kind feed the embedding queue of one particular TPU.
pub fn enqueues_on_one_tpu(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        EnqueueTPUEmbeddingSparseTensorBatch
            | EnqueueTPUEmbeddingRaggedTensorBatch
            | EnqueueTPUEmbeddingArbitraryTensorBatch
    )
}

/// A copy of a replicate's ops for one replica, in a block without a terminator, and the values that it returns.
pub fn copy_replica(replicate: Replicate, replica: usize) -> Result<(Block, Vec<Value>)> {
    ensure!(replica > 0 || replicated_size(replicate.op()) <= limits::REPLICATED_OPS, replicate.op(),
        "expands to over {} host ops for its {} replicas", limits::REPLICATED_OPS, replicate.n();
        "use fewer replicas, or move the host's work into a function");
    let (body, copy) = (replicate.body(), Block::new(replicate.cx(), []));
    let mut mapping: Mapping = body.args().map(|arg| (arg, replicate.replica_operand(arg.index(), replica))).collect();
    for op in body.ops_without_terminator() {
        let own = Builder::at_end(copy).copy_mapped(op, &mut mapping);
        own.try_walk(|inner| specialize(replicate, replica, inner, (inner == own).then_some((op, &mut mapping))))?;
    }
    let returned = body.terminator().operands().map(|value| mapping.get(&value).copied().unwrap_or(value));
    Ok((copy, returned.collect()))
}

/// The number of ops that `op` stands for, once each replicate in it is copied out.
fn replicated_size(op: Op) -> usize {
    let inner = op.blocks().flat_map(Block::ops).map(replicated_size).fold(1, usize::saturating_add);
    inner.saturating_mul(Replicate::of(op).map_or(1, Replicate::n))
}

/// Fills in what an op's copy leaves to its replica. An op that is directly in the body comes with its original.
fn specialize<'s>(
    replicate: Replicate<'s>,
    replica: usize,
    op: Op<'s>,
    original: Option<(Op<'s>, &mut Mapping<'s>)>,
) -> Result<()> {
    let ordinal_of = |core| DeviceName::parse(replicate.replica_device(&aliases::core(core), replica)?.as_str()?)?.id;
    if op.is(Kind::_TPUDeviceOrdinalPlaceholder) {
        let core = op.required("logical_core", |core| usize::try_from(core.as_int()?).ok())?;
        let Some(ordinal) = ordinal_of(core) else {
            bail!(op, "needs the TPU of logical core {core}, which its replicate does not name";
                "run -tf-tpu-rewrite first")
        };
        let ordinal = Builder::before(op).scalar(DType::I64, ordinal.into());
        op.replace_with([ordinal]);
        if let Some((original, mapping)) = original {
            mapping.insert(original.result(0), ordinal);
        }
    } else if let Some(device) = op.device().and_then(|alias| replicate.replica_device(alias, replica)) {
        op.set_attr(names::DEVICE, device);
    }
    if enqueues_on_one_tpu(op.kind()) {
        op.set_attr(names::REPLICA_ID, replica as i64);
        if let Some(ordinal) = ordinal_of(0)
            && op.has_attr("device_ordinal")
        {
            op.set_attr("device_ordinal", i64::from(ordinal));
        }
    }
    Ok(())
}
