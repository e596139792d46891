// RUN: opt -canonicalize
// Constants are computed, merged and gathered at the start. A result much larger than its operands is left unfolded.
func.func @main(%images: tensor<?x28x28xf32>) -> (tensor<2xi32>, tensor<4096x2xi32>) {
  %shape = "tf.Shape"(%images) : (tensor<?x28x28xf32>) -> tensor<3xi32>
  %one = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %three = "tf.Const"() {value = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
  %sides = "tf.StridedSlice"(%shape, %one, %three, %one) : (tensor<3xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %0 = "tf_device.cluster"() ({
    %offsets = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
    %sum = "tf.AddV2"(%sides, %offsets) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    %same = "tf.Maximum"(%sum, %sides) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    tf_device.return %same : tensor<2xi32>
  }) : () -> tensor<2xi32>
  %wide = "tf.Const"() {value = dense<[4096, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %row = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.BroadcastTo"(%row, %wide) : (tensor<2xi32>, tensor<2xi32>) -> tensor<4096x2xi32>
  return %0, %1 : tensor<2xi32>, tensor<4096x2xi32>
}
