// RUN: opt -cse
// Reads merge only while nothing is written. Pure ops also merge into regions, but not from one branch to the other.
func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>>, %p: tensor<i1>, %x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %1 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %2 = "tf.Mul"(%0, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  "tf.AssignVariableOp"(%v, %2) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %3 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %4 = "tf.IfRegion"(%p) ({
    %5 = "tf.Mul"(%x, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %6 = "tf.Exp"(%5) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%6) : (tensor<f32>) -> ()
  }, {
    %5 = "tf.Exp"(%2) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%5) : (tensor<f32>) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
  return %3, %4 : tensor<f32>, tensor<f32>
}
