// RUN: cluster
func.func @main(%x: i32) {
  return
}
