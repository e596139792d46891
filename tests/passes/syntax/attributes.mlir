// RUN: opt
module attributes {
  t.numbers = [1, -2 : i32, 255 : ui8, 0.5, 1.0e-3 : f32, 0x7FC00000 : f32],
  t.dense = [dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>, dense<> : tensor<0xf32>, dense<(1.0, -2.0)> : tensor<complex<f32>>],
  t.hex = dense<"0x0000803F00000040"> : tensor<2xf32>,
  t.narrow = dense<[1.5, -2.0]> : tensor<2xf8E5M2>,
  t.strings = dense<["a", "\00\"\\"]> : tensor<2x!tf_type.string>,
  t.shapes = [#tf_type.shape<>, #tf_type.shape<*>, #tf_type.shape<0x?>],
  t.func = #tf_type.func<@f, {b = true, a = [ @m::@g ]}>,
  t.type = tensor<*x!tf_type.variant<tensor<?xf32>, tensor<i1>>>
} {}
