// RUN: cluster
func.func @main(%x: tensor<f32>) {
  %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<
