// RUN: opt -tf-executor-tpu-v1-island-inlining
// The nested @negate differs from the outer one, and so gets a new name.
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.PartitionedCall"(%x) {f = @_tpu_v1_compat_outlined::@island} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @negate(tensor<*xf32>) -> tensor<*xf32>
module @_tpu_v1_compat_outlined {
  func.func nested @island(%x: tensor<f32>) -> tensor<f32> {
    %0 = "tf.LegacyCall"(%x) {f = @negate} : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
  func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
    %0 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
