// RUN: opt -tf-launch-to-device-attribute
func.func @main() -> tensor<f32> {
  %0 = "tf_device.launch"() <{device = "CPU:0"}> ({
    tf_device.return
  }) : () -> tensor<f32>
  return %0 : tensor<f32>
}
