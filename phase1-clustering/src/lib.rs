//! Forms device clusters from a TensorFlow graph.
