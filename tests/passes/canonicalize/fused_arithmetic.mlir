// RUN: opt -canonicalize
// The replacement keeps the device and the private attributes of the op that it replaces.
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %four = "tf.Const"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.Neg"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Add"(%x, %0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = "tf.Square"(%1) {device = "/CPU:0", _xla_outside_compilation = "0", note = "dropped"} : (tensor<4xf32>) -> tensor<4xf32>
  %3 = "tf.Add"(%one, %x) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = "tf.Log"(%3) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = "tf.Sqrt"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  %6 = "tf.RealDiv"(%x, %5) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "tf.RealDiv"(%x, %four) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %2, %4, %6, %7 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
