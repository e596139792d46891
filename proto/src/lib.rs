//! The protocol buffers of TensorFlow and XLA that the bridge reads and writes.
