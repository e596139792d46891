// RUN: opt -tf-mark-ops-for-outside-compilation -split-input-file
func.func @on(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    %text = "tf.AsString"(%y) : (tensor<f32>) -> tensor<!tf_type.string>
    tf_device.return
  }) {allow_soft_placement = true} : () -> ()
  return
}
// -----
func.func @off(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    %text = "tf.AsString"(%x) : (tensor<f32>) -> tensor<!tf_type.string> loc("summary/AsString")
    "tf.MyCustomOp"(%x) : (tensor<f32>) -> ()
    tf_device.return
  }) {allow_soft_placement = false} : () -> ()
  return
}
