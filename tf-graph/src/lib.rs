//! GraphDef, SavedModel and checkpoints in; GraphDef out.
//!
//! A [`Model`] holds the decoded files. [`import`] turns the part of it that some outputs need into a module, and
//! [`export`] turns a module in executor form back into a graph. [`rewrite`] puts new functions in the place of a
//! SavedModel's signatures.

pub mod checkpoint;
mod choices;
mod export;
pub mod files;
mod import;
mod model;
mod options;
pub mod rewrite;
mod values;
mod versions;

pub use choices::choices;
pub use export::{Exported, ExportedFunctions, NodeNames, export, export_functions};
pub use import::{Asset, Imported, SavedVariable, Variable, import, import_piece};
pub use model::{Encoding, Endpoint, Model, Schema, Signature};
pub use options::{Feed, Form, ImportOptions};
