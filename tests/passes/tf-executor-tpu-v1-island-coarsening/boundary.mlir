// RUN: opt -tf-executor-tpu-v1-island-coarsening
// The ops at the cluster's edge join it, the copy between two of them goes, and the host ops stay on their sides.
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %0:2 = tf_executor.graph {
    %one, %c0 = tf_executor.island wraps "tf.Const"() {value = dense<1.0> : tensor<f32>, _xla_compile_device_type = "TPU", _replication_info = "c"} : () -> tensor<f32>
    %before, %c1 = tf_executor.island wraps "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    %after, %c2 = tf_executor.island wraps "tf.Abs"(%one) : (tensor<f32>) -> tensor<f32>
    %in, %c3 = tf_executor.island wraps "tf.TPUReplicatedInput"(%before) : (tensor<f32>) -> tensor<f32>
    %sum, %c4 = tf_executor.island wraps "tf.AddV2"(%in, %one) {_xla_compile_device_type = "TPU", _replication_info = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %out, %c5 = tf_executor.island wraps "tf.TPUReplicatedOutput"(%sum) : (tensor<f32>) -> tensor<f32>
    %copy, %c6 = tf_executor.island wraps "tf.Identity"(%out) : (tensor<f32>) -> tensor<f32>
    %parts:2, %c7 = tf_executor.island wraps "tf.TPUPartitionedOutputV2"(%copy) {partition_dims = []} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    tf_executor.fetch %parts#1, %after : tensor<f32>, tensor<f32>
  }
  return %0#0, %0#1 : tensor<f32>, tensor<f32>
}
