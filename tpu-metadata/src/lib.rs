//! TPU topology, device assignment and compile metadata.
