// RUN: opt -tf-extract-tpu-copy-with-dynamic-shape-op
// The copy gets a launch on the TPU, and the host launch returns its input instead.

func.func @main(%x: tensor<8xi64>, %n: tensor<i32>) -> tensor<8xi32> {
  %r = "tf_device.launch"() <{device = "TPU_REPLICATED_HOST_0"}> ({
    %ids = "tf.Cast"(%x) : (tensor<8xi64>) -> tensor<8xi32>
    %copy = "tf.TPUCopyWithDynamicShape"(%ids, %n) {operandSegmentSizes = array<i32: 1, 1>} : (tensor<8xi32>, tensor<i32>) -> tensor<8xi32>
    tf_device.return %copy : tensor<8xi32>
  }) : () -> tensor<8xi32>
  return %r : tensor<8xi32>
}
