//! GraphDef, SavedModel and checkpoints in; GraphDef out.

mod choices;
mod options;

pub use choices::choices;
pub use options::{Feed, Form, ImportOptions};

/// A variable that became a parameter, with its value in the checkpoint.
pub struct SavedVariable {
    pub name: String,
    pub value: tf_dialect::Tensor,
}
