// RUN: opt -tf-tpu-validate-session-inputs
func.func @main(%x: tensor<f32>, %p: tensor<i1>) {
  tf_executor.graph {
    %no, %yes, %c = tf_executor.Switch %x, %p : tensor<f32> {_tpu_replicate = "c"}
    tf_executor.fetch
  }
  return
}
