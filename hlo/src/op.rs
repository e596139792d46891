//! The primitives, and the attributes that parameterise them. Their meaning is StableHLO's.

use crate::program::RegionId;
use bytes::Bytes;

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Parameter,
    /// A result, past the first, of the instruction that is its operand.
    ExtraResult,
    Constant(Bytes),
    Iota(usize),
    Unary(Unary),
    Binary(Binary),
    Compare(Direction, Order),
    Select,
    Convert,
    Bitcast,
    ReducePrecision {
        exponent_bits: i32,
        mantissa_bits: i32,
    },
    Broadcast(Vec<usize>),
    Reshape,
    Transpose(Vec<usize>),
    Reverse(Vec<usize>),
    Slice(Vec<Span>),
    Pad(Vec<Padding>),
    Concatenate(usize),
    DynamicSlice,
    DynamicUpdateSlice,
    Gather(Box<Gather>),
    Scatter(Box<Scatter>, RegionId),
    Dot(Box<Dot>),
    Convolution(Box<Convolution>),
    Cholesky,
    TriangularSolve(TriangularSolve),
    Fft(Fft, Vec<i64>),
    Reduce(Vec<usize>, RegionId),
    ReduceWindow(Vec<Window>, RegionId),
    SelectAndScatter(Vec<Window>, [RegionId; 2]),
    /// Always stable.
    Sort(usize, RegionId),
    While([RegionId; 2]),
    Case(Vec<RegionId>),
    OptimizationBarrier,
    Rng(Distribution),
    RngBitGenerator(RngAlgorithm),
    ReplicaId,
    PartitionId,
    AllReduce(Box<Groups>, RegionId),
    ReduceScatter(Box<Groups>, usize, RegionId),
    AllGather(Box<Groups>, usize),
    /// Splits and concatenates along one axis, which is all that HLO can do.
    AllToAll(Box<Groups>, usize),
    CollectivePermute(Vec<[i64; 2]>),
    /// With no operands, a fresh token.
    AfterAll,
    Send(Channel),
    Recv(Channel),
    Infeed,
    Outfeed,
    CustomCall(Box<CustomCall>),
}

impl Op {
    pub fn regions(&self) -> &[RegionId] {
        match self {
            Self::Scatter(_, region)
            | Self::Reduce(_, region)
            | Self::ReduceWindow(_, region)
            | Self::Sort(_, region)
            | Self::AllReduce(_, region)
            | Self::ReduceScatter(_, _, region) => std::slice::from_ref(region),
            Self::SelectAndScatter(_, regions) | Self::While(regions) => regions,
            Self::Case(regions) => regions,
            _ => &[],
        }
    }

    /// Whether the instruction must stay even if nothing reads its results.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Send(_) | Self::Recv(_) | Self::Infeed | Self::Outfeed => true,
            Self::CustomCall(call) => call.has_side_effect,
            _ => false,
        }
    }
}

/// Declares an enum whose variants have a name in StableHLO, a name in HLO and, if it is an attribute, a number in VHLO.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $stablehlo:literal $hlo:literal $($vhlo:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub(crate) fn stablehlo(self) -> &'static str {
                match self { $(Self::$variant => $stablehlo,)* }
            }

            pub fn from_stablehlo(name: &str) -> Option<Self> {
                match name { $($stablehlo => Some(Self::$variant),)* _ => None }
            }

            /// The variant that a serialized attribute holds.
            pub fn from_vhlo(attribute: crate::vhlo::Attribute) -> Option<Self> {
                let numbered: &[(usize, Self)] = &[$($(($vhlo, Self::$variant),)?)*];
                let wanted = attribute.variant()?;
                numbered.iter().find(|(number, _)| *number == wanted).map(|(_, variant)| *variant)
            }

            pub(crate) fn hlo(self) -> &'static str {
                match self { $(Self::$variant => $hlo,)* }
            }
        }
    };
}

named!(Unary {
    Abs "abs" "abs",
    Ceil "ceil" "ceil",
    Cos "cosine" "cosine",
    CountLeadingZeros "count_leading_zeros" "count-leading-zeros",
    Exp "exponential" "exponential",
    Expm1 "exponential_minus_one" "exponential-minus-one",
    Floor "floor" "floor",
    Imag "imag" "imag",
    IsFinite "is_finite" "is-finite",
    Log "log" "log",
    Log1p "log_plus_one" "log-plus-one",
    Logistic "logistic" "logistic",
    Neg "negate" "negate",
    Not "not" "not",
    PopulationCount "popcnt" "popcnt",
    Real "real" "real",
    RoundAway "round_nearest_afz" "round-nearest-afz",
    RoundEven "round_nearest_even" "round-nearest-even",
    Rsqrt "rsqrt" "rsqrt",
    Sign "sign" "sign",
    Sin "sine" "sine",
    Sqrt "sqrt" "sqrt",
    Tan "tan" "tan",
    Tanh "tanh" "tanh",
});

named!(Binary {
    Add "add" "add",
    And "and" "and",
    Atan2 "atan2" "atan2",
    Complex "complex" "complex",
    Div "divide" "divide",
    Max "maximum" "maximum",
    Min "minimum" "minimum",
    Mul "multiply" "multiply",
    Or "or" "or",
    Pow "power" "power",
    Rem "remainder" "remainder",
    ShiftLeft "shift_left" "shift-left",
    ShiftRightArithmetic "shift_right_arithmetic" "shift-right-arithmetic",
    ShiftRightLogical "shift_right_logical" "shift-right-logical",
    Sub "subtract" "subtract",
    Xor "xor" "xor",
});

named!(Direction { Eq "EQ" "EQ" 0, Ne "NE" "NE" 1, Lt "LT" "LT" 5, Le "LE" "LE" 4, Gt "GT" "GT" 3, Ge "GE" "GE" 2, });

named!(Fft { Forward "FFT" "FFT" 0, Inverse "IFFT" "IFFT" 1, Real "RFFT" "RFFT" 2, InverseReal "IRFFT" "IRFFT" 3, });

named!(Distribution { Uniform "UNIFORM" "RNG_UNIFORM" 1, Normal "NORMAL" "RNG_NORMAL" 2, });

named!(RngAlgorithm {
    Default "DEFAULT" "RNG_DEFAULT" 0,
    ThreeFry "THREE_FRY" "RNG_THREE_FRY" 1,
    Philox "PHILOX" "RNG_PHILOX" 2,
});

named!(
    /// How exactly floats are multiplied, from the fastest way to the most exact.
    Precision { Default "DEFAULT" "DEFAULT" 0, High "HIGH" "HIGH" 1, Highest "HIGHEST" "HIGHEST" 2, }
);

/// How floats compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// NaN is unordered and the zeros are equal.
    Partial,
    /// -NaN < -inf < -0 < +0 < +inf < +NaN.
    Total,
}

/// What a slice keeps of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: i64,
    pub limit: i64,
    pub stride: i64,
}

impl From<std::ops::Range<i64>> for Span {
    fn from(range: std::ops::Range<i64>) -> Self {
        Self { start: range.start, limit: range.end, stride: 1 }
    }
}

/// What a pad adds to one axis. Negative edges remove elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: i64,
}

impl Padding {
    pub fn edges(low: i64, high: i64) -> Self {
        Self { low, high, interior: 0 }
    }
}

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: i64,
    pub stride: i64,
    pub low: i64,
    pub high: i64,
    /// Spreads the input out.
    pub base_dilation: i64,
    /// Spreads the window out.
    pub dilation: i64,
}

impl Window {
    /// Passes an axis through.
    pub const UNIT: Self = Self { size: 1, stride: 1, low: 0, high: 0, base_dilation: 1, dilation: 1 };

    /// A window for each axis, from lists as StableHLO's attributes have them.
    pub fn from_lists(
        sizes: Vec<i64>,
        [strides, base_dilations, dilations]: [Vec<i64>; 3],
        padding: impl IntoIterator<Item = (i64, i64)>,
    ) -> Vec<Self> {
        let mut axes = vec![];
        for (size, stride, base_dilation, dilation, (low, high)) in
            itertools::izip!(sizes, strides, base_dilations, dilations, padding)
        {
            axes.push(Self { size, stride, low, high, base_dilation, dilation });
        }
        axes
    }
}

#[derive(Clone, Debug)]
pub struct Dot {
    /// For each operand.
    pub batch: [Vec<usize>; 2],
    pub contracting: [Vec<usize>; 2],
    pub precision: [Precision; 2],
}

/// The roles of a convolution operand's axes. For the kernel, `batch` is the output feature.
#[derive(Clone, Debug)]
pub struct ConvAxes {
    pub batch: usize,
    pub feature: usize,
    pub spatial: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Convolution {
    pub input: ConvAxes,
    pub kernel: ConvAxes,
    pub output: ConvAxes,
    /// One per spatial axis. The builder takes the sizes from the kernel.
    pub window: Vec<Window>,
    pub feature_groups: i64,
    pub batch_groups: i64,
    pub precision: [Precision; 2],
}

/// How a gather or a scatter relates its operand, its indices and its windows (the result or the updates).
#[derive(Clone, Debug, Default)]
pub struct Indexing {
    /// The axes of the windows tensor that run within a window.
    pub window_axes: Vec<usize>,
    /// The operand's axes along which a window has one element and no axis.
    pub collapsed_axes: Vec<usize>,
    /// The operand's axis for each component of an index.
    pub indexed_axes: Vec<usize>,
    /// Axes of the operand and of the indices that run together.
    pub operand_batch_axes: Vec<usize>,
    pub indices_batch_axes: Vec<usize>,
    /// The axis of the indices that holds the components; their rank if there is one component and no such axis.
    pub index_axis: usize,
    pub sorted: bool,
}

impl Indexing {
    /// StableHLO's names for a gather's window, collapsed, operand batch, indices batch and indexed axes.
    pub const GATHER_NAMES: [&str; 5] = [
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    ];
    /// The same for a scatter.
    pub const SCATTER_NAMES: [&str; 5] = [
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    ];
}

#[derive(Clone, Debug)]
pub(crate) struct Gather {
    pub indexing: Indexing,
    pub sizes: Vec<i64>,
}

pub(crate) type Scatter = Indexing;

/// Solves `op(a) x = b`.
#[derive(Clone, Copy, Debug)]
pub struct TriangularSolve {
    pub lower: bool,
    pub unit_diagonal: bool,
    pub adjoint: bool,
}

/// Who takes part in a collective.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// Groups of equal size; none means one group of all replicas.
    pub replicas: Vec<Vec<i64>>,
    /// Present when the collective also spans partitions.
    pub channel: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Channel {
    pub handle: i64,
    pub is_host_transfer: bool,
}

#[derive(Clone, Debug, Default)]
pub struct CustomCall {
    pub target: String,
    pub backend_config: Vec<u8>,
    pub has_side_effect: bool,
    /// Whether the target takes XLA's status argument last.
    pub returns_status: bool,
    /// Whether the target needs its operands and results in row-major order. If not, XLA may choose any layout.
    pub is_row_major: bool,
}
