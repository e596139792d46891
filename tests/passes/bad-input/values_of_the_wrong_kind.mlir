// RUN: opt -split-input-file
func.func @value_for_a_handle(%x: tensor<f32>) {
  "tf.AssignAddVariableOp"(%x, %x) : (tensor<f32>, tensor<f32>) -> ()
  return
}
// -----
func.func @no_tensor(%x: tensor<i32>) {
  %y = "tf_device.cluster_func"(%x) {func = @same} : (tensor<i32>) -> i32
  return
}
func.func private @same(%x: tensor<i32>) -> tensor<i32> {
  return %x : tensor<i32>
}
// -----
func.func @no_return(%x: tensor<i32>) -> tensor<i32> {
  %y = "tf.Custom"(%x) : (tensor<i32>) -> tensor<i32>
}
// -----
func.func @made_up_handle(%x: tensor<i1>) {
  %y = "tf.Identity"(%x) : (tensor<i1>) -> tensor<!tf_type.resource>
  return
}
