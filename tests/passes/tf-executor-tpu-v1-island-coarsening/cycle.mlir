// RUN: opt -tf-executor-tpu-v1-island-coarsening
func.func @main(%x: tensor<f32>) {
  tf_executor.graph {
    %first, %c0 = tf_executor.island wraps "tf.Neg"(%x) {_xla_compile_device_type = "TPU", _replication_info = "c"} : (tensor<f32>) -> tensor<f32>
    %host, %c1 = tf_executor.island wraps "tf.Abs"(%first) : (tensor<f32>) -> tensor<f32>
    %second, %c2 = tf_executor.island wraps "tf.Neg"(%host) {_xla_compile_device_type = "TPU", _replication_info = "c"} : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch
  }
  return
}
