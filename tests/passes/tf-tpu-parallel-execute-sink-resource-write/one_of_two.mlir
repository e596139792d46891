// RUN: opt -tf-tpu-parallel-execute-sink-resource-write
// The second result is also returned, so its assignment stays.

func.func @main(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
  %r:2 = "tf_device.parallel_execute"() ({
    tf_device.return %x : tensor<f32>
  }, {
    tf_device.return %x : tensor<f32>
  }) : () -> (tensor<f32>, tensor<f32>)
  "tf.AssignVariableOp"(%a, %r#0) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  "tf.AssignVariableOp"(%b, %r#1) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return %r#1 : tensor<f32>
}
