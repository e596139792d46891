//! Lowers TensorFlow ops to StableHLO, one rule per op.
