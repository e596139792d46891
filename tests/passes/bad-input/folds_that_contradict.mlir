// RUN: opt -tf-shape-inference -canonicalize
module attributes {tf.versions = {producer = 1000 : i32}} {
  func.func @main(%x: tensor<4xf32>) -> (tensor<8x2xi32>, tensor<*xf32>) {
    %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
    %sizes = "tf.Const"() {value = dense<4> : tensor<2xi32>} : () -> tensor<2xi32>
    %spread = "tf.BroadcastTo"(%one, %sizes) : (tensor<i32>, tensor<2xi32>) -> tensor<8x2xi32>
    %nothing = "tf.Pack"() : () -> tensor<*xi32>
    %reshaped = "tf.Reshape"(%x, %nothing) : (tensor<4xf32>, tensor<*xi32>) -> tensor<*xf32>
    return %spread, %reshaped : tensor<8x2xi32>, tensor<*xf32>
  }
}
