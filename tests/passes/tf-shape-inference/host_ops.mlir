// RUN: opt -tf-shape-inference
module attributes {tf.versions = {producer = 2000 : i32}} {
  func.func @main(%x: tensor<3x4x4xf32>, %range: tensor<2xf32>) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<*x!tf_type.string>) {
    %five = "tf.Const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
    %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
    %counts = "tf.HistogramFixedWidth"(%x, %range, %five) : (tensor<3x4x4xf32>, tensor<2xf32>, tensor<i32>) -> tensor<*xi32>
    %lu:2 = "tf.Lu"(%x) : (tensor<3x4x4xf32>) -> (tensor<*xf32>, tensor<*xi32>)
    %second = "tf.NthElement"(%lu#0, %one) : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
    %bytes = "tf.SerializeTensor"(%x) : (tensor<3x4x4xf32>) -> tensor<*x!tf_type.string>
    return %counts, %lu#1, %second, %bytes : tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<*x!tf_type.string>
  }
}
