// RUN: opt -tf-launch-to-device-attribute
// An op cannot run on two devices.

func.func @main() {
  "tf_device.launch"() <{device = "/device:CPU:0"}> ({
    "tf.NoOp"() {device = "/device:CPU:1"} : () -> ()
    tf_device.return
  }) : () -> ()
  return
}
