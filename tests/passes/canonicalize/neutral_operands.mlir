// RUN: opt -canonicalize
// Adding zero and multiplying by one vanish, unless the constant broadcasts the other operand to a larger shape.
func.func @main(%row: tensor<1x4xf32>, %any: tensor<*xf32>) -> (tensor<*xf32>, tensor<1x4xf32>, tensor<3x4xf32>, tensor<1x4xf32>) {
  %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %ones = "tf.Const"() {value = dense<1.0> : tensor<1x4xf32>} : () -> tensor<1x4xf32>
  %zeros = "tf.Const"() {value = dense<0.0> : tensor<3x4xf32>} : () -> tensor<3x4xf32>
  %0 = "tf.Add"(%zero, %any) : (tensor<f32>, tensor<*xf32>) -> tensor<*xf32>
  %1 = "tf.Mul"(%ones, %row) : (tensor<1x4xf32>, tensor<1x4xf32>) -> tensor<1x4xf32>
  %2 = "tf.AddV2"(%row, %zeros) : (tensor<1x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
  %3 = "tf.Pow"(%row, %zero) : (tensor<1x4xf32>, tensor<f32>) -> tensor<1x4xf32>
  return %0, %1, %2, %3 : tensor<*xf32>, tensor<1x4xf32>, tensor<3x4xf32>, tensor<1x4xf32>
}
