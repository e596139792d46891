// RUN: opt -tf-functional-control-flow-to-regions
func.func @main(%index: tensor<i32>, %x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = "tf.Case"(%index, %x) {branches = [@exact, @loose], is_stateless = false, device = "/CPU:0"} : (tensor<i32>, tensor<2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
func.func private @exact(tensor<2xf32>) -> tensor<2xf32>
func.func private @loose(tensor<*xf32>) -> tensor<*xf32>
