// RUN: opt -split-input-file -verify-diagnostics
func.func @announced() {
  // expected-error @+1 {{any wording}}
  "tf.Neg"() : () -> ()
  return
}
// -----
// expected-error @below {{but nothing is wrong}}
func.func @valid() {
  return
}
