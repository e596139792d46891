// RUN: opt -canonicalize
func.func @main(%rows: tensor<2x3xf32>, %shape: tensor<1xi32>) -> tensor<3xf32> {
  %list = "tf.TensorListFromTensor"(%rows, %shape) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<!tf_type.variant>
  %row = "tf.TensorListGetItem"(%list, %list, %shape) : (tensor<!tf_type.variant>, tensor<!tf_type.variant>, tensor<1xi32>) -> tensor<3xf32>
  return %row : tensor<3xf32>
}
