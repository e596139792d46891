// RUN: opt -tf-decompose-reduce-dataset
!f = tensor<4xf32>
func.func @main(%data: tensor<!tf_type.variant>, %start: !f) -> !f {
  %sum = "tf.ReduceDataset"(%data, %start) {f = @add, Tstate = [f32], Targuments = [], output_types = [f32], output_shapes = [#tf_type.shape<4>], _xla_compile_device_type = "TPU"} : (tensor<!tf_type.variant>, !f) -> !f
  return %sum : !f
}
func.func private @add(%sum: !f, %next: !f) -> !f {
  %r = "tf.AddV2"(%sum, %next) : (!f, !f) -> !f
  return %r : !f
}
