// RUN: lower
func.func @main() {
  %in:2 = "tf.InfeedDequeueTuple"() : () -> (tensor<2x3xf32>, tensor<i32>)
  %out = "tf.XlaCustomCallV2"(%in#0) {call_target_name = "kernel", backend_config = "fast", has_side_effect = false, result_shapes = [#tf_type.shape<3>]} : (tensor<2x3xf32>) -> tensor<*xf32>
  "tf.OutfeedEnqueueTuple"(%out, %in#1) : (tensor<*xf32>, tensor<i32>) -> ()
  "tf.XlaSend"(%in#1) {tensor_name = "count"} : (tensor<i32>) -> ()
  %unused = "tf.XlaRecv"() {tensor_name = "reply", shape = #tf_type.shape<>} : () -> tensor<i32>
  return
}
