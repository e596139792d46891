// RUN: opt -canonicalize
// Each of these has a tempting rewrite that would change its values.
func.func @nan_is_neither_less_nor_greater(%x: tensor<4xf32>, %y: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4xi32>) -> (tensor<4xi1>, tensor<4xi1>) {
  %0 = "tf.Less"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %1 = "tf.LogicalNot"(%0) : (tensor<4xi1>) -> tensor<4xi1>
  %2 = "tf.Less"(%i, %j) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi1>
  %3 = "tf.LogicalNot"(%2) : (tensor<4xi1>) -> tensor<4xi1>
  return %1, %3 : tensor<4xi1>, tensor<4xi1>
}
func.func @truncation(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.Sqrt"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.TruncateDiv"(%x, %0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
func.func @reciprocal_would_overflow(%x: tensor<4xf32>) -> tensor<4xf32> {
  %tiny = "tf.Const"() {value = dense<1.0e-42> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.RealDiv"(%x, %tiny) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func @complex_numbers(%x: tensor<2x2xcomplex<f32>>, %y: tensor<2x2xcomplex<f32>>) -> (tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>) {
  %0 = "tf.Sub"(%x, %y) : (tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
  %1 = "tf.Square"(%0) : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
  %2 = "tf.BatchMatMulV2"(%x, %y) {adj_x = true} : (tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
  return %1, %2 : tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>
}
func.func @constant_broadcasts(%x: tensor<f32>) -> tensor<3xf32> {
  %zeros = "tf.Const"() {value = dense<0.0> : tensor<3xf32>} : () -> tensor<3xf32>
  %0 = "tf.Maximum"(%x, %zeros) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
func.func @may_be_empty(%x: tensor<?xf32>) -> tensor<i1> {
  %0 = "tf.ToBool"(%x) : (tensor<?xf32>) -> tensor<i1>
  return %0 : tensor<i1>
}
