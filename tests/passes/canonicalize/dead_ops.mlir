// RUN: opt -canonicalize
// Unused reads go. Writes stay, and so does a call that is given a variable, even if it is declared stateless.
func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) {
  %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %1 = "tf.Tanh"(%0) : (tensor<f32>) -> tensor<f32>
  %2 = "tf.LegacyCall"(%v, %x) {f = @store} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> tensor<f32>
  %3 = "tf.CheckNumerics"(%x) {message = "x"} : (tensor<f32>) -> tensor<f32>
  return
}
func.func private @store(%v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
  "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return %x : tensor<f32>
}
