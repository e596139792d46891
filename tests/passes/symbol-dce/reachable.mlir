// RUN: opt -symbol-dce
// A reference counts in any attribute, and across nested modules; a cycle of private functions does not.
func.func @main() {
  "tf.Custom"() {handlers = {on_error = [@handler]}, hook = #tf_type.func<@hook, {}>} : () -> ()
  "tf.PartitionedCall"() {f = @inner::@entry} : () -> ()
  return
}
func.func private @handler()
func.func private @hook()
func.func private @ping() {
  call @pong() : () -> ()
  return
}
func.func private @pong() {
  call @ping() : () -> ()
  return
}
module @inner {
  func.func nested @entry() {
    return
  }
  func.func private @unused()
}
