//! The ops that TensorFlow compiles for a CPU or a TPU and that have no rule here, with the reasons.

use tf_dialect::Kind::{self, *};

/// Ops that are refused for one reason.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// In order of name.
    pub kinds: &'static [Kind],
    /// A clause about each of them.
    pub reason: &'static str,
}

/// Every op that TensorFlow compiles and phase 2 does not lower. No compiler takes the other ops without a rule.
pub const REFUSALS: &[Refusal] = &[
    Refusal { kinds: &[SymbolicGradient], reason: "it needs TensorFlow's registry of gradient functions" },
    Refusal { kinds: &[_Arg, _Retval], reason: "import turns it into a parameter or a result" },
    Refusal { kinds: &[Yield], reason: "it only ends a branch or a loop, and is lowered with that" },
    Refusal {
        kinds: &[TPUAnnotateTensorsWithDynamicShape, TPUCopyWithDynamicShape],
        reason: "it is for TPUs only, where phase 1 turns it into bounds and copies in the host program",
    },
    Refusal {
        kinds: &[
            ComputeDedupDataSize,
            ComputeDedupDataSizeV2,
            ComputeDedupDataTupleMask,
            ComputeDedupDataTupleMaskV2,
            MergeDedupData,
            RecvTPUEmbeddingActivations,
            SendTPUEmbeddingGradients,
            SplitDedupData,
            TPUEmbeddingActivations,
            XlaRecvTPUEmbeddingActivations,
            XlaRecvTPUEmbeddingActivationsV2,
            XlaRecvTPUEmbeddingDeduplicationData,
            XlaRecvTPUEmbeddingDeduplicationDataV2,
            XlaSendTPUEmbeddingGradients,
            XlaSendTPUEmbeddingGradientsV2,
        ],
        reason: "it is for TPUs only, and talks to their embedding engine in a layout that only the TPU's runtime knows",
    },
    Refusal {
        kinds: &[
            XlaLocalSparseDenseMatmul,
            XlaSparseActivationsUnstack,
            XlaSparseCoreAdagrad,
            XlaSparseCoreAdagradMomentum,
            XlaSparseCoreAdam,
            XlaSparseCoreFtrl,
            XlaSparseCoreSgd,
            XlaSparseDenseMatmul,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdagradAndCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdagradMomentumAndCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithAdamAndCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithFtrlAndCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcGradWithSgdAndCsrInput,
            XlaSparseDenseMatmulCustomCombinerOnTcWithCsrInput,
            XlaSparseDenseMatmulGradWithAdagradAndCsrInput,
            XlaSparseDenseMatmulGradWithAdagradAndStaticBufferSize,
            XlaSparseDenseMatmulGradWithAdagradMomentumAndCsrInput,
            XlaSparseDenseMatmulGradWithAdagradMomentumAndStaticBufferSize,
            XlaSparseDenseMatmulGradWithAdamAndCsrInput,
            XlaSparseDenseMatmulGradWithAdamAndStaticBufferSize,
            XlaSparseDenseMatmulGradWithCsrInput,
            XlaSparseDenseMatmulGradWithFtrlAndCsrInput,
            XlaSparseDenseMatmulGradWithFtrlAndStaticBufferSize,
            XlaSparseDenseMatmulGradWithSgdAndCsrInput,
            XlaSparseDenseMatmulGradWithSgdAndStaticBufferSize,
            XlaSparseDenseMatmulPositionalWeightedGradWithAdagradAndCsrInput,
            XlaSparseDenseMatmulPositionalWeightedWithCsrInput,
            XlaSparseDenseMatmulWithCsrInput,
            XlaSparseDenseMatmulWithStaticBufferSize,
            XlaSparseGradientsStack,
        ],
        reason: "it is for TPUs only, and is a call into the compiler for their SparseCores",
    },
];

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use tf_dialect::{Kind, Traits};

    #[test]
    fn every_op_that_tensorflow_compiles_has_a_rule_or_a_reason() {
        let is_compiled = |kind: &Kind| kind.has(Traits::XLA_KERNEL) || kind.has(Traits::ONLY_FOR_TPU);
        let lacking = Kind::all().filter(is_compiled).filter(|&kind| !crate::has_rule(kind));
        let listed = super::REFUSALS.iter().flat_map(|refusal| refusal.kinds.iter().copied());
        let by_number = |kind: &Kind| *kind as usize;
        assert_eq!(listed.sorted_by_key(by_number).collect_vec(), lacking.sorted_by_key(by_number).collect_vec());
    }
}
