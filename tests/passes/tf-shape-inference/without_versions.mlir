// RUN: opt -tf-shape-inference
func.func @main(%x: tensor<2xf32>) -> tensor<*xi1> {
  %same = "tf.Equal"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<*xi1>
  return %same : tensor<*xi1>
}
