// RUN: opt -tf-shape-inference
// The known sizes of a shape survive slicing and packing, although the batch is not known.
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @main(%images: tensor<?x8x8x3xf32>, %filter: tensor<3x3x3x5xf32>) -> tensor<*xf32> {
    %zero = "tf.Const"() {value = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
    %one = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
    %features = "tf.Const"() {value = dense<45> : tensor<i32>} : () -> tensor<i32>
    %conv = "tf.Conv2D"(%images, %filter) {padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<?x8x8x3xf32>, tensor<3x3x3x5xf32>) -> tensor<*xf32>
    %shape = "tf.Shape"(%conv) : (tensor<*xf32>) -> tensor<*xi32>
    %batch = "tf.StridedSlice"(%shape, %zero, %one, %one) {shrink_axis_mask = 1} : (tensor<*xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xi32>
    %flat = "tf.Pack"(%batch, %features) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %rows = "tf.Reshape"(%conv, %flat) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    %gram = "tf.Einsum"(%rows, %rows) {equation = "bi,bj->ij"} : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    return %gram : tensor<*xf32>
  }
}
