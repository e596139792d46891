//! Shape rules of ops that only a host runs, where the op table has no formula, or one that says too little. A cluster
//! can receive their results only if it knows the shapes.

use tf_dialect::prelude::*;

use super::{Shapes, Site, all, one};
use crate::shapes::dims::{Dims, Shape, quotient, unknown_dims};

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let op = site.op;
    let joined = |first: &[i64], second: &[i64]| one([first, second].concat());
    match op.kind() {
        LookupTableFind | LookupTableFindV2 => all([looked_up(site)]),
        QueueDequeue | QueueDequeueV2 => dequeued(site, &[]),
        QueueDequeueMany | QueueDequeueManyV2 => dequeued(site, &[site.as_size(1)]),
        QueueDequeueUpTo | QueueDequeueUpToV2 => dequeued(site, &[DYNAMIC]),
        ParseExample
        | ParseExampleV2
        | ParseSingleExample
        | ParseSequenceExample
        | ParseSequenceExampleV2
        | ParseSingleSequenceExample => parsed_examples(site),
        DecodePaddedRaw => joined(site.dims(0)?, &[quotient(site.as_size(1), op.result(0).dtype().bytes()? as i64)]),
        StringJoin | Substr => site.broadcast(),
        Fingerprint => one([site.size(0, 0), 8]),
        UnsortedSegmentJoin => joined(&[site.as_size(2)], site.dims(0)?.get(site.dims(1)?.len()..)?),
        EditDistance => {
            let (hypothesis, truth) = (site.ints(2)?, site.ints(5)?);
            let (_, batch) = hypothesis.split_last()?;
            one(batch.iter().zip(truth).map(|(&a, b)| a.max(b).max(DYNAMIC)))
        }

        DecodeImage if op.attr_or_default("expand_animations")?.as_bool() == Some(false) => {
            one([DYNAMIC, DYNAMIC, site.positive_attr("channels").unwrap_or(DYNAMIC)])
        }
        AdjustContrast | DrawBoundingBoxes | MatrixExponential | RandomIndexShuffle => site.each(site.shape(0)),
        FractionalAvgPool | FractionalMaxPool => {
            let ratios = op.attr("pooling_ratio")?.as_array()?;
            let pooled = |(size, ratio): (i64, &Attr)| match ratio.as_float() {
                // The kernel divides in single precision.
                Some(ratio) if size >= 0 && ratio >= 1.0 => (size as f32 / ratio as f32) as i64,
                _ => DYNAMIC,
            };
            let dims = site.of_rank(0, ratios.len())?.into_iter().zip(ratios).map(pooled).collect();
            all([Some(dims), Some(unknown_dims(1)), Some(unknown_dims(1))])
        }
        FractionalAvgPoolGrad => site.each(site.as_shape(0)),
        AudioSummary | ImageSummary | ResourceCountUpTo | StringFormat => one([]),

        Eig if op.attr_or_default("compute_v")?.as_bool()? => {
            all([Some(Dims::from_slice(site.dims(0)?.split_last()?.1)), site.shape(0)])
        }
        BlockLSTM | BlockLSTMV2 => {
            site.each(Some(Dims::from_slice(&[site.size(1, 0), site.size(1, 1), site.size(2, 1)])))
        }
        QuantizeV2 => all([site.shape(0)]),

        RandomGamma | RandomPoisson | RandomPoissonV2 => joined(&site.as_shape(0)?, site.dims(1)?),
        NonDeterministicInts => site.each(site.as_shape(0)),
        StatefulStandardNormal => site.each(site.as_shape(1)),

        CollectiveBcastSend | CollectiveGather | ImmutableConst | OutfeedDequeueV2 | ParallelConcat => {
            site.shapes_attr("shape")
        }
        OutfeedDequeueTupleV2 => site.shapes_attr("shapes"),
        GetElementAtIndex | ReduceDataset | UncompressElement => site.shapes_attr("output_shapes"),
        RecordInput => one([site.positive_attr("batch_size")?]),
        _ => None,
    }
}

/// The keys' shape, with that of one value in place of that of one key.
fn looked_up(site: &Site) -> Shape {
    let (keys, default) = (site.dims(1)?, site.dims(2)?);
    let handle = site.op.operand(0);
    let (key_rank, value) = match (handle.subtypes(), site.known.origin(handle).def()) {
        ([key, value], _) => (key.rank()?, value.shape()?),
        (_, Some(table))
            if matches!(table.kind(), Kind::MutableDenseHashTableV2 | Kind::AnonymousMutableDenseHashTable) =>
        {
            (table.operand(0).ty().rank()?, table.attr_or_default("value_shape")?.as_shape()??)
        }
        (_, Some(table)) if table.has_attr("value_shape") => (0, table.attr("value_shape")?.as_shape()??),
        // The default is one value, or else one for each key.
        _ if default.is_empty() => (0, default),
        _ if default.len() == 1 && !tf_dialect::types::compatible_shapes(Some(keys), Some(default)) => (0, default),
        _ => return None,
    };
    Some([&keys[..keys.len().checked_sub(key_rank)?], value].concat().into())
}

/// The shapes that the queue was declared to hold, each after `batch`.
fn dequeued(site: &Site, batch: &[i64]) -> Shapes {
    let handle = site.op.get_operand(0)?;
    let held = match site.known.origin(handle).def() {
        Some(queue) if queue.has_attr("shapes") => Site { op: queue, ..*site }.shapes_attr("shapes")?,
        _ => handle.subtypes().iter().map(|ty| ty.shape().map(Dims::from_slice)).collect(),
    };
    // A priority queue declares no shape for the priorities that it also gives.
    if held.len() != site.op.num_results() {
        return None;
    }
    all(held.into_iter().map(|shape| Some([batch, &shape?].concat().into())))
}

/// One example's features have the declared shapes, and a vector of examples adds an axis.
fn parsed_examples(site: &Site) -> Shapes {
    let batch = match site.op.kind() {
        Kind::ParseSingleExample | Kind::ParseSingleSequenceExample => Some(Dims::new()),
        Kind::ParseExample | Kind::ParseSequenceExample => site.of_rank(0, 1),
        _ => site.shape(0),
    };
    let dense = |attr: &'static str, steps: &[i64], position: usize| {
        let declared = site.op.attr(attr)?.as_array()?.get(position)?.as_shape()??;
        Some(Dims::from_vec([batch.as_deref()?, steps, declared].concat()))
    };
    let sparse_rank = |own: i64| batch.as_ref().map_or(DYNAMIC, |batch| batch.len() as i64 + own);
    let shape = |output: &str, position: usize| match output {
        "dense_values" => dense("dense_shapes", &[], position),
        "context_dense_values" => dense("context_dense_shapes", &[], position),
        "feature_list_dense_values" => dense("feature_list_dense_shapes", &[DYNAMIC], position),
        "feature_list_dense_lengths" => batch.clone(),
        "sparse_indices" | "context_sparse_indices" => Some(Dims::from_slice(&[DYNAMIC, sparse_rank(1)])),
        "feature_list_sparse_indices" => Some(Dims::from_slice(&[DYNAMIC, sparse_rank(2)])),
        "sparse_shapes" | "context_sparse_shapes" => Some(Dims::from_elem(sparse_rank(1), 1)),
        "feature_list_sparse_shapes" => Some(Dims::from_elem(sparse_rank(2), 1)),
        _ => Some(unknown_dims(1)),
    };
    let mut shapes = Few::new();
    for (output, results) in site.op.kind().def().outputs.iter().zip(site.op.result_segments()?) {
        shapes.extend((0..results.len()).map(|position| shape(output.name, position)));
    }
    Some(shapes)
}
