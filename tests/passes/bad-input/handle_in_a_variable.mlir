// RUN: opt -tf-resource-op-lifting
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%a: !handle, %b: !handle) {
  "tf_device.cluster"() ({
    "tf.AssignVariableOp"(%a, %b) : (!handle, !handle) -> ()
    tf_device.return
  }) : () -> ()
  return
}
