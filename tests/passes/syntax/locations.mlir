// RUN: opt -mlir-print-debuginfo
!f = tensor<4xf32>
func.func @main(%x: !f loc("x")) -> !f {
  %y = "tf.Neg"(%x) : (!f) -> !f loc(#node)
  return %y : !f loc(unknown)
} loc("main")
#python = loc("model.py":3:7)
#node = loc(fused["Neg:", callsite("dense/Neg@step" at #python)])
