//! XLA shardings: proto and text forms, tile arithmetic, and inference for clusters.
