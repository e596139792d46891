// RUN: opt -tf-tpu-partitioned-op-conversion -tf-tpu-reorder-replicate-partitioned-inputs
!f = tensor<4xf32>
func.func @main(%a0: !f, %a1: !f, %b0: !f, %b1: !f) -> tensor<8xf32> {
  %a = "tf.TPUPartitionedInput"(%a0, %a1) {partition_dim = 0} : (!f, !f) -> tensor<8xf32>
  %b = "tf.TPUPartitionedInput"(%b0, %b1) {partition_dim = 0} : (!f, !f) -> tensor<8xf32>
  %x = "tf.TPUReplicatedInput"(%a, %b) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %x : tensor<8xf32>
}
