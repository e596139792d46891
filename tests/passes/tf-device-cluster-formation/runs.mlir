// RUN: opt -tf-device-cluster-formation
!f = tensor<4xf32>
func.func @main(%x: !f) -> (!f, !f) {
  %a = "tf.Neg"(%x) {device = "gpu"} : (!f) -> !f
  %user = "tf.Exp"(%a) : (!f) -> !f
  %b = "tf.Abs"(%a) {device = "gpu"} : (!f) -> !f
  %apart = "tf.Sin"(%user) {device = "gpu"} : (!f) -> !f
  return %b, %apart : !f, !f
}
