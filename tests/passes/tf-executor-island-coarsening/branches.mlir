// RUN: opt -tf-executor-island-coarsening
// Islands on different sides of a Switch stay apart, as only one side is alive.
func.func @graph(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %a, %a_done = tf_executor.island wraps "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
    %b, %b_done = tf_executor.island(%a_done) wraps "tf.Log"(%a) : (tensor<f32>) -> tensor<f32>
    %no, %yes, %switched = tf_executor.Switch %b, %p : tensor<f32>
    %c, %c_done = tf_executor.island wraps "tf.Sin"(%no) : (tensor<f32>) -> tensor<f32>
    %d, %d_done = tf_executor.island wraps "tf.Mul"(%c, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %e, %e_done = tf_executor.island wraps "tf.Cos"(%yes) : (tensor<f32>) -> tensor<f32>
    %f, %index, %merged = tf_executor.Merge %d, %e : tensor<f32>
    tf_executor.fetch %f, %a_done, %b_done : tensor<f32>, !tf_executor.control, !tf_executor.control
  }
  return %0 : tensor<f32>
}
