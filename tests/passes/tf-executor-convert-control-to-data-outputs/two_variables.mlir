// RUN: opt -tf-executor-convert-control-to-data-outputs
// Each variable gets a token. The write to %a is awaited only through that to %b, and its token still waits for it.

func.func @main(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) {
  tf_executor.graph {
    %r:3, %c = tf_executor.island wraps "tf.While"(%a, %b, %x) {body = @body, cond = @cond, is_stateless = false}
      : (tensor<!tf_type.resource<tensor<f32>>>, tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> (tensor<!tf_type.resource<tensor<f32>>>, tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>)
    tf_executor.fetch %c : !tf_executor.control
  }
  return
}
func.func private @cond(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func private @body(%a: tensor<!tf_type.resource<tensor<f32>>>, %b: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> (tensor<!tf_type.resource<tensor<f32>>>, tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) {
  %r:3 = tf_executor.graph {
    %ca = tf_executor.island wraps "tf.AssignVariableOp"(%a, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    %cb = tf_executor.island(%ca) wraps "tf.AssignVariableOp"(%b, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
    tf_executor.fetch %a, %b, %x, %cb : tensor<!tf_type.resource<tensor<f32>>>, tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>, !tf_executor.control
  }
  return %r#0, %r#1, %r#2 : tensor<!tf_type.resource<tensor<f32>>>, tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>
}
