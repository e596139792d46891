// RUN: opt -tf-device-cluster-outlining
func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %y = "tf_device.cluster_func"(%x) {func = @negate} : (tensor<i32>) -> tensor<i32>
  %z = "tf_device.cluster_func"(%y) {func = @negate} : (tensor<i32>) -> tensor<i32>
  return %z : tensor<i32>
}
func.func private @negate(%x: tensor<i32>) -> tensor<i32> {
  %y = "tf.Neg"(%x) : (tensor<i32>) -> tensor<i32>
  return %y : tensor<i32>
}
