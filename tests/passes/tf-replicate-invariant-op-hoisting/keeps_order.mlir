// RUN: opt -tf-replicate-invariant-op-hoisting
// The shape is that of the first replica. The read is the same op in each replica, but may not pass the write.

func.func @main(%a: tensor<f32>, %b: tensor<f32>, %v: tensor<!tf_type.resource<tensor<f32>>>) {
  tf_device.replicate([%a, %b] as %x: tensor<f32>) {n = 2 : i32} {
    %shape = "tf.Shape"(%x) : (tensor<f32>) -> tensor<0xi32>
    "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    %sum = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  }
  return
}
