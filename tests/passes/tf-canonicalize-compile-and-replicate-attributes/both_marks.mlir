// RUN: opt -tf-canonicalize-compile-and-replicate-attributes
func.func @main() {
  "tf.NoOp"() {_tpu_replicate = "step"} : () -> ()
  "tf.NoOp"() {_XlaMustCompile = true, device = "/gpu:1"} : () -> ()
  "tf.NoOp"() {_XlaMustCompile = false} : () -> ()
  return
}
