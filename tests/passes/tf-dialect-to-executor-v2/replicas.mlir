// RUN: opt -tf-dialect-to-executor-v2
// Each replica gets its devices and its ordinal, and the Identity stays on the TPU.

func.func @step(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> (tensor<f32>, tensor<i64>) {
  %r:4 = tf_device.replicate([%a, %b] as %v: tensor<!tf_type.resource<tensor<f32>>>)
      {n = 2 : i32, devices = {TPU_REPLICATED_CORE_0 = ["/device:TPU:4", "/device:TPU:6"]}} {
    %ordinal = "tf._TPUDeviceOrdinalPlaceholder"() {logical_core = 0} : () -> tensor<i64>
    %y = "tf_device.launch"() <{device = "TPU_REPLICATED_CORE_0"}> ({
      "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
      %sum = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
      tf_device.return %sum : tensor<f32>
    }) : () -> tensor<f32>
    tf_device.return %y, %ordinal : tensor<f32>, tensor<i64>
  }
  %out = "tf.Identity"(%r#1) : (tensor<f32>) -> tensor<f32>
  return %out, %r#3 : tensor<f32>, tensor<i64>
}
