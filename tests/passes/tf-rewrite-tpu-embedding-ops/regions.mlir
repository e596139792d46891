// RUN: opt -tf-rewrite-tpu-embedding-ops -split-input-file
func.func @shared_data(%rate: tensor<f32>) {
  %0 = "tf.RecvTPUEmbeddingActivations"() {config = "tables"} : () -> tensor<4x8xf32>
  "tf.SendTPUEmbeddingGradients"(%0, %rate) {config = "tables", operandSegmentSizes = array<i32: 1, 1>} : (tensor<4x8xf32>, tensor<f32>) -> ()
  return
}
// -----
func.func @twice() {
  %0 = "tf.RecvTPUEmbeddingActivations"() {config = "tables"} : () -> tensor<4x8xf32>
  %1 = "tf.RecvTPUEmbeddingActivations"() {config = "tables"} : () -> tensor<4x8xf32>
  return
}
