//! Small families of ops, and the ops that stand for one another. Large families are [`Traits`](super::Traits).

use super::Kind::{self, *};

/// A kind of resource. Handles of different classes never refer to the same one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum ResourceClass {
    /// A position in a dataset.
    Iterator,
    /// An array of tensors, or its gradient.
    TensorArray,
    /// A lookup table.
    Table,
    /// The memory of a cached dataset.
    Cache,
    /// The seeds of a shuffled dataset.
    SeedGenerator,
    /// A variable, or anything that no other class has.
    Variable,
}

impl Kind {
    /// The class of the resource whose handle this op gives.
    pub fn resource_class(self) -> ResourceClass {
        match self {
            Iterator
            | IteratorV2
            | IteratorFromStringHandle
            | IteratorFromStringHandleV2
            | OneShotIterator
            | MultiDeviceIterator
            | MultiDeviceIteratorFromStringHandle => ResourceClass::Iterator,
            TensorArrayV3 | TensorArrayGradV3 => ResourceClass::TensorArray,
            HashTableV2 | MutableHashTableV2 | MutableHashTableOfTensorsV2 | MutableDenseHashTableV2 => {
                ResourceClass::Table
            }
            DummyMemoryCache => ResourceClass::Cache,
            DummySeedGenerator => ResourceClass::SeedGenerator,
            _ => ResourceClass::Variable,
        }
    }

    /// Whether the op feeds a batch to the embedding engine of the TPU that its `device_ordinal` attribute names.
    pub fn enqueues_embeddings(self) -> bool {
        matches!(
            self,
            EnqueueTPUEmbeddingArbitraryTensorBatch
                | EnqueueTPUEmbeddingBatch
                | EnqueueTPUEmbeddingIntegerBatch
                | EnqueueTPUEmbeddingRaggedTensorBatch
                | EnqueueTPUEmbeddingSparseBatch
                | EnqueueTPUEmbeddingSparseTensorBatch
        )
    }

    /// The op that does to a resource what this one does to a reference variable.
    pub fn on_resources(self) -> Option<Kind> {
        Some(match self {
            Assign => AssignVariableOp,
            AssignAdd => AssignAddVariableOp,
            AssignSub => AssignSubVariableOp,
            IsVariableInitialized => VarIsInitializedOp,
            AccumulatorApplyGradient => ResourceAccumulatorApplyGradient,
            AccumulatorNumAccumulated => ResourceAccumulatorNumAccumulated,
            AccumulatorSetGlobalStep => ResourceAccumulatorSetGlobalStep,
            AccumulatorTakeGradient => ResourceAccumulatorTakeGradient,
            ApplyAdaMax => ResourceApplyAdaMax,
            ApplyAdadelta => ResourceApplyAdadelta,
            ApplyAdagrad => ResourceApplyAdagrad,
            ApplyAdagradDA => ResourceApplyAdagradDA,
            ApplyAdagradV2 => ResourceApplyAdagradV2,
            ApplyAdam => ResourceApplyAdam,
            ApplyAddSign => ResourceApplyAddSign,
            ApplyCenteredRMSProp => ResourceApplyCenteredRMSProp,
            ApplyFtrl => ResourceApplyFtrl,
            ApplyFtrlV2 => ResourceApplyFtrlV2,
            ApplyGradientDescent => ResourceApplyGradientDescent,
            ApplyMomentum => ResourceApplyMomentum,
            ApplyPowerSign => ResourceApplyPowerSign,
            ApplyProximalAdagrad => ResourceApplyProximalAdagrad,
            ApplyProximalGradientDescent => ResourceApplyProximalGradientDescent,
            ApplyRMSProp => ResourceApplyRMSProp,
            CountUpTo => ResourceCountUpTo,
            ScatterAdd => ResourceScatterAdd,
            ScatterDiv => ResourceScatterDiv,
            ScatterMax => ResourceScatterMax,
            ScatterMin => ResourceScatterMin,
            ScatterMul => ResourceScatterMul,
            ScatterNdAdd => ResourceScatterNdAdd,
            ScatterNdMax => ResourceScatterNdMax,
            ScatterNdMin => ResourceScatterNdMin,
            ScatterNdSub => ResourceScatterNdSub,
            ScatterNdUpdate => ResourceScatterNdUpdate,
            ScatterSub => ResourceScatterSub,
            ScatterUpdate => ResourceScatterUpdate,
            SparseApplyAdadelta => ResourceSparseApplyAdadelta,
            SparseApplyAdagrad => ResourceSparseApplyAdagrad,
            SparseApplyAdagradDA => ResourceSparseApplyAdagradDA,
            SparseApplyAdagradV2 => ResourceSparseApplyAdagradV2,
            SparseApplyCenteredRMSProp => ResourceSparseApplyCenteredRMSProp,
            SparseApplyFtrl => ResourceSparseApplyFtrl,
            SparseApplyFtrlV2 => ResourceSparseApplyFtrlV2,
            SparseApplyMomentum => ResourceSparseApplyMomentum,
            SparseApplyProximalAdagrad => ResourceSparseApplyProximalAdagrad,
            SparseApplyProximalGradientDescent => ResourceSparseApplyProximalGradientDescent,
            SparseApplyRMSProp => ResourceSparseApplyRMSProp,
            StridedSliceAssign => ResourceStridedSliceAssign,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Access;

    /// The names are a hint that a newer TensorFlow has an op that these lists lack.
    #[test]
    fn every_twin_for_resources_is_listed() {
        for kind in Kind::all().filter(|kind| kind.def().inputs.iter().any(|input| input.is_ref)) {
            let twin = Kind::from_graph_name(&format!("Resource{}", kind.graph_name().unwrap()));
            assert!(twin == Unknown || kind.on_resources() == Some(twin), "{kind:?}");
        }
    }

    #[test]
    fn every_allocation_has_its_class() {
        let allocates = |kind: &Kind| kind.def().outputs.iter().any(|output| output.access == Access::ALLOCATE);
        let is_variable = |kind: &Kind| kind.resource_class() == ResourceClass::Variable;
        let is_unnamed = |kind: &Kind| !kind.has(crate::Traits::NAMED_ALLOCATION);
        let variables: Vec<Kind> = Kind::all().filter(allocates).filter(is_unnamed).filter(is_variable).collect();
        assert_eq!(variables, [MlirLocalVarOp]);
    }
}
