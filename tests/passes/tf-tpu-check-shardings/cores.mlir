// RUN: opt -tf-tpu-sharding-identification -tf-tpu-check-shardings
// Four tiles for two cores.

func.func @main(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) {
  %r:2 = "tf_device.cluster_func"(%x, %y) {func = @device, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true}
    : (tensor<4x4xf32>, tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>)
  return
}
func.func private @device(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %rows = "tf.XlaSharding"(%x) {_XlaSharding = "{devices=[2,2]<=[4]}"} : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %new = "tf.MatMul"(%rows, %y) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %new, %y : tensor<4x4xf32>, tensor<4x4xf32>
}
