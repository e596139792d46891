// RUN: opt -inline=max-iterations=1
// The first round makes a call of the If, and only a second would inline that.
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %true = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %y = "tf.If"(%true, %x) {then_branch = @negate, else_branch = @negate, is_stateless = true} : (tensor<i1>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
