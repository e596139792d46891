// RUN: opt -tf-executor-tpu-v1-island-coarsening -tf-executor-tpu-v1-island-outlining
// The callee is copied, because the host calls it too; that of the TPUPartitionedCall is left for later.
func.func @main(%x: tensor<f32>, %core: tensor<i32>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %host, %c0 = tf_executor.island wraps "tf.LegacyCall"(%x) {f = @shared} : (tensor<f32>) -> tensor<f32>
    %device, %c1 = tf_executor.island wraps "tf.LegacyCall"(%host) {f = @shared, _xla_compile_device_type = "TPU", _replication_info = "c"} : (tensor<f32>) -> tensor<f32>
    %c2 = tf_executor.island wraps "tf.TPUPartitionedCall"(%core) {f = @later} : (tensor<i32>) -> ()
    tf_executor.fetch %device : tensor<f32>
  }
  return %0 : tensor<f32>
}
func.func private @shared(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func private @later() {
  tf_executor.graph {
    %c0 = tf_executor.island wraps "tf.NoOp"() {_xla_compile_device_type = "TPU", _replication_info = "c"} : () -> ()
    tf_executor.fetch
  }
  return
}
