// RUN: opt -tf-embedding-pipelining
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0:2 = "tf.While"(%x, %x) {body = @step, cond = @goes_on, is_stateless = false} : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %0#1 : tensor<f32>
}
func.func private @step(%count: tensor<f32>, %loss: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  "tf.TPUReplicateMetadata"() {num_replicas = 1, _replication_info = "c"} : () -> ()
  %found = "tf.Lookup"(%count) {_embedding_pipelining = "forward", _replication_info = "c"} : (tensor<f32>) -> tensor<f32>
  %dense = "tf.Dense"(%found, %loss) {_replication_info = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  "tf.Update"(%dense, %count) {_embedding_pipelining = "backward", _replication_info = "c"} : (tensor<f32>, tensor<f32>) -> ()
  %new_loss = "tf.TPUReplicatedOutput"(%dense) : (tensor<f32>) -> tensor<f32>
  %new_count = "tf.Next"(%count) : (tensor<f32>) -> tensor<f32>
  return %new_count, %new_loss : tensor<f32>, tensor<f32>
}
func.func private @goes_on(%count: tensor<f32>, %loss: tensor<f32>) -> tensor<i1> {
  %0 = "tf.IsFinite"(%loss) : (tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}
