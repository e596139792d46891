// RUN: lower
// The second region is manual along the first axis only.
func.func @main(%x: tensor<4x6xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %shard = "tf.XlaSpmdFullToShardShape"(%x) {manual_sharding = "{devices=[2,2]0,1,2,3}"} : (tensor<4x6xf32>) -> tensor<*xf32>
  %full = "tf.XlaSpmdShardToFullShape"(%shard) {manual_sharding = "{devices=[2,2]0,1,2,3}", full_shape = #tf_type.shape<4x6>} : (tensor<*xf32>) -> tensor<*xf32>
  %rows = "tf.XlaSpmdFullToShardShape"(%x) {manual_sharding = "{devices=[2,2]0,1,2,3}", dim = 0, unspecified_dims = [1]} : (tensor<4x6xf32>) -> tensor<*xf32>
  return %full, %rows : tensor<*xf32>, tensor<*xf32>
}
