// RUN: opt -tf-shape-inference
module attributes {tf.versions = {producer = 1000 : i32}} {
  func.func @main() -> tensor<*xf32> {
    %v = "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> tensor<*xf32>
    %x = "tf.ReadVariableOp"(%v) : (tensor<*xf32>) -> tensor<*xf32>
    return %x : tensor<*xf32>
  }
}
