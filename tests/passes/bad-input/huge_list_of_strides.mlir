// RUN: lower
func.func @main(%x: tensor<1x4x1xf32>) -> tensor<*xf32> {
  %strides = "tf.Const"() {value = dense<1> : tensor<1000000000000xi32>} : () -> tensor<*xi32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<*xi32>
  %y = "tf.XlaConvV2"(%x, %x, %strides, %one, %one, %one, %one) {dimension_numbers = "", precision_config = ""}
    : (tensor<1x4x1xf32>, tensor<1x4x1xf32>, tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xi32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
