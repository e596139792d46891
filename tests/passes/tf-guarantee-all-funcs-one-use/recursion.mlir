// RUN: opt -tf-guarantee-all-funcs-one-use
func.func @main(%p: tensor<i1>) {
  "tf.If"(%p, %p) {then_branch = @main, else_branch = @main, is_stateless = false} : (tensor<i1>, tensor<i1>) -> ()
  return
}
