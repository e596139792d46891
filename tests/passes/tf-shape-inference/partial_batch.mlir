// RUN: opt -tf-shape-inference
// The shapes of an optional reach the branch that opens it, and padding the batch leaves the other sizes known.
func.func @main(%iterator: tensor<!tf_type.resource>, %missing: tensor<i32>) -> tensor<*xf32> {
  %next = "tf.IteratorGetNextAsOptional"(%iterator) {output_shapes = [#tf_type.shape<?x4>], output_types = [f32]} : (tensor<!tf_type.resource>) -> tensor<!tf_type.variant>
  %has = "tf.OptionalHasValue"(%next) : (tensor<!tf_type.variant>) -> tensor<i1>
  %batch = "tf.If"(%has, %next) {then_branch = @value, else_branch = @empty, is_stateless = true} : (tensor<i1>, tensor<!tf_type.variant>) -> tensor<*xf32>
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %columns = "tf.Const"() {value = dense<0> : tensor<2xi32>} : () -> tensor<2xi32>
  %rows = "tf.Pack"(%zero, %missing) {axis = 0 : i64} : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
  %paddings = "tf.Pack"(%rows, %columns) {axis = 0 : i64} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xi32>
  %padded = "tf.Pad"(%batch, %paddings) : (tensor<*xf32>, tensor<2x2xi32>) -> tensor<*xf32>
  return %padded : tensor<*xf32>
}
func.func private @value(%next: tensor<!tf_type.variant>) -> tensor<*xf32> {
  %batch = "tf.OptionalGetValue"(%next) : (tensor<!tf_type.variant>) -> tensor<*xf32>
  return %batch : tensor<*xf32>
}
func.func private @empty(%next: tensor<!tf_type.variant>) -> tensor<0x4xf32> {
  %batch = "tf.Const"() {value = dense<0.0> : tensor<0x4xf32>} : () -> tensor<0x4xf32>
  return %batch : tensor<0x4xf32>
}
