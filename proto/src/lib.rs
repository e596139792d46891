//! The protocol buffers of TensorFlow and XLA that the bridge reads and writes.
//!
//! Messages sit in the modules of their packages: [`tensorflow`], [`tensorflow::tpu`] and [`xla`]. The binary form is
//! [`Message`]'s, the text form [`from_text`]'s and [`to_text`]'s. Maps are ordered, so encoding is deterministic.
//! Decoding from a [`Bytes`] shares tensor contents with the input instead of copying them, and a [`Serialized`]
//! shares them with the output.
//!
//! ```
//! use proto::tensorflow::GraphDef;
//!
//! let graph: GraphDef = proto::from_text(r#"node { name: "x" op: "Placeholder" }"#)?;
//! assert_eq!(graph.node[0].op, "Placeholder");
//! assert_eq!(proto::from_text::<GraphDef>(&proto::to_text(&graph))?, graph);
//! # Ok::<(), proto::TextError>(())
//! ```

mod serialized;
mod text;

#[allow(clippy::all, missing_docs, reason = "prost generates this code")]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/messages.rs"));
}

pub use bytes::Bytes;
pub use messages::{google, tensorflow, xla};
pub use prost::Message;
pub use serialized::{Convert, Serialized};
pub use text::{TextError, from_text, text_to_binary, to_text};
