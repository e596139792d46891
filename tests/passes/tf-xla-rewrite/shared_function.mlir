// RUN: opt -tf-xla-rewrite
// The plain call keeps the original order of the arguments; the launch gets a reordered copy.

func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) {
  "tf_device.cluster_func"(%v, %x) {func = @store} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  func.call @store(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return
}
func.func private @store(%v: tensor<!tf_type.resource<tensor<f32>>> {tf._user_specified_name = "v"}, %x: tensor<f32>) {
  "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return
}
