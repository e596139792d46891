// RUN: opt -canonicalize
// The step never changes, so the body captures it; nothing reads the last variable, so it goes.
func.func @loop(%n: tensor<i32>, %step: tensor<i32>) -> tensor<i32> {
  %0:3 = "tf.WhileRegion"(%n, %step, %n) ({
  ^bb0(%i: tensor<i32>, %s: tensor<i32>, %unread: tensor<i32>):
    %more = "tf.Greater"(%i, %s) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %s: tensor<i32>, %unread: tensor<i32>):
    %next = "tf.Sub"(%i, %s) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %same = "tf.Identity"(%s) : (tensor<i32>) -> tensor<i32>
    %square = "tf.Square"(%i) : (tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next, %same, %square) : (tensor<i32>, tensor<i32>, tensor<i32>) -> ()
  }) {is_stateless = true} : (tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<i32>)
  return %0#0 : tensor<i32>
}
// An index out of range picks the last branch, whose effects must stay.
func.func @case(%x: tensor<f32>) {
  %index = "tf.Const"() {value = dense<7> : tensor<i32>} : () -> tensor<i32>
  "tf.Case"(%index, %x) {branches = [@first, @last], is_stateless = false} : (tensor<i32>, tensor<f32>) -> ()
  return
}
func.func private @first(tensor<f32>)
func.func private @last(tensor<f32>)
