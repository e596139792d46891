// RUN: opt
!f = tensor<4xf32>
!p = tensor<i1>
func.func private @declared(tensor<?x2xi32> {tf.note = "a\09b"}) -> (!f {tf.device = ""})
func.func @"a name"(%x: !f, %p: !p, %i: tensor<i32>) -> !f {
  %r = tf_executor.graph {
    %next:3 = tf_executor.NextIteration.Source : !f
    %in:2 = tf_executor.Enter %x frame "loop" parallel_iterations 3 constant : !f
    %merged:3 = tf_executor.Merge %in#0, %next#0 : !f
    %go:2 = tf_executor.LoopCond %p : !p
    %no, %yes, %c = tf_executor.Switch %merged#0, %go#0 : !f
    %ways:3 = tf_executor._SwitchN %x, %i of 2 (%c) : !f
    %neg:2 = tf_executor.island(%c) wraps "tf.Neg"(%yes) : (!f) -> !f
    tf_executor.NextIteration.Sink[%next#1] %neg#0 : !f
    %out:2 = tf_executor.Exit %no : !f
    %all = tf_executor.ControlTrigger %c, %out#1
    tf_executor.fetch %out#0, %all : !f, !tf_executor.control
  }
  %each:2 = tf_device.replicate(%p as %shared: !p, [%x, %r] as %own: !f) {n = 2 : i32} {
    %y = "tf.MatMul"(%own, %own) {transpose_b = true, device = "", _z} : (!f, !f) -> !f
    tf_device.return %y : !f
  }
  return %each#1 : !f
}
