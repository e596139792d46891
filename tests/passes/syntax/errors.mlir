// RUN: opt -split-input-file
func.func @undefined() { "tf.Print"(%nothing) : (tensor<f32>) -> () }
// -----
func.func @mistyped(%x: tensor<f32>) { "tf.Print"(%x) : (tensor<i32>) -> () }
// -----
func.func @unfinished(%x: tensor<f32>) {
  %y = "tf.Neg"(%x) : (tensor<f32>)
  return
}
// -----
func.func @too_few(%x: tensor<f32>) {
  %y = "tf.AddV2"(%x) : (tensor<f32>) -> tensor<f32> loc("layer/add")
  return
}
// -----
func.func @ragged() { %c = "tf.Const"() {value = dense<[[1], [2, 3]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32> }
// -----
func.func @overflow() { %c = "tf.Const"() {value = dense<300> : tensor<ui8>} : () -> tensor<ui8> }
// -----
func.func @no_callee() {
  "tf.PartitionedCall"() {f = @missing} : () -> ()
  return
}
