// RUN: opt -tf-resource-op-lifting
// The unknown op may change the variable, so the read must not take the written value.
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v, %x: !f) -> !f {
  %r = "tf_device.cluster"() ({
    "tf.AssignVariableOp"(%v, %x) : (!v, !f) -> ()
    "tf.Mystery"(%v) : (!v) -> ()
    %y = "tf.ReadVariableOp"(%v) : (!v) -> !f
    tf_device.return %y : !f
  }) : () -> !f
  return %r : !f
}
