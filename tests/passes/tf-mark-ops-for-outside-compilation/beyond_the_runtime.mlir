// RUN: opt -tf-mark-ops-for-outside-compilation
// Phase 2 lowers a determinant and TensorFlow's runtime does not: it leaves the device only under soft placement.
func.func @main(%x: tensor<2x2xf32>) -> (tensor<f32>, tensor<f32>) {
  %soft = "tf_device.cluster"() ({
    %y = "tf.MatrixDeterminant"(%x) : (tensor<2x2xf32>) -> tensor<f32>
    tf_device.return %y : tensor<f32>
  }) {allow_soft_placement = true} : () -> tensor<f32>
  %strict = "tf_device.cluster"() ({
    %y = "tf.MatrixDeterminant"(%x) : (tensor<2x2xf32>) -> tensor<f32>
    tf_device.return %y : tensor<f32>
  }) {allow_soft_placement = false} : () -> tensor<f32>
  return %soft, %strict : tensor<f32>, tensor<f32>
}
