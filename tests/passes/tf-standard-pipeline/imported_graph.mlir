// RUN: opt -tf-standard-pipeline
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @graph(%x: tensor<2x3xf32>) -> tensor<*xf32> {
    %0 = tf_executor.graph {
      %unused, %6 = tf_executor.island wraps "tf.Exp"(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
      %a, %1 = tf_executor.island wraps "tf.Tanh"(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
      %b, %2 = tf_executor.island wraps "tf.Tanh"(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
      %shape, %3 = tf_executor.island wraps "tf.Shape"(%a) : (tensor<*xf32>) -> tensor<?xi32>
      %c, %4 = tf_executor.island wraps "tf.Reshape"(%b, %shape) : (tensor<*xf32>, tensor<?xi32>) -> tensor<*xf32>
      %sum, %5 = tf_executor.island wraps "tf.Add"(%a, %c) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
      tf_executor.fetch %sum : tensor<*xf32>
    }
    return %0 : tensor<*xf32>
  }
}
