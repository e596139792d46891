//! From outlined clusters to the ops that compile and run them.

mod compile;
mod constants;
mod execute;
pub mod program_key;
mod status;
mod tiles;
pub mod tpu_rewrite;
pub mod uncompiled;
pub mod xla_rewrite;

pub use compile::{metadata_of, set_metadata};
pub use execute::key_of;
