// RUN: opt -tf-tpu-rewrite
// The host region keeps its place and its result, and gets the key of the program.

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main(%x: tensor<f32>) -> (tensor<i32>, tensor<f32>) {
    %r:2 = "tf_device.parallel_execute"() ({
      %key = "tf._XlaCompileMlirPlaceholderProgramKey"() : () -> tensor<3x!tf_type.string>
      %n = "tf._XlaRecvAtHost"(%key) {device_ordinal = 0, key = "k"} : (tensor<3x!tf_type.string>) -> tensor<i32>
      tf_device.return %n : tensor<i32>
    }, {
    %y = "tf_device.cluster_func"(%x) {
      func = @device, _replication_info = "step", _xla_compile_device_type = "TPU", step_marker_location = "",
      num_cores_per_replica = 1, use_spmd_for_xla_partitioning = false, device_assignment = [],
      topology = "",
      input_sharding_configuration = [""],
      output_sharding_configuration = [""]
    } : (tensor<f32>) -> tensor<f32>
      tf_device.return %y : tensor<f32>
    }) : () -> (tensor<i32>, tensor<f32>)
    return %r#0, %r#1 : tensor<i32>, tensor<f32>
  }
  func.func private @device(%x: tensor<f32>) -> tensor<f32> {
    return %x : tensor<f32>
  }
}
