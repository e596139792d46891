// RUN: opt -tf-shape-inference
// A function whose callers disagree keeps its signature, and a func.call is given a cast to it.
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @main(%a: tensor<2xf32>, %b: tensor<3xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
    %0 = "tf.PartitionedCall"(%a) {f = @shared} : (tensor<2xf32>) -> tensor<*xf32>
    %1 = "tf.Identity"(%b) : (tensor<3xf32>) -> tensor<*xf32>
    %2 = call @shared(%1) : (tensor<*xf32>) -> tensor<*xf32>
    return %0, %2 : tensor<*xf32>, tensor<*xf32>
  }
  func.func private @shared(%x: tensor<*xf32>) -> tensor<*xf32> {
    return %x : tensor<*xf32>
  }
}
