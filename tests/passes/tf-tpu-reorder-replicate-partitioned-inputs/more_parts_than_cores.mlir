// RUN: opt -tf-tpu-reorder-replicate-partitioned-inputs
!handle = tensor<!tf_type.resource<tensor<2xf32>>>
func.func @main(%v: !handle) -> !handle attributes {tf.entry_function = {inputs = "weight"}} {
  "tf.TPUReplicateMetadata"() {num_replicas = 1, num_cores_per_replica = 2} : () -> ()
  %parts = "tf.TPUPartitionedInputV2"(%v, %v, %v) {partition_dims = []} : (!handle, !handle, !handle) -> !handle
  %in = "tf.TPUReplicatedInput"(%parts) : (!handle) -> !handle
  return %in : !handle
}
