// RUN: opt -tf-tpu-merge-variables-with-execute
// %a is merged. %b is written within a launch before the program runs, so its read stays. %c is read before its
// assignment, so only its read is merged. %d is on another device.

func.func @main(%a: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "/device:TPU:0"}, %b: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "/device:TPU:0"},
                %c: tensor<!tf_type.resource<tensor<f32>>> {tf.device = "/device:TPU:0"}, %d: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>, %key: tensor<3x!tf_type.string>) -> tensor<f32> {
  %ra = "tf.ReadVariableOp"(%a) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %rb = "tf.ReadVariableOp"(%b) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %rc = "tf.ReadVariableOp"(%c) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %rd = "tf.ReadVariableOp"(%d) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  "tf_device.launch"() <{device = "/device:CPU:0"}> ({
    "tf.AssignVariableOp"(%b, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    tf_device.return
  }) : () -> ()
  %new:2 = "tf_device.launch"() <{device = "/device:TPU:0"}> ({
    %e:2 = "tf.TPUExecute"(%ra, %rb, %rc, %rd, %key) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<3x!tf_type.string>) -> (tensor<f32>, tensor<f32>)
    tf_device.return %e#0, %e#1 : tensor<f32>, tensor<f32>
  }) : () -> (tensor<f32>, tensor<f32>)
  %old = "tf.ReadVariableOp"(%c) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  "tf.AssignVariableOp"(%c, %new#0) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  "tf.AssignVariableOp"(%a, %new#1) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return %old : tensor<f32>
}
