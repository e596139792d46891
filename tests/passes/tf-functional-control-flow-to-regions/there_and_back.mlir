// RUN: opt -tf-functional-control-flow-to-regions -tf-region-control-flow-to-functional
// Regions that only call a function give the same functions back.
func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %0 = "tf.While"(%n) {cond = @same, body = @same, is_stateless = true, parallel_iterations = 3} : (tensor<i32>) -> tensor<i32>
  %1 = "tf.If"(%0, %0) {then_branch = @same, else_branch = @same, is_stateless = true, _mark} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %1 : tensor<i32>
}
func.func private @same(tensor<*xi32>) -> tensor<*xi32>
