// RUN: opt -tf-tpu-merge-variables-with-execute
// The second program takes the value from before the first one updated it, so its read must stay.

func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "/device:TPU:0"}, %key: tensor<3x!tf_type.string>) -> tensor<f32> {
  %first = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %second = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %new:1 = "tf_device.launch"() <{device = "/device:TPU:0"}> ({
    %e:1 = "tf.TPUExecute"(%first, %key) : (tensor<f32>, tensor<3x!tf_type.string>) -> (tensor<f32>)
    tf_device.return %e#0 : tensor<f32>
  }) : () -> (tensor<f32>)
  "tf.AssignVariableOp"(%v, %new#0) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %y:1 = "tf_device.launch"() <{device = "/device:TPU:0"}> ({
    %e:1 = "tf.TPUExecute"(%second, %key) : (tensor<f32>, tensor<3x!tf_type.string>) -> (tensor<f32>)
    tf_device.return %e#0 : tensor<f32>
  }) : () -> (tensor<f32>)
  return %y#0 : tensor<f32>
}
