//! A StableHLO builder, constant tensors and their evaluation, and HLO export.
