// RUN: opt -tf-resource-device-inference
!v = tensor<!tf_type.resource<tensor<4xf32>>>
func.func @main(%v: !v {tf.device = "/TPU:1"}) {
  func.call @use(%v) : (!v) -> ()
  return
}
func.func private @use(%v: !v) {
  %same = "tf.Identity"(%v) : (!v) -> !v
  return
}
