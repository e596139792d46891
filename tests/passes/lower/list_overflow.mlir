// RUN: lower
// Both writes go past the end of their list: one at a constant position, one in a loop of constant length.
func.func @main(%x: tensor<f32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %shape = "tf.Const"() {value = dense<> : tensor<0xi32>} : () -> tensor<0xi32>
  %two = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %reserved = "tf.TensorListReserve"(%shape, %two) : (tensor<0xi32>, tensor<i32>) -> tensor<!tf_type.variant<tensor<f32>>>
  %set = "tf.TensorListSetItem"(%reserved, %two, %x) : (tensor<!tf_type.variant<tensor<f32>>>, tensor<i32>, tensor<f32>) -> tensor<!tf_type.variant>
  %empty = "tf.EmptyTensorList"(%shape, %two) : (tensor<0xi32>, tensor<i32>) -> tensor<!tf_type.variant<tensor<f32>>>
  %filled = "tf.WhileRegion"(%empty) ({
  ^bb0(%list: tensor<!tf_type.variant>):
    %length = "tf.TensorListLength"(%list) : (tensor<!tf_type.variant>) -> tensor<i32>
    %more = "tf.LessEqual"(%length, %two) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%list: tensor<!tf_type.variant>):
    %longer = "tf.TensorListPushBack"(%list, %x) : (tensor<!tf_type.variant>, tensor<f32>) -> tensor<!tf_type.variant>
    "tf.Yield"(%longer) : (tensor<!tf_type.variant>) -> ()
  }) {is_stateless = true} : (tensor<!tf_type.variant<tensor<f32>>>) -> tensor<!tf_type.variant>
  %a = "tf.TensorListStack"(%set, %shape) : (tensor<!tf_type.variant>, tensor<0xi32>) -> tensor<*xf32>
  %b = "tf.TensorListStack"(%filled, %shape) : (tensor<!tf_type.variant>, tensor<0xi32>) -> tensor<*xf32>
  return %a, %b : tensor<*xf32>, tensor<*xf32>
}
