// RUN: opt -tfrt-lower-cluster-to-runtime-ops-tpu
// The compilation leaves the replicate, the packed variable is updated in place, and it keeps the layout of the
// program until the loop ends.

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"]} {
  func.func @main(%packed: tensor<!tf_type.resource<tensor<f32>>>, %go: tensor<i1>) {
    "tf.WhileRegion"() <{is_stateless = false}> ({
      "tf.Yield"(%go) : (tensor<i1>) -> ()
    }, {
    tf_device.replicate(%packed as %v: tensor<!tf_type.resource<tensor<f32>>>) {n = 2 : i32, _mirrored_variable_indices = [0]} {
    %old = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %new = "tf_device.cluster_func"(%old) {
      func = @device, _replication_info = "step", _xla_compile_device_type = "TPU", step_marker_location = "",
      num_cores_per_replica = 1, use_spmd_for_xla_partitioning = false, device_assignment = [],
      topology = "",
      input_sharding_configuration = [""],
      output_sharding_configuration = [""]
    } : (tensor<f32>) -> tensor<f32>
    "tf.AssignVariableOp"(%v, %new) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    }
      "tf.Yield"() : () -> ()
    }) : () -> ()
    return
  }
  func.func private @device(%x: tensor<f32>) -> tensor<f32> {
    %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    return %y : tensor<f32>
  }
}
