//! What a graph or a checkpoint demands of its reader.

use ir::{Error, Result};
use proto::tensorflow::VersionDef;

/// The version of the graph format in TensorFlow 2.22, whose behaviour the bridge follows.
pub const GRAPH: i32 = 2474;
/// The version of the checkpoint format.
pub const CHECKPOINT: i32 = 1;
/// Up to this version, a placeholder without dimensions has an unknown shape.
pub const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// Fails unless a reader of version `ours` may read `subject`.
pub fn check(subject: impl std::fmt::Display, stated: Option<&VersionDef>, ours: i32) -> Result<()> {
    let Some(stated) = stated else { return Ok(()) };
    let fault = if stated.min_consumer > ours {
        format!("needs a reader of version {} or later (its min_consumer)", stated.min_consumer)
    } else if stated.bad_consumers.contains(&ours) {
        format!("must not be read by version {ours} (its bad_consumers)")
    } else if stated.producer < 0 {
        format!("has the invalid version {} (its producer)", stated.producer)
    } else {
        return Ok(());
    };
    Err(Error::new(format_args!("{subject} {fault}, and the bridge reads as version {ours}"))
        .help("export the model again with TensorFlow 2.22 or earlier"))
}
