// RUN: cluster
func.func @main(%x: tensor<f32>) {
  "tf_device.cluster_func"(%x) {func = @device} : (tensor<f32>) -> ()
  return
}
func.func private @device(%x: tensor<f32>, %y: tensor<f32>) {
  return
}
