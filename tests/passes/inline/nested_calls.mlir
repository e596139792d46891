// RUN: opt -inline
// The branch of a constant If is inlined too. A function with a random op is not copied, and nor is a recursive one.
func.func @main(%x: tensor<2xf32>, %shape: tensor<1xi32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %0 = "tf.StatefulPartitionedCall"(%x) {f = @outer, device = "/job:worker/task:1", config = "", config_proto = "", executor_type = ""} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = call @noise(%shape) : (tensor<1xi32>) -> tensor<2xf32>
  %2 = call @noise(%shape) : (tensor<1xi32>) -> tensor<2xf32>
  %3 = call @forever(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0, %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
func.func private @outer(%x: tensor<2xf32>) -> tensor<2xf32> {
  %true = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %0 = "tf.If"(%true, %x) {then_branch = @inner, else_branch = @forever, is_stateless = true} : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @inner(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Tanh"(%x) {device = "/GPU:0"} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @noise(%shape: tensor<1xi32>) -> tensor<2xf32> {
  %0 = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @forever(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = call @forever(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
