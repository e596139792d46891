// RUN: opt -tf-resource-op-lifting
!f = tensor<4xf32>
!p = tensor<i1>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%p: !p, %sum: !v, %step: !v) {
  "tf_device.cluster"() ({
    %r:3 = "tf.While"(%p, %sum, %step) {cond = @cond, body = @body, is_stateless = false} : (!p, !v, !v) -> (!p, !v, !v)
    tf_device.return
  }) : () -> ()
  return
}
func.func private @cond(%p: !p, %sum: !v, %step: !v) -> !p {
  return %p : !p
}
func.func private @body(%p: !p, %sum: !v, %step: !v) -> (!p, !v, !v) {
  %x = "tf.ReadVariableOp"(%sum) : (!v) -> !f
  %d = "tf.ReadVariableOp"(%step) : (!v) -> !f
  %y = "tf.AddV2"(%x, %d) : (!f, !f) -> !f
  "tf.AssignVariableOp"(%sum, %y) : (!v, !f) -> ()
  %q = "tf.LogicalNot"(%p) : (!p) -> !p
  return %q, %sum, %step : !p, !v, !v
}
