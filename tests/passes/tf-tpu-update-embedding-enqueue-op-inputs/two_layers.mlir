// RUN: opt -tf-tpu-update-embedding-enqueue-op-inputs
// Only the layer whose gradients are sent trains.
func.func @main(%ids: tensor<2xi32>, %weights: tensor<2xf32>, %mode: tensor<!tf_type.string>) {
  "tf.EnqueueTPUEmbeddingArbitraryTensorBatch"(%ids, %ids, %weights, %mode) {_tpu_embedding_layer = "a"} : (tensor<2xi32>, tensor<2xi32>, tensor<2xf32>, tensor<!tf_type.string>) -> ()
  "tf.EnqueueTPUEmbeddingArbitraryTensorBatch"(%ids, %ids, %weights, %mode) {_tpu_embedding_layer = "b"} : (tensor<2xi32>, tensor<2xi32>, tensor<2xf32>, tensor<!tf_type.string>) -> ()
  %a = "tf.RecvTPUEmbeddingActivations"() {_tpu_embedding_layer = "a", config = ""} : () -> tensor<2xf32>
  %b = "tf.RecvTPUEmbeddingActivations"() {_tpu_embedding_layer = "b", config = ""} : () -> tensor<2xf32>
  "tf.SendTPUEmbeddingGradients"(%b) {_tpu_embedding_layer = "b", config = "", operandSegmentSizes = array<i32: 1, 0>} : (tensor<2xf32>) -> ()
  return
}
