//! Variables. XLA computes on values, so each read moves before its cluster and each write after it.

pub mod decompose;
pub mod hoist_reads;
pub mod hoist_writes;
pub mod infer_devices;
pub mod lift;
pub mod partition;
pub mod read_for_write;
pub mod rotate_loops;
mod skip_rng;
mod update;
