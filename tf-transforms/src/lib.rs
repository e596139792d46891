//! Analyses and general rewrites of TensorFlow programs.
