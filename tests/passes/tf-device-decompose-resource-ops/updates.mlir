// RUN: opt -tf-device-decompose-resource-ops
!f = tensor<4xf32>
!s = tensor<f32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v, %m: !v, %rate: !s, %g: !f, %rows: tensor<4xi32>) -> !f {
  "tf.AssignSubVariableOp"(%v, %g) : (!v, !f) -> ()
  "tf.ResourceApplyMomentum"(%v, %m, %rate, %g, %rate) : (!v, !v, !s, !f, !s) -> ()
  "tf.ResourceScatterMax"(%v, %rows, %g) : (!v, tensor<4xi32>, !f) -> ()
  %picked = "tf.ResourceGather"(%v, %rows) {_xla_outside_compilation = "h"} : (!v, tensor<4xi32>) -> !f
  return %picked : !f
}
