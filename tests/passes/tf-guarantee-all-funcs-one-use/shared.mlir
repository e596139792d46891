// RUN: opt -tf-guarantee-all-funcs-one-use
// Copying @step copies its use of @leaf, which then needs a copy too.
func.func @main(%p: tensor<i1>) {
  "tf.If"(%p) {then_branch = @step, else_branch = @step, is_stateless = false} : (tensor<i1>) -> ()
  call @step() : () -> ()
  return
}
func.func private @step() {
  call @leaf() : () -> ()
  return
}
func.func private @leaf() {
  return
}
