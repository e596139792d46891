// RUN: lower
// The error follows the operand back through a call to the parameter that it depends on.
func.func @main(%x: tensor<6xf32>, %rows: tensor<i32>) -> tensor<*xf32> {
  %minus = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %twice = "tf.PartitionedCall"(%rows) {f = @twice} : (tensor<i32>) -> tensor<i32>
  %shape = "tf.Pack"(%twice, %minus) {axis = 0} : (tensor<i32>, tensor<i32>) -> tensor<2xi32> loc("head/shape")
  %y = "tf.Reshape"(%x, %shape) : (tensor<6xf32>, tensor<2xi32>) -> tensor<*xf32> loc("head/Reshape")
  return %y : tensor<*xf32>
}
func.func private @twice(%n: tensor<i32>) -> tensor<i32> {
  %sum = "tf.AddV2"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %sum : tensor<i32>
}
