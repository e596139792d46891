// RUN: opt -tf-resource-op-lifting
// Each write stores a read of the other variable.
!f = tensor<4xf32>
!p = tensor<i1>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%p: !p, %a: !v, %b: !v) {
  "tf_device.cluster"() ({
    "tf.IfRegion"(%p) ({
      %x = "tf.ReadVariableOp"(%a) : (!v) -> !f
      %y = "tf.ReadVariableOp"(%b) : (!v) -> !f
      "tf.AssignVariableOp"(%a, %y) : (!v, !f) -> ()
      "tf.AssignVariableOp"(%b, %x) : (!v, !f) -> ()
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {is_stateless = false} : (!p) -> ()
    tf_device.return
  }) : () -> ()
  return
}
