// RUN: opt -tf-extract-head-tail-outside-compilation -tf-extract-outside-compilation
func.func @main(%x: tensor<f32>) {
  "tf_device.cluster"() ({
    %text = "tf.AsString"(%x) : (tensor<f32>) -> tensor<!tf_type.string>
    "tf.PrintV2"(%text) {_xla_outside_compilation = "0"} : (tensor<!tf_type.string>) -> ()
    tf_device.return
  }) {num_cores_per_replica = 1, topology = "", device_assignment = []} : () -> ()
  return
}
