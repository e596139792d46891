// RUN: lower
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf.PartitionedCall"(%x) {f = @main} : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
