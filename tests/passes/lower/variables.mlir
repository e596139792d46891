// RUN: lower
// Only the variable that is written becomes a result. It takes its parameter's name and may take its buffer.
func.func @main(%step: tensor<!tf_type.resource<tensor<2xf32>>> {tf._user_specified_name = "step"},
                %total: tensor<!tf_type.resource<tensor<2xf32>>> {tf._user_specified_name = "total"},
                %go: tensor<i1>) -> tensor<i1> {
  "tf.IfRegion"(%go) ({
    %value = "tf.ReadVariableOp"(%step) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    "tf.AssignAddVariableOp"(%total, %value) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    "tf.Yield"() : () -> ()
  }, {
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : (tensor<i1>) -> ()
  return %go : tensor<i1>
}
