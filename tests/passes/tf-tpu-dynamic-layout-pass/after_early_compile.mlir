// RUN: opt -tf-move-tpu-compile-to-front -tf-tpu-dynamic-layout-pass
// The compilation moves ahead of the iterator, whose element is then copied in the layout that it chose.

func.func @main(%iterator: tensor<!tf_type.resource> {tf.device = "/device:CPU:0"}) {
  %x = "tf.IteratorGetNext"(%iterator) : (tensor<!tf_type.resource>) -> tensor<f32>
  %compiled:2 = "tf_device.launch"() <{device = "/device:CPU:0"}> ({
    %c:2 = "tf._TPUCompileMlir"() <{metadata = "\0A\02\08\01"}> : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
    tf_device.return %c#0, %c#1 : tensor<!tf_type.string>, tensor<3x!tf_type.string>
  }) : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
  %y:1 = "tf_device.launch"() <{device = "/device:TPU:0"}> ({
    %e:1 = "tf.TPUExecute"(%x, %compiled#1) : (tensor<f32>, tensor<3x!tf_type.string>) -> (tensor<f32>)
    tf_device.return %e#0 : tensor<f32>
  }) : () -> (tensor<f32>)
  return
}
