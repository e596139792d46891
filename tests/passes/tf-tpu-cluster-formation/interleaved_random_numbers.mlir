// RUN: opt -tf-tpu-cluster-formation
// The random ops alternate between the clusters, but only the variable says which must run first.
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v, %shape: tensor<1xi32>) -> (!f, !f, !f) {
  "tf.TPUReplicateMetadata"() {_replication_info = "reader", _xla_compile_device_type = "TPU", num_replicas = 1} : () -> ()
  "tf.TPUReplicateMetadata"() {_replication_info = "writer", _xla_compile_device_type = "TPU", num_replicas = 1} : () -> ()
  %a = "tf.RandomUniform"(%shape) {_replication_info = "reader", _xla_compile_device_type = "TPU"} : (tensor<1xi32>) -> !f
  %b = "tf.RandomUniform"(%shape) {_replication_info = "writer", _xla_compile_device_type = "TPU"} : (tensor<1xi32>) -> !f
  "tf.AssignVariableOp"(%v, %b) {_replication_info = "writer", _xla_compile_device_type = "TPU"} : (!v, !f) -> ()
  %c = "tf.RandomUniform"(%shape) {_replication_info = "reader", _xla_compile_device_type = "TPU"} : (tensor<1xi32>) -> !f
  %d = "tf.RandomUniform"(%shape) {_replication_info = "writer", _xla_compile_device_type = "TPU"} : (tensor<1xi32>) -> !f
  %read = "tf.ReadVariableOp"(%v) {_replication_info = "reader", _xla_compile_device_type = "TPU"} : (!v) -> !f
  %sum = "tf.AddV2"(%read, %c) {_replication_info = "reader", _xla_compile_device_type = "TPU"} : (!f, !f) -> !f
  return %a, %d, %sum : !f, !f, !f
}
