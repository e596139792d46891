// RUN: opt -tf-tpu-sharding-identification
// %x finds its sharding behind the Neg, and hands it to the result that reuses its buffer. %y is replicated.

func.func @main(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) {
  %r:2 = "tf_device.cluster_func"(%x, %y) {func = @device, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true}
    : (tensor<4x4xf32>, tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>)
  return
}
func.func private @device(%x: tensor<4x4xf32> {tf.aliasing_output = 0}, %y: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %neg = "tf.Neg"(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %rows = "tf.XlaSharding"(%neg) {_XlaSharding = "{devices=[2,1]<=[2]}"} : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %new = "tf.MatMul"(%rows, %y) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %new, %y : tensor<4x4xf32>, tensor<4x4xf32>
}
