// RUN: opt -tf-shape-inference
// A list holds what is pushed onto it, and a variable what all its assignments have in common.
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @list(%x: tensor<2x3xf32>) -> tensor<*xf32> {
    %unknown = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
    %empty = "tf.EmptyTensorList"(%unknown, %unknown) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant<tensor<*xf32>>>
    %item = "tf.Neg"(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
    %list = "tf.TensorListPushBack"(%empty, %item) : (tensor<!tf_type.variant<tensor<*xf32>>>, tensor<*xf32>) -> tensor<!tf_type.variant<tensor<*xf32>>>
    %all = "tf.TensorListStack"(%list, %unknown) : (tensor<!tf_type.variant<tensor<*xf32>>>, tensor<i32>) -> tensor<*xf32>
    return %all : tensor<*xf32>
  }
  func.func @variable(%a: tensor<2x3xf32>, %b: tensor<5x3xf32>) -> tensor<*xf32> {
    %v = "tf.VarHandleOp"() {shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<*xf32>>>
    "tf.AssignVariableOp"(%v, %a) : (tensor<!tf_type.resource<tensor<*xf32>>>, tensor<2x3xf32>) -> ()
    "tf.AssignVariableOp"(%v, %b) : (tensor<!tf_type.resource<tensor<*xf32>>>, tensor<5x3xf32>) -> ()
    %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<*xf32>>>) -> tensor<*xf32>
    return %0 : tensor<*xf32>
  }
}
