// RUN: opt -tf-executor-graph-pruning=ops-to-preserve=tf.Keep
// The fetch, the listed op and the op that must execute keep their inputs. The unused loop goes.
func.func @graph(%x: tensor<f32>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %a, %a_done = tf_executor.island wraps "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
    %b, %b_done = tf_executor.island wraps "tf.Log"(%x) : (tensor<f32>) -> tensor<f32>
    %kept = tf_executor.island(%b_done) wraps "tf.Keep"() : () -> ()
    %c, %c_done = tf_executor.island wraps "tf.CheckNumerics"(%x) {message = ""} : (tensor<f32>) -> tensor<f32>
    %next, %token, %next_done = tf_executor.NextIteration.Source : tensor<f32>
    %d, %d_done = tf_executor.island wraps "tf.AddV2"(%next, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_executor.NextIteration.Sink [%token] %d : tensor<f32>
    tf_executor.fetch %a : tensor<f32>
  }
  return %0 : tensor<f32>
}
