// RUN: opt -tf-tpu-validate-inputs -split-input-file
func.func @too_many_replicas(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 2} : () -> ()
  %in = "tf.TPUReplicatedInput"(%x, %x, %x) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  %y = "tf.Neg"(%in) {_tpu_replicate = "a"} : (tensor<f32>) -> tensor<f32>
  return
}
// -----
func.func @between_clusters(%x: tensor<f32>) {
  %y = "tf.Neg"(%x) {_tpu_replicate = "a"} : (tensor<f32>) -> tensor<f32>
  %z = "tf.Neg"(%y) {_tpu_replicate = "b"} : (tensor<f32>) -> tensor<f32>
  return
}
