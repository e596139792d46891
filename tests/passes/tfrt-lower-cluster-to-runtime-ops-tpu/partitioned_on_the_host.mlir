// RUN: opt -tfrt-lower-cluster-to-runtime-ops-tpu
module attributes {tf.versions = {producer = 2000 : i32}, tf.devices = ["/job:w/replica:0/task:0/device:CPU:0"]} {
  func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<4xf32> {
    %whole = "tf.TPUPartitionedInputV2"(%a, %b) {partition_dims = [2]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
    %y = "tf.Neg"(%whole) : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}
