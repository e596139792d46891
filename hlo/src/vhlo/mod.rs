//! VHLO, the versioned copy of StableHLO, whose MLIR bytecode is a portable artifact. Here is what reading and writing
//! it share: the versions, the numbers of the encoding, and the attributes of each op.

mod read;

use std::fmt;
use std::str::FromStr;

use crate::Element::{self, *};
pub use read::{Attribute, Module, stem};

/// A version of StableHLO that a program can be written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    minor: u64,
    patch: u64,
}

impl Version {
    /// 1.0.0, the first with a promise of compatibility.
    pub const OLDEST: Self = Self::minor(0);
    /// The newest that jaxlib 0.10 reads.
    pub const NEWEST: Self = Self::minor(17);
    pub(crate) const BATCHED_INDEXING: Self = Self::minor(1);
    pub(crate) const TANGENT: Self = Self::minor(4);

    const fn minor(minor: u64) -> Self {
        Self { minor, patch: 0 }
    }

    /// Whether this version writes an op as its `_v1`. If not, it has a `_v2`.
    pub(crate) fn has_first_form(self, op: &str) -> bool {
        let replaced_in = match op {
            "gather" | "dynamic_gather" | "scatter" => Self::BATCHED_INDEXING,
            "all_gather" | "all_reduce" | "all_to_all" => Self::minor(5),
            "dot_general" => Self::minor(6),
            "exponential" => Self::minor(9),
            "cosine" | "exponential_minus_one" | "log" | "log_plus_one" | "logistic" | "rsqrt" | "sine" | "sqrt" => {
                Self::minor(10)
            }
            "tan" | "tanh" => Self::minor(10),
            "recv" | "send" => Self::minor(12),
            _ => return true,
        };
        self < replaced_in
    }
}

/// The oldest version that has every instruction of a [`Program`](crate::Program).
impl Default for Version {
    fn default() -> Self {
        Self::TANGENT
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}.{}", self.minor, self.patch)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || format!("give a version of StableHLO from {} to {}", Self::OLDEST, Self::NEWEST);
        let stated = semver::Version::parse(text).map_err(|_| expected())?;
        let version = Self { minor: stated.minor, patch: stated.patch };
        if stated.major != 1 || !stated.pre.is_empty() || version > Self::NEWEST {
            return Err(expected());
        }
        Ok(version)
    }
}

/// The numbers that open the encoding of an attribute or a type.
pub(crate) mod code {
    pub const ARRAY: usize = 1;
    pub const BOOLEAN: usize = 2;
    pub const COMPARISON_DIRECTION: usize = 3;
    pub const COMPARISON_TYPE: usize = 4;
    pub const API_VERSION: usize = 5;
    pub const DICTIONARY: usize = 6;
    pub const FFT_TYPE: usize = 7;
    pub const INTEGER: usize = 9;
    pub const PRECISION: usize = 11;
    pub const RNG_ALGORITHM: usize = 12;
    pub const RNG_DISTRIBUTION: usize = 13;
    pub const STRING: usize = 14;
    pub const TENSOR: usize = 15;
    pub const TRANSPOSE: usize = 16;
    pub const TYPE: usize = 17;
    pub const ACCURACY_MODE: usize = 19;
    pub const ACCURACY: usize = 20;
    pub const ENUMS: [usize; 8] = [
        COMPARISON_DIRECTION,
        COMPARISON_TYPE,
        FFT_TYPE,
        PRECISION,
        RNG_ALGORITHM,
        RNG_DISTRIBUTION,
        TRANSPOSE,
        ACCURACY_MODE,
    ];

    pub const COMPLEX_TYPE: usize = 1;
    pub const FUNCTION_TYPE: usize = 8;
    pub const INDEX_TYPE: usize = 9;
    pub const TENSOR_TYPE: usize = 20;
    pub const TOKEN_TYPE: usize = 22;
    pub const NONE_TYPE: usize = 33;
}

/// The element types that are not complex, by their codes.
#[rustfmt::skip]
pub(crate) const ELEMENTS: [(usize, Element); 17] = [
    (0, Pred), (2, BF16), (3, F16), (4, F32), (5, F64), (6, F8E4M3FN), (7, F8E5M2), (10, S4), (11, S8),
    (12, S16), (13, S32), (14, S64), (15, U4), (16, U8), (17, U16), (18, U32), (19, U64),
];

/// The attributes of an op, in the order in which its properties hold them.
pub(crate) fn declared(op: &str, is_first_form: bool) -> impl Iterator<Item = &'static str> {
    // A dynamic convolution lost its padding attribute.
    let has_padding = is_first_form || op == "convolution";
    names_in_any_form(op).split_whitespace().filter_map(move |word| match word.as_bytes()[0] {
        b'(' if is_first_form => None,
        b'[' if !has_padding => None,
        _ => Some(word.trim_matches(['(', ')', '[', ']'])),
    })
}

/// A name in parentheses is one that only later forms of the op have.
fn names_in_any_form(op: &str) -> &'static str {
    match op {
        "all_gather" => "all_gather_dim channel_id replica_groups use_global_device_ids",
        "all_reduce" => "channel_id replica_groups use_global_device_ids",
        "all_to_all" => "channel_id concat_dimension replica_groups split_count split_dimension",
        "broadcast_in_dim" => "broadcast_dimensions",
        "dynamic_broadcast_in_dim" => "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
        "call" => "callee",
        "cholesky" => "lower",
        "collective_permute" => "channel_id source_target_pairs",
        "compare" => "compare_type comparison_direction",
        "composite" => "composite_attributes decomposition name version",
        "concatenate" | "get_dimension_size" => "dimension",
        "constant" => "value",
        "convolution" | "dynamic_conv" => {
            "batch_group_count feature_group_count input_batch_dimension input_feature_dimension \
             input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension \
             kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension \
             output_spatial_dimensions [padding] precision_config rhs_dilation window_reversal window_strides"
        }
        "custom_call" => {
            "api_version backend_config call_target_name called_computations has_side_effect operand_layouts \
             output_operand_aliases result_layouts"
        }
        "dot_general" => {
            "(accumulation_type) (allow_imprecise_accumulation) lhs_batching_dimensions (lhs_component_count) \
             lhs_contracting_dimensions (lhs_precision_type) (num_primitive_operations) precision_config \
             rhs_batching_dimensions (rhs_component_count) rhs_contracting_dimensions (rhs_precision_type)"
        }
        "dynamic_gather" => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims (operand_batching_dims) \
             start_index_map (start_indices_batching_dims)"
        }
        "gather" => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims (operand_batching_dims) slice_sizes \
             start_index_map (start_indices_batching_dims)"
        }
        "scatter" => {
            "index_vector_dim indices_are_sorted (input_batching_dims) inserted_window_dims \
             scatter_dims_to_operand_dims (scatter_indices_batching_dims) unique_indices update_window_dims"
        }
        "dynamic_slice" => "slice_sizes",
        "fft" => "fft_length fft_type",
        "func" => "arg_attrs function_type res_attrs sym_name sym_visibility",
        "infeed" => "infeed_config layout",
        "iota" | "dynamic_iota" => "iota_dimension",
        "outfeed" => "outfeed_config",
        "pad" => "edge_padding_high edge_padding_low interior_padding",
        "recv" | "send" => "channel_id channel_type is_host_transfer (source_target_pairs)",
        "reduce" | "reverse" => "dimensions",
        "reduce_precision" => "exponent_bits mantissa_bits",
        "reduce_scatter" => "channel_id replica_groups scatter_dimension use_global_device_ids",
        "reduce_window" => "base_dilations padding window_dilations window_dimensions window_strides",
        "rng" => "rng_distribution",
        "rng_bit_generator" => "rng_algorithm",
        "select_and_scatter" => "padding window_dimensions window_strides",
        "slice" => "limit_indices start_indices strides",
        "sort" => "dimension is_stable",
        "transpose" => "permutation",
        "triangular_solve" => "left_side lower transpose_a unit_diagonal",
        _ => "(result_accuracy)",
    }
}
