//! TensorFlow's types and ops, their text form and their verifier.

pub mod table;
