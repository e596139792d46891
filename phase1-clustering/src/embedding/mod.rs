//! TPU embeddings: the ops that exchange activations and gradients with the embedding cores, and the passes that
//! split a training step around those ops so that the embedding cores can run beside the dense ones.

pub mod deduplication;
pub mod enqueue_mode;
pub mod pipelining;
pub mod sequencing;
mod stages;
