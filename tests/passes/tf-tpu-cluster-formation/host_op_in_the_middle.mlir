// RUN: opt -tf-tpu-cluster-formation
!f = tensor<4xf32>
func.func @main(%x: !f) -> !f {
  "tf.TPUReplicateMetadata"() {_replication_info = "c", _xla_compile_device_type = "TPU", num_replicas = 1} : () -> ()
  %a = "tf.Neg"(%x) {_replication_info = "c", _xla_compile_device_type = "TPU"} : (!f) -> !f
  %b = "tf.Exp"(%a) : (!f) -> !f
  %c = "tf.Neg"(%b) {_replication_info = "c", _xla_compile_device_type = "TPU"} : (!f) -> !f
  return %c : !f
}
