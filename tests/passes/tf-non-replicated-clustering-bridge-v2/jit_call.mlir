// RUN: opt -tf-non-replicated-clustering-bridge-v2
!f = tensor<4xf32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v, %x: !f) attributes {tf.entry_function = {}} {
  "tf.StatefulPartitionedCall"(%v, %x) {f = @accumulate, config = "", config_proto = "", executor_type = "", _XlaMustCompile = true, device = "/CPU:0"} : (!v, !f) -> ()
  return
}
func.func private @accumulate(%v: !v, %x: !f) {
  "tf.AssignAddVariableOp"(%v, %x) : (!v, !f) -> ()
  return
}
