// RUN: opt -canonicalize
func.func @main() -> tensor<128x128xf32> {
  %ones = "tf.Const"() {value = dense<1.0> : tensor<128x128xf32>} : () -> tensor<128x128xf32>
  %all = "tf.Const"() {value = dense<-1> : tensor<i64>} : () -> tensor<i64>
  %none = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %mask = "tf.MatrixBandPart"(%ones, %all, %none) : (tensor<128x128xf32>, tensor<i64>, tensor<i64>) -> tensor<128x128xf32>
  return %mask : tensor<128x128xf32>
}
