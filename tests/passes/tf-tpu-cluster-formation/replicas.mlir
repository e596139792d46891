// RUN: opt -tf-tpu-cluster-formation
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%a: !f, %b: !f, %v: !v) -> (!f, !f) {
  "tf.TPUReplicateMetadata"() {_replication_info = "c", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %packed = "tf.TPUReplicatedInput"(%v) {is_packed = true, is_mirrored_variable = true} : (!v) -> !v
  %x = "tf.TPUReplicatedInput"(%a, %b) : (!f, !f) -> !f
  %w = "tf.ReadVariableOp"(%packed) {_replication_info = "c", _xla_compile_device_type = "TPU", device = "/device:TPU:0"} : (!v) -> !f
  %y = "tf.Mul"(%x, %w) {_replication_info = "c", _xla_compile_device_type = "TPU"} : (!f, !f) -> !f
  %out:2 = "tf.TPUReplicatedOutput"(%y) : (!f) -> (!f, !f)
  return %out#1, %out#0 : !f, !f
}
