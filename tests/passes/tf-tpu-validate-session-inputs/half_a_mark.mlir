// RUN: opt -tf-tpu-validate-session-inputs
func.func @main(%x: tensor<f32>) {
  tf_executor.graph {
    %y, %0 = tf_executor.island wraps "tf.Neg"(%x) {_replication_info = "a"} : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch
  }
  return
}
