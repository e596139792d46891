// RUN: cluster
func.func @main(%x: tensor<2xf32>) -> tensor<*xf32> {
  %shapes:2 = "tf.ShapeN"(%x) : (tensor<2xf32>) -> (tensor<1xi32>, tensor<1xi32>)
  %y = "tf.Reshape"(%x, %shapes#1) : (tensor<2xf32>, tensor<1xi32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
