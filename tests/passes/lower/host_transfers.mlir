// RUN: lower
// Channels, rendezvous names and shardings are those of TensorFlow's phase 2, and one token runs through the loop.
func.func @main(%x: tensor<4xf32>, %go: tensor<i1>) -> tensor<4xf32> {
  %pair:2 = "tf._XlaHostComputeMlir"(%x, %x) {send_key = "args", recv_key = "retvals"} : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<i1>)
  %last = "tf.WhileRegion"(%pair#1) ({
  ^bb0(%more: tensor<i1>):
    "tf.XlaSendToHost"(%more) {key = "condition"} : (tensor<i1>) -> ()
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%more: tensor<i1>):
    %again = "tf.XlaRecvFromHost"() {key = "again", shape = #tf_type.shape<>} : () -> tensor<i1>
    "tf.Yield"(%again) : (tensor<i1>) -> ()
  }) {is_stateless = false} : (tensor<i1>) -> tensor<i1>
  "tf._XlaHostComputeMlir"(%pair#0) {send_key = "shard", recv_key = "", manual_sharding = true} : (tensor<4xf32>) -> ()
  return %pair#0 : tensor<4xf32>
}
