//! The small languages in ops' attributes, apart from any tensor.

pub mod einsum;
pub mod strided_slice;
