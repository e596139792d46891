//! Shape rules of the ops of the TPU's embedding engine and of SparseCore.

use prost::Message;
use tf_dialect::prelude::*;

use super::{Shapes, Site, all};
use crate::shapes::dims::{Dims, product};

/// SparseCore reads row pointers in groups of this many.
const ROW_POINTER_GROUP: u64 = 8;

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let op = site.op;
    match op.kind() {
        RecvTPUEmbeddingActivations | XlaRecvTPUEmbeddingActivations | XlaRecvTPUEmbeddingActivationsV2 => {
            activations(&Configuration::decode(op.attr("config")?.as_bytes()?).ok()?)
        }
        GetMinibatchesInCsrWithPhysicalReplica => sparse_rows(site, site.positive_attr("sample_count")?),
        ConvertToSparseCoreCsrWrappedCooTensor => {
            let cores = site.positive_attr("num_sc_per_chip")?;
            sparse_rows(site, product(site.positive_attr("sample_count_per_sc")?, cores))
        }
        TPUCopyWithDynamicShape => all((0..op.num_results()).map(|index| site.shape(index))),
        XlaSparseDenseMatmulGradWithCsrInput => all(op.inputs("tables").into_iter().map(shape_of)),
        XlaSparseDenseMatmulCustomCombinerOnTcGradWithCsrInput => {
            all(op.inputs("tables").into_iter().chain([op.input("weights")]).map(shape_of))
        }
        XlaSparseDenseMatmulCustomCombinerOnTcGradWithSgdAndCsrInput
        | XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdagradAndCsrInput
        | XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdagradMomentumAndCsrInput
        | XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdamAndCsrInput
        | XlaSparseDenseMatmulCustomCombinerOnTcGradWithFtrlAndCsrInput => {
            // The table and its optimizer's slots, and then the combiner's weights.
            let tables = std::iter::repeat_n(op.input("embedding_table"), op.num_results().checked_sub(1)?);
            all(tables.chain([op.input("weights")]).map(shape_of))
        }
        _ => None,
    }
}

fn shape_of(value: Value) -> Option<Dims> {
    value.ty().shape().map(Dims::from_slice)
}

/// A chip's batch as compressed sparse rows: the row pointers, three buffers of ids and gains, and three counts.
fn sparse_rows(site: &Site, samples: i64) -> Shapes {
    let cores = site.positive_attr("num_sc_per_chip")?;
    let partitions = u64::try_from(product(site.positive_attr("num_replica")?, cores)).ok()?;
    let per_minibatch = i64::try_from(partitions.next_multiple_of(ROW_POINTER_GROUP)).ok()?;
    let pointers = product(product(cores, site.positive_attr("max_minibatches_per_sc")?), per_minibatch);
    let ids = product(site.positive_attr("max_ids_per_chip_per_sample")?, samples);
    let shapes: [&[i64]; 7] = [&[pointers], &[ids], &[ids], &[ids], &[], &[], &[]];
    all(shapes.map(|dims| Some(Dims::from_slice(dims))))
}

/// One result for each feature, or for each table if no features are described.
fn activations(config: &Configuration) -> Shapes {
    let size = |size: i32| i64::from(size).max(DYNAMIC);
    if config.features.is_empty() {
        let rows = |table: &Table| product(size(config.batch_size_per_core), size(table.num_features));
        return all(config.tables.iter().map(|table| Some(Dims::from_slice(&[rows(table), size(table.dimension)]))));
    }
    let of_feature = |feature: &Feature| {
        let table = config.tables.get(usize::try_from(feature.table).ok()?)?;
        Some(feature.input_shape.iter().copied().chain([table.dimension]).map(size).collect())
    };
    all(config.features.iter().map(of_feature))
}

/// The fields of TensorFlow's `TPUEmbeddingConfiguration` that decide shapes.
#[derive(Message)]
struct Configuration {
    #[prost(message, repeated, tag = "1")]
    tables: Vec<Table>,
    #[prost(int32, tag = "3")]
    batch_size_per_core: i32,
    #[prost(message, repeated, tag = "10")]
    features: Vec<Feature>,
}

#[derive(Message)]
struct Table {
    #[prost(int32, tag = "3")]
    dimension: i32,
    #[prost(int32, tag = "4")]
    num_features: i32,
}

#[derive(Message)]
struct Feature {
    #[prost(int32, tag = "2")]
    table: i32,
    #[prost(int32, repeated, tag = "3")]
    input_shape: Vec<i32>,
}
