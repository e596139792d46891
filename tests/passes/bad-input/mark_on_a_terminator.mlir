// RUN: opt -tf-extract-outside-compilation
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf_device.cluster"() ({
    tf_device.return {_xla_outside_compilation = "host"} %x : tensor<f32>
  }) : () -> tensor<f32>
  return %y : tensor<f32>
}
