// RUN: opt -tf-dialect-to-executor-v1
// Islands are broken up after each stage, so NoOps gather the controls.

func.func @step(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> (tensor<f32>) {
  %r:2 = tf_device.replicate([%a, %b] as %v: tensor<!tf_type.resource<tensor<f32>>>)
      {n = 2 : i32, devices = {TPU_REPLICATED_CORE_0 = ["/device:TPU:4", "/device:TPU:6"]}} {
    %y = "tf_device.launch"() <{device = "TPU_REPLICATED_CORE_0"}> ({
      "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
      %sum = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
      tf_device.return %sum : tensor<f32>
    }) : () -> tensor<f32>
    tf_device.return %y : tensor<f32>
  }
  %out = "tf.Identity"(%r#1) : (tensor<f32>) -> tensor<f32>
  return %out : tensor<f32>
}
