// RUN: opt -tf-tpu-colocate-composite-resource-ops
// Only the packed variable needs a device to say which part is meant.

func.func @main(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %packed: tensor<!tf_type.resource<tensor<f32>>>) {
  tf_device.replicate([%a, %b] as %own: tensor<!tf_type.resource<tensor<f32>>>, %packed as %part: tensor<!tf_type.resource<tensor<f32>>>)
      {n = 2 : i32, devices = {TPU_REPLICATED_CORE_0 = ["/device:TPU:0", "/device:TPU:1"]}} {
    %x = "tf.ReadVariableOp"(%own) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %same = "tf.Identity"(%part) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<!tf_type.resource<tensor<f32>>>
    "tf.AssignVariableOp"(%same, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  }
  return
}
