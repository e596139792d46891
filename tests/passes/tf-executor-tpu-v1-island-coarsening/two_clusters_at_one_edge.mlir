// RUN: opt -tf-executor-tpu-v1-island-coarsening
func.func @main(%x: tensor<f32>) {
  tf_executor.graph {
    %in, %0 = tf_executor.island wraps "tf.TPUReplicatedInput"(%x) : (tensor<f32>) -> tensor<f32>
    %y, %1 = tf_executor.island wraps "tf.Neg"(%in) {_replication_info = "a", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
    %z, %2 = tf_executor.island wraps "tf.Abs"(%in) {_replication_info = "b", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch
  }
  return
}
