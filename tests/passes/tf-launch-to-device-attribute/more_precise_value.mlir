// RUN: opt -tf-launch-to-device-attribute
func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<*xf32> {
  %each:2 = tf_device.replicate([%a, %b] as %x: tensor<2xf32>) {n = 2 : i32} {
    %y = "tf_device.launch"() ({
      tf_device.return %x : tensor<2xf32>
    }) {device = "CPU:0"} : () -> tensor<*xf32>
    tf_device.return %y : tensor<*xf32>
  }
  return %each#1 : tensor<*xf32>
}
