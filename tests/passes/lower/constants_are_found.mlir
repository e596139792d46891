// RUN: lower
// The axis reaches the body as a loop invariant, the branch not taken is invalid, the assertion's message cannot be
// lowered, and the final shape is the loop's own counter.
func.func @main(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %size = "tf.Size"(%x) : (tensor<2x3xf32>) -> tensor<i32>
  %last:3 = "tf.WhileRegion"(%zero, %one, %x) ({
  ^bb0(%i: tensor<i32>, %axis: tensor<i32>, %y: tensor<*xf32>):
    %more = "tf.Less"(%i, %size) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %axis: tensor<i32>, %y: tensor<*xf32>):
    %is_last = "tf.Equal"(%axis, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %next = "tf.IfRegion"(%is_last) ({
      %sums = "tf.Cumsum"(%y, %axis) : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
      "tf.Yield"(%sums) : (tensor<*xf32>) -> ()
    }, {
      %invalid = "tf.MatMul"(%y, %y) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
      "tf.Yield"(%invalid) : (tensor<*xf32>) -> ()
    }) {is_stateless = true} : (tensor<i1>) -> tensor<*xf32>
    %text = "tf.AsString"(%y) : (tensor<*xf32>) -> tensor<*x!tf_type.string>
    "tf.Assert"(%is_last, %text) : (tensor<i1>, tensor<*x!tf_type.string>) -> ()
    %j = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%j, %axis, %next) : (tensor<i32>, tensor<i32>, tensor<*xf32>) -> ()
  }) {is_stateless = false} : (tensor<i32>, tensor<i32>, tensor<2x3xf32>) -> (tensor<i32>, tensor<i32>, tensor<*xf32>)
  %shape = "tf.Pack"(%last#0) {axis = 0} : (tensor<i32>) -> tensor<1xi32>
  %flat = "tf.Reshape"(%last#2, %shape) : (tensor<*xf32>, tensor<1xi32>) -> tensor<*xf32>
  return %flat : tensor<*xf32>
}
