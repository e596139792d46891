// RUN: opt -tf-tpu-resource-partition
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func private @step(!f) -> !f
func.func @main(%a: !v, %b: !v) {
  %v = "tf.TPUPartitionedInputV2"(%a, %b) {_XlaSharding = "", partition_dims = []} : (!v, !v) -> !v
  %x = "tf.ReadVariableOp"(%v) : (!v) -> !f
  %y = "tf_device.cluster_func"(%x) {func = @step, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true} : (!f) -> !f
  "tf.AssignVariableOp"(%v, %y) : (!v, !f) -> ()
  return
}
