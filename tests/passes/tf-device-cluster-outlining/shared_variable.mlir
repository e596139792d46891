// RUN: opt -tf-device-constant-sinking -tf-hoist-broadcast-read -tf-xla-broadcast -tf-device-cluster-outlining -tf-tpu-resource-read-for-write -tf-device-mark-input-output-aliases -tf-annotate-parameter-replication -tf-hoist-replicate-invariant-resource-writes
!f = tensor<4xf32>
!s = tensor<f32>
!v = tensor<!tf_type.resource<tensor<4xf32>>>
module attributes {tf.devices = ["/job:w/replica:0/task:0/device:CPU:0", "/job:w/replica:0/task:0/device:TPU_SYSTEM:0", "/job:w/replica:0/task:0/device:TPU:0", "/job:w/replica:0/task:0/device:TPU:1"], tf.versions = {producer = 2000 : i32}} {
  func.func @main(%table: !v {tf.device = "/CPU:0"}, %out: !v) {
    %two = "tf.Const"() {value = dense<2.0> : !s} : () -> !s
    tf_device.replicate {n = 2 : i32} {
      %w = "tf.ReadVariableOp"(%table) : (!v) -> !f
      %y = "tf_device.cluster"() ({
        %scaled = "tf.Mul"(%w, %two) : (!f, !s) -> !f
        tf_device.return %scaled : !f
      }) {num_cores_per_replica = 1, topology = "", device_assignment = []} : () -> !f
      "tf.AssignVariableOp"(%out, %y) : (!v, !f) -> ()
    }
    return
  }
}
