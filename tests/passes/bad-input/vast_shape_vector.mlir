// RUN: lower
func.func @main() -> tensor<3xi32> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %vast = "tf.Const"() {value = dense<0> : tensor<1099511627776xi32>} : () -> tensor<1099511627776xi32>
  %offsets:2 = "tf.ConcatOffset"(%axis, %vast, %vast) : (tensor<i32>, tensor<1099511627776xi32>, tensor<1099511627776xi32>) -> (tensor<3xi32>, tensor<3xi32>)
  return %offsets#1 : tensor<3xi32>
}
