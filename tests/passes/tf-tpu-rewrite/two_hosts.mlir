// RUN: opt -tf-tpu-rewrite=tpu-compile-metadata-debug
// Each replica spans both hosts. The dynamic operand gives the compiler its shape, and goes to core 1 alone.

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1", "/job:w/replica:0/task:1/device:CPU:0", "/job:w/replica:0/task:1/device:TPU_SYSTEM:0", "/job:w/replica:0/task:1/device:TPU:0", "/job:w/replica:0/task:1/device:TPU:1"]} {
  func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) {
    %status = "tf.TPUCompilationResult"() {_tpu_compilation_status = "step"} : () -> tensor<!tf_type.string>
    tf_device.replicate([%a, %b] as %x: tensor<?xf32>) {n = 2 : i32} {
    "tf_device.cluster_func"(%x) {
      func = @device, _replication_info = "step", _xla_compile_device_type = "TPU", step_marker_location = "",
      num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true, device_assignment = [0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1],
      topology = "\0A\04\02\01\01\02\10\02\18\02\22\10\00\00\00\00\00\00\00\01\01\00\00\00\01\00\00\01",
      input_sharding_configuration = ["{maximal device=1}"],
      output_sharding_configuration = []
    } : (tensor<?xf32>) -> ()
    }
    return
  }
  func.func private @device(%x: tensor<?xf32>) {
    func.call @helper() : () -> ()
    return
  }
  func.func private @helper() {
    return
  }
}
