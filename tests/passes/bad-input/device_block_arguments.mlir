// RUN: opt -split-input-file
func.func @cluster(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf_device.cluster"() ({
  ^bb0(%inner: tensor<f32>):
    tf_device.return %inner : tensor<f32>
  }) : () -> tensor<f32>
  return %y : tensor<f32>
}
// -----
func.func @launch(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf_device.launch"() ({
  ^bb0(%inner: tensor<f32>):
    tf_device.return %x : tensor<f32>
  }) {device = "/device:CPU:0"} : () -> tensor<f32>
  return %y : tensor<f32>
}
// -----
func.func @parallel_execute() {
  "tf_device.parallel_execute"() ({
    tf_device.return
  }, {
  ^bb0(%inner: tensor<f32>):
    tf_device.return
  }) : () -> ()
  return
}
