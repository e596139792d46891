// RUN: opt -canonicalize
func.func @main(%text: tensor<!tf_type.string>) -> tensor<f32> {
  %0:2 = "tf_device.cluster"() ({
    tf_device.return %text : tensor<!tf_type.string>
  }) : () -> (tensor<!tf_type.string>, tensor<f32>)
  return %0#1 : tensor<f32>
}
