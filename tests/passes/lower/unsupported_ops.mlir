// RUN: lower
// Every op in the way is listed, also behind another, but not the dead `tf.Unique`.
func.func @main(%x: tensor<4xf32>) -> tensor<*xi64> {
  %dead:2 = "tf.Unique"(%x) : (tensor<4xf32>) -> (tensor<?xf32>, tensor<4xi32>)
  %text = "tf.AsString"(%x) : (tensor<4xf32>) -> tensor<4x!tf_type.string>
  %back = "tf.StringToNumber"(%text) : (tensor<4x!tf_type.string>) -> tensor<4xf32>
  %negated = "tf.Neg"(%back) : (tensor<4xf32>) -> tensor<4xf32>
  %places = "tf.Mystery"(%negated) : (tensor<4xf32>) -> tensor<*xi64>
  return %places : tensor<*xi64>
}
