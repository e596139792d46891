// RUN: opt -tf-shape-inference
// Shapes, subtypes and constants go into callees and loop bodies, and come back out.
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @main(%v: tensor<!tf_type.resource<tensor<6x4xf32>>>, %x: tensor<2x6xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
    %shape = "tf.Const"() {value = dense<[-1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
    %0 = "tf.StatefulPartitionedCall"(%v, %x, %shape) {f = @layer, config = "", config_proto = "", executor_type = ""} : (tensor<!tf_type.resource<tensor<6x4xf32>>>, tensor<2x6xf32>, tensor<2xi32>) -> tensor<*xf32>
    %1 = "tf.PartitionedCall"(%x) {f = @repeat} : (tensor<2x6xf32>) -> tensor<*xf32>
    return %0, %1 : tensor<*xf32>, tensor<*xf32>
  }
  func.func private @layer(%v: tensor<*x!tf_type.resource>, %x: tensor<*xf32>, %shape: tensor<*xi32>) -> tensor<*xf32> {
    %w = "tf.ReadVariableOp"(%v) : (tensor<*x!tf_type.resource>) -> tensor<*xf32>
    %y = "tf.MatMul"(%x, %w) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %z = "tf.Reshape"(%y, %shape) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    return %z : tensor<*xf32>
  }
  func.func private @repeat(%x: tensor<*xf32>) -> tensor<*xf32> {
    %0 = "tf.While"(%x) {cond = @cond, body = @body, is_stateless = true} : (tensor<*xf32>) -> tensor<*xf32>
    return %0 : tensor<*xf32>
  }
  func.func private @cond(%x: tensor<*xf32>) -> tensor<*xi1> {
    %axes = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
    %finite = "tf.IsFinite"(%x) : (tensor<*xf32>) -> tensor<*xi1>
    %all = "tf.All"(%finite, %axes) : (tensor<*xi1>, tensor<2xi32>) -> tensor<*xi1>
    return %all : tensor<*xi1>
  }
  func.func private @body(%x: tensor<*xf32>) -> tensor<*xf32> {
    %0 = "tf.Exp"(%x) : (tensor<*xf32>) -> tensor<*xf32>
    return %0 : tensor<*xf32>
  }
}
