// RUN: opt -tf-executor-to-functional-conversion
func.func @graph(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %no, %yes, %switched = tf_executor.Switch %x, %p : tensor<f32>
    tf_executor.fetch %yes : tensor<f32>
  }
  return %0 : tensor<f32>
}
