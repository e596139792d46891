// RUN: opt -tf-tpu-rewrite=use-xla-nd-ops
// One op cuts and pads all axes; two cores share each tile.

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1", "/job:w/replica:0/task:1/device:CPU:0", "/job:w/replica:0/task:1/device:TPU_SYSTEM:0", "/job:w/replica:0/task:1/device:TPU:0", "/job:w/replica:0/task:1/device:TPU:1"]} {
  func.func @main(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {
    %y = "tf_device.cluster_func"(%x) {
      func = @device, _replication_info = "step", _xla_compile_device_type = "TPU", step_marker_location = "",
      num_cores_per_replica = 4, use_spmd_for_xla_partitioning = true, device_assignment = [0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1],
      topology = "\0A\04\02\01\01\02\10\02\18\02\22\10\00\00\00\00\00\00\00\01\01\00\00\00\01\00\00\01",
      input_sharding_configuration = ["{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}"],
      output_sharding_configuration = ["{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}"]
    } : (tensor<5x3xf32>) -> tensor<5x3xf32>
    return %y : tensor<5x3xf32>
  }
  func.func private @device(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {
    return %x : tensor<5x3xf32>
  }
}
