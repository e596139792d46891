// RUN: opt -tf-extract-outside-compilation
!f = tensor<4xf32>
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"], tf.versions = {producer = 2000 : i32}} {
  func.func @main(%x: !f, %shape: tensor<0xi32>) {
    "tf_device.cluster"() ({
      %list = "tf.TensorListFromTensor"(%x, %shape) : (!f, tensor<0xi32>) -> tensor<!tf_type.variant>
      %n = "tf.TensorListLength"(%list) {_xla_outside_compilation = "h"} : (tensor<!tf_type.variant>) -> tensor<i32> loc("count")
      tf_device.return
    }) {num_cores_per_replica = 1, topology = "", device_assignment = []} : () -> ()
    return
  }
}
