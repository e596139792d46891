// RUN: opt -tf-tpu-host-computation-expansion -tf-extract-head-tail-outside-compilation
!s = tensor<f32>
!t = tensor<!tf_type.string>
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"], tf.versions = {producer = 2000 : i32}} {
  func.func @main(%text: !t) -> !t {
    %r = "tf_device.cluster"() ({
      %same = "tf.Identity"(%text) : (!t) -> !t
      %x = "tf.StringToNumber"(%same) {_xla_outside_compilation = "h"} : (!t) -> !s
      %y = "tf.Neg"(%x) : (!s) -> !s
      %back = "tf.AsString"(%y) {_xla_outside_compilation = "h"} : (!s) -> !t
      tf_device.return %back : !t
    }) {num_cores_per_replica = 1, topology = "", device_assignment = []} : () -> !t
    return %r : !t
  }
}
