//! A safe, mutable IR over MLIR, with a pass driver and diagnostics.
