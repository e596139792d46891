// RUN: opt -tf-drop-while-shape-invariant-in-device-cluster
func.func @main(%x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = "tf.While"(%x) {cond = @f, body = @f, is_stateless = true, shape_invariant} : (tensor<2xf32>) -> tensor<*xf32>
  %1 = "tf_device.cluster"() ({
    %2 = "tf.While"(%0) {cond = @f, body = @f, is_stateless = true, shape_invariant} : (tensor<*xf32>) -> tensor<*xf32>
    tf_device.return %2 : tensor<*xf32>
  }) : () -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
func.func private @f(tensor<*xf32>) -> tensor<*xf32>
