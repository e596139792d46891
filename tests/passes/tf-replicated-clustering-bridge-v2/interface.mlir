// RUN: opt -tf-replicated-clustering-bridge-v2 -tf-tpu-check-shardings -split-input-file
// The assertion lets go of its string, and the handle goes around the cluster.
!text = tensor<!tf_type.string>
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%ok: tensor<i1>, %message: !text, %v: !handle) -> !handle {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, num_cores_per_replica = 1} : () -> ()
  "tf.Assert"(%ok, %message) {_tpu_replicate = "a"} : (tensor<i1>, !text) -> ()
  %same = "tf.Identity"(%v) {_tpu_replicate = "a"} : (!handle) -> !handle
  return %same : !handle
}
// -----
!list = tensor<!tf_type.variant<tensor<f32>>>
func.func @main(%list: !list) -> tensor<i32> attributes {tf.entry_function = {inputs = "rows"}} {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, num_cores_per_replica = 1} : () -> ()
  %length = "tf.TensorListLength"(%list) {_tpu_replicate = "a"} : (!list) -> tensor<i32>
  return %length : tensor<i32>
}
// -----
func.func @main(%x: tensor<2xf32>, %y: tensor<3xf32>) attributes {tf.entry_function = {inputs = "first,second"}} {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 2, num_cores_per_replica = 1} : () -> ()
  %in = "tf.TPUReplicatedInput"(%x, %y) : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  "tf.OutfeedEnqueue"(%in) {_tpu_replicate = "a"} : (tensor<2xf32>) -> ()
  return
}
// -----
func.func @main(%x: tensor<2xf32>) attributes {tf.entry_function = {inputs = "half"}} {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true} : () -> ()
  %in = "tf.TPUPartitionedInputV2"(%x, %x) {partition_dims = [2], _XlaSharding = ""} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  "tf.OutfeedEnqueue"(%in) {_tpu_replicate = "a"} : (tensor<4xf32>) -> ()
  return
}
// -----
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%p: tensor<i1>, %v: !handle, %w: !handle) -> tensor<f32> attributes {tf.entry_function = {inputs = "p,mean,variance"}} {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, num_cores_per_replica = 1} : () -> ()
  %chosen = "tf.IfRegion"(%p) ({
    "tf.Yield"(%v) : (!handle) -> ()
  }, {
    "tf.Yield"(%w) : (!handle) -> ()
  }) {_tpu_replicate = "a", is_stateless = true} : (tensor<i1>) -> !handle
  %value = "tf.ReadVariableOp"(%chosen) {_tpu_replicate = "a"} : (!handle) -> tensor<f32>
  return %value : tensor<f32>
}
