// RUN: opt -tf-region-control-flow-to-functional
// The captured limit becomes a loop variable; the captured constant is copied in.
func.func @main(%start: tensor<i32>, %limit: tensor<i32>) -> tensor<i32> {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.WhileRegion"(%start) ({
  ^bb0(%i: tensor<i32>):
    %more = "tf.Less"(%i, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }) {is_stateless = true} : (tensor<i32>) -> tensor<i32> loc("count")
  return %0 : tensor<i32>
}
