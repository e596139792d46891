// RUN: opt -tf-export-to-graph -tf-executor-convert-control-to-data-outputs
// The condition's read must wait for the token that follows the body's write.
!flag = tensor<!tf_type.resource<tensor<i1>>>
func.func @main(%v: !flag) {
  %0 = "tf.While"(%v) {body = @body, cond = @cond, is_stateless = false} : (!flag) -> !flag
  return
}
func.func private @cond(%v: !flag) -> tensor<i1> {
  %goes_on = "tf.ReadVariableOp"(%v) : (!flag) -> tensor<i1>
  return %goes_on : tensor<i1>
}
func.func private @body(%v: !flag) -> !flag {
  %false = "tf.Const"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
  "tf.AssignVariableOp"(%v, %false) : (!flag, tensor<i1>) -> ()
  return %v : !flag
}
