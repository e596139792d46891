// RUN: opt -tf-embedding-sequencing
func.func @step(%x: tensor<f32>, %table: tensor<!tf_type.resource<tensor<f32>>>) {
  "tf.TPUReplicateMetadata"() {num_replicas = 1, _replication_info = "c"} : () -> ()
  "tf.AssignVariableOp"(%table, %x) {_replication_info = "c"} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %rows = "tf.ReadVariableOp"(%table) {_replication_info = "c"} : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %found = "tf.Lookup"(%rows) {_embedding_pipelining = "forward", _replication_info = "c"} : (tensor<f32>) -> tensor<f32>
  return
}
