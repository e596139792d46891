// RUN: opt -tf-tpu-rewrite
// Four tiles do not fit on two cores.

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"]} {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = "tf_device.cluster_func"(%x) {
      func = @device, _replication_info = "step", _xla_compile_device_type = "TPU", step_marker_location = "",
      num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true, device_assignment = [0, 0, 0, 0, 0, 0, 0, 1],
      topology = "\0A\04\01\01\01\02\10\01\18\02\22\08\00\00\00\00\00\00\00\01",
      input_sharding_configuration = ["{devices=[4]<=[4]}"],
      output_sharding_configuration = [""]
    } : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
  func.func private @device(%x: tensor<4xf32>) -> tensor<4xf32> {
    return %x : tensor<4xf32>
  }
}
