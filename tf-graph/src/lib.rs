//! GraphDef, SavedModel and checkpoints in; GraphDef out.
