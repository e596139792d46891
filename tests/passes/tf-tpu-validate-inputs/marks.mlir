// RUN: opt -tf-tpu-validate-inputs -split-input-file
func.func @one_input_for_two_clusters(%x: tensor<f32> {tf._user_specified_name = "batch"}) {
  %in = "tf.TPUReplicatedInput"(%x) : (tensor<f32>) -> tensor<f32>
  %y = "tf.Neg"(%in) {_tpu_replicate = "a"} : (tensor<f32>) -> tensor<f32>
  %z = "tf.Abs"(%in) {_tpu_replicate = "b"} : (tensor<f32>) -> tensor<f32>
  return
}
// -----
func.func @strings_on_a_core(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, allow_soft_placement = true} : () -> ()
  %y = "tf.AsString"(%x) {_tpu_replicate = "a", device = "/device:TPU:0"} : (tensor<f32>) -> tensor<!tf_type.string>
  return
}
// -----
func.func @maximal_on_two_cores(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, num_cores_per_replica = 2} : () -> ()
  %y = "tf.XlaSharding"(%x) {_tpu_replicate = "a", sharding = "\08\01\22\02\00\01"} : (tensor<f32>) -> tensor<f32>
  return
}
// -----
func.func @no_such_core(%x: tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1} : () -> ()
  %y = "tf.Neg"(%x) {_tpu_replicate = "a", device = "/device:TPU_REPLICATED_CORE:1"} : (tensor<f32>) -> tensor<f32>
  return
}
// -----
func.func @padding_of_an_old_front_end() {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, padding_map = ["\18\01"]} : () -> ()
  return
}
// -----
func.func @cores_of_an_old_front_end() {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 1, computation_shape = [1, 1, 2]} : () -> ()
  return
}
// -----
func.func @fewer_operands_than_parts(%x: tensor<2xf32>) {
  %y = "tf.TPUPartitionedInputV2"(%x, %x) {partition_dims = [4]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<8xf32>
  return
}
