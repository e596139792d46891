// RUN: opt -canonicalize
func.func @scaled_columns(%a: tensor<8x1xf32>, %b: tensor<8x1xf32>, %s: tensor<f32>, %t: tensor<f32>) -> tensor<8x2xf32> {
  %axis = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Mul"(%a, %s) : (tensor<8x1xf32>, tensor<f32>) -> tensor<8x1xf32>
  %1 = "tf.Mul"(%b, %t) : (tensor<8x1xf32>, tensor<f32>) -> tensor<8x1xf32>
  %2 = "tf.Concat"(%axis, %0, %1) : (tensor<i32>, tensor<8x1xf32>, tensor<8x1xf32>) -> tensor<8x2xf32>
  return %2 : tensor<8x2xf32>
}
// Only the user whose other operand has the full shape can do without the Tile.
func.func @tile(%column: tensor<8x1xf32>, %full: tensor<8x3xf32>, %s: tensor<f32>) -> (tensor<8x3xf32>, tensor<8x3xf32>) {
  %times = "tf.Const"() {value = dense<[1, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Tile"(%column, %times) : (tensor<8x1xf32>, tensor<2xi32>) -> tensor<8x3xf32>
  %1 = "tf.Sub"(%full, %0) : (tensor<8x3xf32>, tensor<8x3xf32>) -> tensor<8x3xf32>
  %2 = "tf.Sub"(%s, %0) : (tensor<f32>, tensor<8x3xf32>) -> tensor<8x3xf32>
  return %1, %2 : tensor<8x3xf32>, tensor<8x3xf32>
}
func.func @some_shapes_static(%a: tensor<2x3xf32>, %b: tensor<?xf32>) -> (tensor<2xi32>, tensor<1xi32>) {
  %0:2 = "tf.ShapeN"(%a, %b) : (tensor<2x3xf32>, tensor<?xf32>) -> (tensor<2xi32>, tensor<1xi32>)
  return %0#0, %0#1 : tensor<2xi32>, tensor<1xi32>
}
