// RUN: opt -tf-tpu-cluster-formation
// The clusters overlap, and their names sort the other way.
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v, %x: !f) -> !f {
  "tf.TPUReplicateMetadata"() {_replication_info = "a", _xla_compile_device_type = "TPU", num_replicas = 1} : () -> ()
  "tf.TPUReplicateMetadata"() {_replication_info = "z", _xla_compile_device_type = "TPU", num_replicas = 1} : () -> ()
  %early = "tf.Exp"(%x) {_replication_info = "a", _xla_compile_device_type = "TPU"} : (!f) -> !f
  "tf.AssignVariableOp"(%v, %x) {_replication_info = "z", _xla_compile_device_type = "TPU"} : (!v, !f) -> ()
  %read = "tf.ReadVariableOp"(%v) {_replication_info = "a", _xla_compile_device_type = "TPU"} : (!v) -> !f
  %sum = "tf.AddV2"(%read, %early) {_replication_info = "a", _xla_compile_device_type = "TPU"} : (!f, !f) -> !f
  %late = "tf.Neg"(%x) {_replication_info = "z", _xla_compile_device_type = "TPU"} : (!f) -> !f
  return %sum : !f
}
