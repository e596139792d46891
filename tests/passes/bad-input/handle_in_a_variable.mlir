// RUN: opt -split-input-file -tf-resource-op-lifting
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%a: !handle, %b: !handle) {
  "tf_device.cluster"() ({
    "tf.AssignVariableOp"(%a, %b) : (!handle, !handle) -> ()
    tf_device.return
  }) : () -> ()
  return
}
// -----
func.func @main(%a: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<i1>) {
  "tf_device.cluster"() ({
    "tf.AssignVariableOp"(%a, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<i1>) -> ()
    tf_device.return
  }) : () -> ()
  return
}
