// RUN: opt -tf-embedding-sequencing
// Each stage gets its own constant and its own input for the table.
func.func @step(%ids: tensor<f32>, %table: tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32> {
  "tf.TPUReplicateMetadata"() {num_replicas = 2, _replication_info = "c"} : () -> ()
  %handle = "tf.TPUReplicatedInput"(%table) {is_packed = true} : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<!tf_type.resource<tensor<f32>>>
  %two = "tf.Const"() {value = dense<2.0> : tensor<f32>, _replication_info = "c"} : () -> tensor<f32>
  %rows = "tf.ReadVariableOp"(%handle) {_replication_info = "c"} : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %found = "tf.Lookup"(%rows, %ids, %two) {_embedding_pipelining = "forward", _replication_info = "c"} : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  %loss = "tf.Mul"(%found, %two) {_replication_info = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %new = "tf.Update"(%rows, %loss) {_embedding_pipelining = "backward", _replication_info = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  "tf.AssignVariableOp"(%handle, %new) {_replication_info = "c"} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %losses:2 = "tf.TPUReplicatedOutput"(%loss) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %losses#0 : tensor<f32>
}
