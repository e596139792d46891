// RUN: opt -tf-dialect-to-executor-v2
func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<*xf32> {
  %y:2 = tf_device.replicate([%a, %b] as %x: tensor<2xf32>) {n = 2 : i32} {
    %launched = "tf_device.launch"() <{device = "CPU:0"}> ({
      tf_device.return %x : tensor<2xf32>
    }) : () -> tensor<*xf32>
    tf_device.return %launched : tensor<*xf32>
  }
  return %y#1 : tensor<*xf32>
}
