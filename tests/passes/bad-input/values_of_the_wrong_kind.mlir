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
// -----
func.func @odd_contents(%v: tensor<!tf_type.resource<tensor<i7>>>, %x: tensor<f32>) {
  "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<i7>>>, tensor<f32>) -> ()
  return
}
// -----
func.func @replicated_scalar(%x: tensor<i32>) {
  %each:2 = "tf_device.replicate"() ({
    tf_device.return %x : tensor<i32>
  }) {n = 2 : i32, operandSegmentSizes = array<i32: 0, 0>} : () -> (tensor<i32>, i32)
  return
}
// -----
func.func @branch_with_arguments(%p: tensor<i1>) {
  "tf.IfRegion"(%p) ({
    "tf.Yield"() : () -> ()
  }, {
  ^bb0(%x: tensor<f32>):
    "tf.Yield"() : () -> ()
  }) {is_stateless = true} : (tensor<i1>) -> ()
  return
}
