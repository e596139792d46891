// RUN: opt -tf-tpu-rewrite
module attributes {tf.versions = {producer = 2000 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0"]} {
  func.func @main() -> tensor<i32> {
    %status = "tf.TPUCompilationResult"() {_tpu_compilation_status = "c"} : () -> tensor<!tf_type.string>
    %length = "tf.StringLength"(%status) : (tensor<!tf_type.string>) -> tensor<i32>
    %y = "tf_device.cluster_func"(%length) {_replication_info = "c", _xla_compile_device_type = "TPU", func = @same, num_cores_per_replica = 1, step_marker_location = "", topology = "", device_assignment = [], input_sharding_configuration = [""], output_sharding_configuration = [""], use_spmd_for_xla_partitioning = false} : (tensor<i32>) -> tensor<i32>
    return %y : tensor<i32>
  }
  func.func private @same(%x: tensor<i32>) -> tensor<i32> {
    return %x : tensor<i32>
  }
}
