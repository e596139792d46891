// RUN: opt -tf-mark-ops-for-outside-compilation -split-input-file
// A determinant has a kernel, but soft placement prefers the host for it. An order statistic has only the TPU's.
func.func @kernels(%x: tensor<2x2xf32>) {
  "tf_device.cluster"() ({
    %y = "tf.MatrixDeterminant"(%x) : (tensor<2x2xf32>) -> tensor<f32>
    %z = "tf.KthOrderStatistic"(%x) {k = 1} : (tensor<2x2xf32>) -> tensor<2xf32>
    tf_device.return
  }) {allow_soft_placement = true} : () -> ()
  "tf_device.cluster"() ({
    %y = "tf.MatrixDeterminant"(%x) : (tensor<2x2xf32>) -> tensor<f32>
    %z = "tf.KthOrderStatistic"(%x) {k = 1} : (tensor<2x2xf32>) -> tensor<2xf32>
    tf_device.return
  }) {allow_soft_placement = false} : () -> ()
  return
}
// -----
// Phase 2 lowers the scatter, but the runtime has no kernel for it. The list's user goes along.
func.func @no_kernel(%x: tensor<2xf32>, %indices: tensor<2xi32>, %shape: tensor<0xi32>) {
  "tf_device.cluster"() ({
    %list = "tf.TensorListScatter"(%x, %indices, %shape) : (tensor<2xf32>, tensor<2xi32>, tensor<0xi32>) -> tensor<!tf_type.variant>
    %length = "tf.TensorListLength"(%list) : (tensor<!tf_type.variant>) -> tensor<i32>
    tf_device.return
  }) {allow_soft_placement = true} : () -> ()
  return
}
