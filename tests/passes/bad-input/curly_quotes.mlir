// RUN: cluster
func.func @main() {
  “tf.NoOp”() : () -> ()
  return
}
