// RUN: opt -tf-embedding-program-key
// The op that needs the key moves behind the compilation, with its user.

func.func @main(%placeholder: tensor<3x!tf_type.string>) -> tensor<i32> {
  %r = "tf_device.launch"() <{device = "/device:CPU:0"}> ({
    %ids = "tf.Ids"() : () -> tensor<i32>
    %splits = "tf.Prepare"(%placeholder, %ids) {mini_batch_splits = ""} : (tensor<3x!tf_type.string>, tensor<i32>) -> tensor<i32>
    %n = "tf.Neg"(%splits) : (tensor<i32>) -> tensor<i32>
    tf_device.return %n : tensor<i32>
  }) : () -> tensor<i32>
  %compiled:2 = "tf_device.launch"() <{device = "/device:CPU:0"}> ({
    %c:2 = "tf._TPUCompileMlir"() <{metadata = "\0A\02\08\01"}> : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
    tf_device.return %c#0, %c#1 : tensor<!tf_type.string>, tensor<3x!tf_type.string>
  }) : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
  return %r : tensor<i32>
}
