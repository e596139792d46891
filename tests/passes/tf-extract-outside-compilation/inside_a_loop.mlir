// RUN: opt -tf-extract-outside-compilation
!s = tensor<f32>
!p = tensor<i1>
!t = tensor<!tf_type.string>
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"], tf.versions = {producer = 2000 : i32}} {
  func.func @main(%x: !s) -> !s {
    %r = "tf_device.cluster"() ({
      %last = "tf.WhileRegion"(%x) ({
      ^bb0(%a: !s):
        %go = "tf.IsFinite"(%a) : (!s) -> !p
        "tf.Yield"(%go) : (!p) -> ()
      }, {
      ^bb0(%a: !s):
        %text = "tf.AsString"(%a) {_xla_outside_compilation = "h"} : (!s) -> !t
        %b = "tf.StringToNumber"(%text) {_xla_outside_compilation = "h"} : (!t) -> !s
        %c = "tf.Exp"(%b) : (!s) -> !s
        "tf.Yield"(%c) : (!s) -> ()
      }) {is_stateless = true} : (!s) -> !s
      tf_device.return %last : !s
    }) {num_cores_per_replica = 1, topology = "", device_assignment = []} : () -> !s
    return %r : !s
  }
}
