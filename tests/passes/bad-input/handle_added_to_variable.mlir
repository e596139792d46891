// RUN: opt -tf-device-decompose-resource-ops
func.func @main(%v: tensor<!tf_type.resource>) {
  "tf.AssignAddVariableOp"(%v, %v) : (tensor<!tf_type.resource>, tensor<!tf_type.resource>) -> ()
  return
}
