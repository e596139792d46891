// RUN: opt -tf-merge-control-flow
!f = tensor<4xf32>
!p = tensor<i1>
func.func @main(%p: !p, %x: !f) -> (!f, !f) {
  %r:2 = "tf_device.cluster"() ({
    %a = "tf.IfRegion"(%p) ({
      %y = "tf.Neg"(%x) : (!f) -> !f
      "tf.Yield"(%y) : (!f) -> ()
    }, {
      "tf.Yield"(%x) : (!f) -> ()
    }) {is_stateless = true} : (!p) -> !f
    %between = "tf.Sin"(%a) : (!f) -> !f
    %b = "tf.IfRegion"(%p) ({
      "tf.Yield"(%a) : (!f) -> ()
    }, {
      %y = "tf.Exp"(%a) : (!f) -> !f
      "tf.Yield"(%y) : (!f) -> ()
    }) {is_stateless = true} : (!p) -> !f
    tf_device.return %between, %b : !f, !f
  }) : () -> (!f, !f)
  return %r#0, %r#1 : !f, !f
}
